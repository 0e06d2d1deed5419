// A model of how Seatbelt reads and applies a profile, made from what others have published. No Mac was at hand.

const MAX_STRING_BYTES = 1025;
const OPERATIONS =
  `default signal process-fork process-exec* process-info* sysctl-read sysctl-write mach-lookup iokit-open
  ipc-posix-sem ipc-posix-shm ipc-posix-shm-read* system-socket system-fcntl pseudo-tty file-read* file-read-metadata
  file-write* file-write-unlink file-ioctl file-clone file-map-executable network-outbound network-inbound network-bind`.split(
    /\s+/,
  );

const address =
  (side) =>
  ([kind, ...rest], request) => {
    if (kind === "unix-socket") return request.path !== undefined && matches(rest[0], request);
    const [host, port] = rest[0].text.split(":");
    const asked = request[side];
    return asked !== undefined && ["*", asked.host].includes(host) && ["*", String(asked.port)].includes(port);
  };
const named = ([{ text }], { name }) => name === text;
const prefixed = ([{ text }], { name }) => name?.startsWith(text);
const never = () => false;

const FILTERS = {
  literal: ([{ text }], { path }) => path === text,
  subpath: ([{ text }], { path }) => path === text || path?.startsWith(text === "/" ? text : `${text}/`),
  regex: ([{ text }], { path }) => path !== undefined && new RegExp(text).test(path),
  "require-all": (filters, request) => filters.every((filter) => matches(filter, request)),
  remote: address("remote"),
  local: address("local"),
  target: ([whose], { target }) => whose === target,
  "sysctl-name": named,
  "global-name": named,
  "sysctl-name-prefix": prefixed,
  "xpc-service-name-prefix": ([{ text }], { xpcService }) => xpcService?.startsWith(text),
  "ipc-posix-name-prefix": prefixed,
  "iokit-registry-entry-class": named,
  "fcntl-command": (commands, { command }) => commands.includes(String(command)),
  "vnode-type": ([type], request) => type === request.type,
  "socket-domain": never,
  "socket-protocol": never,
  extension: never,
};

const matches = ([kind, ...args], request) => Boolean(FILTERS[kind](args, request));

/** Gives nested lists of words and `{ text }` strings, with each parameter filled in. */
function read(source, parameters) {
  const stack = [[]];
  const used = new Set();
  for (const [token] of source.matchAll(/#?"(?:[^"\\]|\\.)*"|[()]|[^\s()"]+|\S/g)) {
    if (token === '"') throw new Error("A string does not end.");
    if (token === "(") stack.push([]);
    else if (token !== ")")
      stack.at(-1).push(token.endsWith('"') ? stringOf(token.slice(token.indexOf('"') + 1, -1)) : token);
    else if (stack.length === 1) throw new Error("A bracket closes nothing.");
    else {
      const list = stack.pop();
      if (list[0] === "param") used.add(list[1].text);
      stack.at(-1).push(list[0] === "param" ? stringOf(parameters[list[1].text]) : list);
    }
  }
  if (stack.length > 1) throw new Error("A bracket is not closed.");
  if (used.size !== Object.keys(parameters).length) throw new Error("A parameter is not used.");
  return stack[0];
}

function stringOf(text) {
  if (text === undefined) throw new Error("A parameter is not defined.");
  if (Buffer.byteLength(text) > MAX_STRING_BYTES) throw new Error("A string is too long.");
  return { text };
}

function checkFilter([kind, ...args]) {
  if (!Object.hasOwn(FILTERS, kind) || args.length === 0) throw new Error(`The filter ${kind} is unknown or empty.`);
  if (args[0].text === "" && kind !== "xpc-service-name-prefix") throw new Error("A string is empty.");
  if (["literal", "subpath"].includes(kind) && !/^\/$|^\/.*[^/]$/s.test(args[0].text))
    throw new Error("A path is not plain.");
  if (args[0] === "ip" && !/^(\*|localhost):(\*|\d+)$/.test(args[1].text))
    throw new Error("A host must be * or localhost.");
  args.filter(Array.isArray).forEach(checkFilter);
}

/** Throws where sandbox-exec would refuse the profile, or a rule on files would match everything. */
export function compile(source, parameters) {
  const [version, ...statements] = read(source, parameters);
  if (String(version) !== "version,1") throw new Error("The version is missing.");
  const rules = statements.map(([verdict, ...rest]) => {
    const [operations, filters] = [rest.filter((each) => !Array.isArray(each)), rest.filter(Array.isArray)];
    if (!["allow", "deny"].includes(verdict) || operations.length === 0) throw new Error("A rule is incomplete.");
    for (const operation of operations) {
      if (!OPERATIONS.includes(operation)) throw new Error(`The operation ${operation} is unknown.`);
      if (filters.length === 0 && /^(file|network|sysctl|mach)-/.test(operation))
        throw new Error(`${operation} has no filter.`);
    }
    filters.forEach(checkFilter);
    return { allows: verdict === "allow", operations, filters };
  });

  /** The last rule that matches wins, but a wildcard does not undo the denial of one operation. */
  return function allows(operation, request) {
    let [verdict, isExact] = [true, false];
    for (const { allows: ruling, operations, filters } of rules) {
      const isNamed = operations.includes(operation);
      const isCovered = operations.some(
        (each) => each === "default" || (each.endsWith("*") && operation.startsWith(each.slice(0, -1))),
      );
      // Whether `default` covers XPC services is not known, so the worse case is taken.
      if (!isNamed && request.xpcService) continue;
      if (!isNamed && (!isCovered || (isExact && !verdict))) continue;
      if (filters.length === 0 || filters.some((filter) => matches(filter, request)))
        [verdict, isExact] = [ruling, isNamed];
    }
    return verdict;
  };
}
