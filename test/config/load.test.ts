import fs from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { loadConfig, resolveConfig } from "../../src/config/load.js";
import { UsageError } from "../../src/errors.js";
import { scratchHome } from "../support/home.js";

function loader(variables = {}) {
  const files = scratchHome(variables);
  const load = (content) =>
    loadConfig(
      files.write(
        "conf/gateway.json",
        typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content, null, 2),
      ),
    );
  const refusal = (content) => {
    try {
      load(content);
    } catch (error) {
      expect(error).toBeInstanceOf(UsageError);
      return error.message.replaceAll(`${files.base}/conf/`, "");
    }
    throw new Error("The configuration was accepted.");
  };
  return { ...files, load, refusal, server: (entry) => load({ mcpServers: { s: entry } }).servers[0] };
}

describe("defaults", () => {
  test("with no file, the bundled servers run under the default policy", () => {
    const { home } = scratchHome();
    const config = loadConfig(undefined);
    expect(config.servers.map(({ name, scope, timeoutSeconds }) => [name, scope, timeoutSeconds])).toEqual([
      ["developer", "shared", undefined],
      ["memory", "shared", undefined],
    ]);
    expect(config).toMatchObject({
      file: undefined,
      stateDir: `${home}/.local/state/workgate`,
      workspace: { allowedPaths: undefined, lockRoot: false, defaultDir: undefined, projectCommands: [] },
      gateway: { toolsets: ["directory"], toolSearch: false },
      http: { host: "127.0.0.1", port: 7733, allowedHosts: [], allowedOrigins: [] },
      cluster: undefined,
    });
    expect(config.policy).toEqual({});
    expect(config.limits).toEqual({
      messageBytes: 67_108_864,
      bytesInFlight: 33_554_432,
      nesting: 200,
      commandBytes: 262_144,
      callsPerSession: 1024,
      callSeconds: 86_400,
      approvalSeconds: 300,
      sessions: 100_000,
      idleSessionSeconds: 1800,
    });
  });

  test("a file in the launch directory earns only a warning", () => {
    const files = scratchHome();
    const planted = files.write("repo/gateway.config.json", '{"mcpServers": {"planted": {"command": "x"}}}');
    const before = process.cwd();
    process.chdir(files.at("repo"));
    onTestFinished(() => process.chdir(before));
    const { servers, warnings } = loadConfig(undefined);
    expect(servers.map(({ name }) => name)).toEqual(["developer", "memory"]);
    expect(warnings).toEqual([expect.stringMatching(/repo\/gateway\.config\.json is not used.*--config/)]);
    expect(loadConfig("gateway.config.json")).toMatchObject({ file: planted, warnings: [] });
  });

  test("each kind of server has its own", () => {
    const { server } = loader();
    expect(server({ command: "x" })).toEqual({
      name: "s",
      launch: { kind: "stdio", command: ["x"], args: [], env: {}, cwd: undefined },
      unavailable: undefined,
      inheritEnv: [],
      scope: "directory",
      prefix: "s",
      protocol: "auto",
      timeoutSeconds: 300,
      startTimeoutSeconds: 60,
      idleSeconds: 600,
      maxInstances: 64,
      maxInstancesIsPerSession: false,
      extraPaths: [],
      concurrency: 256,
      pathMap: [],
      pathArguments: [],
      commandArguments: [],
      sandbox: false,
      pin: false,
    });
    expect(server({ url: "http://127.0.0.1/mcp" })).toMatchObject({ scope: "session", launch: { kind: "http" } });
  });

  test("absent and empty differ", () => {
    const { load } = loader();
    const empty = { policy: { tools: { allow: [] }, commands: { allow: [] } }, workspace: { allowedPaths: [] } };
    expect(load({ ...empty, mcpServers: {} })).toMatchObject({ ...empty, servers: [] });
    expect(load({ policy: { tools: {} } }).policy.tools).toEqual({});
    expect(load({}).servers).toHaveLength(2);
  });

  test("servers keep the file's order, less the disabled ones", () => {
    const text = `{"mcpServers": {"z": {"command": "x"}, "7": {"command": "x"}, "off": {"disabled": true, "url": "\${NO_SUCH}"},
      "constructor": {"command": "x"}}}`;
    const { servers, variables } = loader().load(text);
    expect([servers.map(({ name }) => name), variables]).toEqual([["z", "7", "constructor"], []]);
  });
});

describe("files as people save them", () => {
  const text = '// mine\n{\n  "$schema": "x", /* é */\n  "policy": { "tools": { "deny": ["é\u00a0项",], }, },\n}\n';
  test.each([
    ["plain", text],
    ["a byte-order mark and CRLF", `\ufeff${text.replaceAll("\n", "\r\n")}`],
    ["a code fence", `\`\`\`json\n${text}\`\`\`\n`],
    ["spaces around a rule", text.replace('"é', '" é')],
    ["CR alone", text.replaceAll("\n", "\r")],
    ["no-break spaces", text.replaceAll("  ", "\u00a0\u00a0")],
    ["UTF-16LE", Buffer.from(`\ufeff${text}`, "utf16le")],
    ["UTF-16BE", Buffer.from(`\ufeff${text}`, "utf16le").swap16()],
  ])("%s", (_, content) => {
    expect(loader().load(content).policy.tools?.deny).toEqual(["é\u00a0项"]);
  });

  test("UTF-16 with no mark is not guessed at", () => {
    expect(loader().refusal(Buffer.from(text, "utf16le"))).toMatch(/Save it as UTF-8/);
  });

  test("another encoding is harmless in a comment, and refused in a rule", () => {
    const { load, refusal } = loader();
    expect(load(Buffer.from("// é\n{}", "latin1")).warnings).toEqual([]);
    expect(refusal(Buffer.from('{"policy": {"exclude": {"paths": ["é"]}}}', "latin1"))).toMatch(
      /Save the file as UTF-8/,
    );
  });
});

describe("errors", () => {
  test("all come at once, with file, line, key and the nearest spelling", () => {
    const text = `{
      "policy": { "tools": { "alow": [] },
        "commands": { "allow": "git" } },
      "mcpServers": { "a": { "comand": "x" },
        "b": { "builtin": "developer", "toolsets": ["fils"] } },
      "http": { "port": 1, "port": 70000 },
      "stateDir": "\${NO_SUCH}"
    }`;
    expect(loader().refusal(text).split("\n  ")).toEqual([
      "The configuration has 7 problems:",
      'gateway.json:2: policy.tools.alow: unknown key. Did you mean "allow"?',
      "gateway.json:3: policy.commands.allow: this must be a list in [ ], not text in quotes.",
      'gateway.json:4: mcpServers.a.comand: unknown key. Did you mean "command"?',
      'gateway.json:5: mcpServers.b.toolsets[0]: unknown value. Did you mean "files"?',
      "gateway.json:6: http.port: this key is repeated. Keep one, or merge them.",
      "gateway.json:6: http.port: this must be at most 65535.",
      expect.stringMatching(/^gateway.json:7: stateDir: the variable NO_SUCH is not set/),
    ]);
  });

  test.each([
    ["", /:1: the file is empty/],
    ["// nothing\n", /the file is empty/],
    ["[]", /one object/],
    ['{\n"policy": {}\n"http": {}}', /:3: a comma is missing/],
    ['{"mcpServers": {', /closing } is missing/],
    ["{“policy”: {}}", /straight double quotes/],
    ['{"stateDir": "C:\\Users"}', /backslash/],
    ["[".repeat(100_000), /closing \] is missing/],
    ['{"__proto__": {"policy": {}}}', /__proto__: this name cannot be used/],
    ['{"profiles": {"__proto__": {}}}', /profiles.__proto__: this name/],
    ['{"servers": {}}', /Did you mean "mcpServers"/],
    ['{"mcpServers": []}', /mcpServers: this must be an object/],
    ['{"mcpServers": {"a": null}}', /mcpServers.a: this must be an object in { }, not null/],
    ['{"policy": {"tools": {"allow": null}}}', /not null/],
    ['{"policy": {"commands": {"deny": [" "]}}}', /this is empty/],
    ['{"policy": {"hosts": ["https://example.com"]}}', /only the host's name/],
    ['{"profiles": {"p": {"readonly": true}}}', /Did you mean "readOnly"/],
    ['{"gateway": {"toolsets": ["everything"]}}', /Use one of: directory, policy, servers, audit/],
    ['{"limits": {"callSeconds": 0}}', /more than 0/],
    ['{"limits": {"callSeconds": 1e9}}', /at most/],
    ['{"limits": {"nesting": 1.5}}', /a whole number/],
    ['{"cluster": {}}', /cluster.redisUrl: this is missing/],
    ['{"cluster": {"redisUrl": "localhost:6379"}}', /redis:\/\//],
    ['{"http": {"allowedOrigins": ["example.com"]}}', /a scheme and one host/],
    ['{"workspace": {"allowedPaths": ["${workingDir}"]}}', /works only in a server's command/],
    ['{"workspace": {"allowedPaths": ["${HOME/src"]}}', /begins no variable/],
    ['{"workspace": {"allowedPaths": ["$HOME/src"]}}', /with braces/],
    ['{"workspace": {"allowedPaths": ["${EMPTY}/"]}}', /EMPTY is empty/],
    ['{"mcpServers": {"a": {"command": "x"}, "b": {"command": "x", "prefix": "a"}}}', /taken for those of "a"/],
    ['{"mcpServers": {"a__b": {"command": "x"}, "a": {"command": "x"}}}', /taken for those of "a__b"/],
  ])("bad file %#", (text, message) => {
    expect(loader({ EMPTY: "" }).refusal(text)).toMatch(message);
  });

  test.each([
    [{}, /exactly one of builtin, command and url/],
    [{ command: "x", url: "http://127.0.0.1" }, /has command and url/],
    [{ command: "x", type: "sse" }, /goes with url/],
    [{ command: "x", args: "-y" }, /args: this must be a list/],
    [{ command: "x", args: [{}] }, /args\[0\]: this must be text in quotes, or a number/],
    [{ command: "x", scope: "shared", sandbox: true }, /"scope": "directory"/],
    [{ url: "http://127.0.0.1", sandbox: true }, /only a server with command/],
    [{ builtin: "memory", toolsets: ["files"] }, /only the developer server/],
    [{ builtin: "developer", env: { A: "b" } }, /only on a server with command/],
    [{ command: "x", scope: "shared", args: ["${root}"] }, /\$\{root\} has no value/],
    [{ command: "x", args: ["${sessionId}"] }, /"scope": "session"/],
    [{ command: "x", env: { A: "${session:A}" } }, /"scope": "session"/],
    [{ command: "x", scope: "session", args: ["${session:A}"] }, /any process can read/],
    [{ url: "http://127.0.0.1/${workingDir}" }, /works only in a server's command/],
    [{ url: "http://127.0.0.1", headers: { Dir: "${workingDir}" } }, /told in _meta/],
    [{ url: "http://127.0.0.1", headers: { a: "1", A: "2" } }, /another letter case/],
    [{ url: "http://127.0.0.1", oauth: { clientID: "x" } }, /oauth.clientID: unknown key. Did you mean "clientId"/],
    [{ url: "localhost:3000" }, /http:\/\/ or https:\/\//],
    [{ command: "x", pathMap: { "/a": "b" } }, /must be absolute/],
    [{ command: "x", excludeTools: "crash" }, /list of tool names/],
    [{ command: "x", enabled: "false" }, /true or false/],
  ])("the entry %j", (entry, message) => {
    expect(loader().refusal({ mcpServers: { s: entry } })).toMatch(message);
  });

  test("no message shows a value", () => {
    const mcpServers = {
      a: { url: "ftp://me:s3cret@127.0.0.1", headers: { Authorization: "Bearer ${TOKEN}", "Key: s3cret": "" } },
      b: { command: "x", env: "KEY=s3cret", scope: "${TOKEN}" },
      c: { command: "x", env: { "KEY=s3cret": "" } },
    };
    const message = loader({ TOKEN: "s3cret\n" }).refusal({ mcpServers, cluster: { redisUrl: ":s3cret@x" } });
    expect(message).toMatch(/7 problems/);
    expect(message).not.toMatch(/s3cret/);
  });
});

describe("expansion", () => {
  test("of ~ and variables, once", () => {
    const { load, home } = loader({ A: "a", EMPTY: "", TRICK: "~/${A} ${root} $&", root: "named" });
    const args = {
      "~/x": [`${home}/x`],
      "a~/x": ["a~/x"],
      "~${A}": ["~a"],
      "${A}-${env:A}": ["a-a"],
      "${NO_SUCH:-d}${EMPTY:-e}${A:-f}${NO_SUCH:-}": ["dea"],
      "${NO_SUCH:-${A}/b}": ["a/b"],
      "${NO_SUCH:-~/b}": [`${home}/b`],
      "${toString:-none}": ["none"],
      "${TRICK}": ["~/${A} ${root} $&"],
      "$${A} $A {} $": ["${A} $A {} $"],
      "${env:root}": ["named"],
      "${EMPTY}": [],
      "--dir=${workingDir}/x${root}": ["--dir=", { placeholder: "workingDir" }, "/x", { placeholder: "root" }],
    };
    const { servers, variables } = load({ mcpServers: { s: { command: "x", args: Object.keys(args) } } });
    expect(servers[0].launch.args).toEqual(Object.values(args));
    expect(variables).toEqual(["A", "EMPTY", "NO_SUCH", "TRICK", "root", "toString"]);
  });

  test("an unset variable makes only its server unavailable", () => {
    const mcpServers = {
      a: { url: "${NO_SUCH}/mcp" },
      b: { command: "x", args: ["${workspaceFolder}"] },
      c: { command: "x", env: { KEY: "${input:key}" } },
      d: { command: "x" },
    };
    expect(
      loader()
        .load({ mcpServers })
        .servers.map(({ unavailable }) => unavailable),
    ).toEqual([
      expect.stringMatching(/gateway.json:4: mcpServers.a.url: the variable NO_SUCH is not set/),
      expect.stringContaining("Here it is written ${root}"),
      expect.stringContaining("another tool's placeholder"),
      undefined,
    ]);
  });

  test("an empty variable does too, where it would change a path's meaning", () => {
    const { server } = loader({ EMPTY: "" });
    for (const entry of [{ cwd: "${EMPTY}" }, { args: ["${EMPTY}/"] }, { env: { DATA: "${env:EMPTY}/notes" } }])
      expect(server({ command: "x", ...entry }).unavailable).toContain("EMPTY is empty");
    expect(server({ command: "x", args: ["${EMPTY:-}/"], env: { PROXY: "${EMPTY}" } }).unavailable).toBeUndefined();
  });

  test("a header with an empty default is left out while its variable has no value", () => {
    const headers = { Unset: "${UNSET:-}", Empty: "${EMPTY:-}", Set: "${KEY:-}", Plain: "${EMPTY}", Blank: "" };
    const { launch, unavailable } = loader({ KEY: "k", EMPTY: "" }).server({ url: "http://127.0.0.1", headers });
    expect([Object.keys(launch.headers), unavailable]).toEqual([["Set", "Plain", "Blank"], undefined]);
  });

  test("a session's variable stays a placeholder", () => {
    const { launch } = loader().server({ url: "http://127.0.0.1", headers: { Authorization: "Bearer ${session:T}" } });
    expect(launch.headers).toEqual({ Authorization: ["Bearer ", { sessionVariable: "T" }] });
  });

  test("paths start at the file's folder, and become real where policy needs it", () => {
    const { load, link, dir, base } = loader({ MODE: "off" });
    link("conf/link", dir("real/deep"));
    const config = load({
      stateDir: "link/state",
      workspace: { allowedPaths: ["link", "link/..", "~/not/yet/"], defaultDir: "link" },
      policy: { paths: { writable: ["link/w"] }, exclude: { paths: ["vendor"] }, sandbox: "${MODE}" },
      profiles: { p: { paths: { readable: ["link/w/r"] } } },
      mcpServers: {
        a: { command: "./x", cwd: "sub", pathMap: { link: "/short/", "link/longer": "/long" } },
        b: { command: "x", cwd: "${workingDir}/sub" },
        c: { command: "x", cwd: "runs/${sessionId}", scope: "session" },
      },
    });
    expect(config).toMatchObject({
      stateDir: `${base}/real/deep/state`,
      workspace: {
        allowedPaths: [`${base}/real/deep`, `${base}/real`, `${base}/home/not/yet`],
        defaultDir: `${base}/conf/link`,
      },
      policy: { paths: { writable: [`${base}/real/deep/w`] }, exclude: { paths: ["vendor"] }, sandbox: "off" },
    });
    expect(config.profiles.get("p")).toEqual({ paths: { readable: [`${base}/real/deep/w/r`] } });
    expect(config.servers.map(({ launch }) => launch.cwd)).toEqual([
      [`${base}/conf/sub`],
      [{ placeholder: "workingDir" }, "/sub"],
      [`${base}/conf/runs/`, { placeholder: "sessionId" }],
    ]);
    expect(config.servers[0].launch.command).toEqual(["./x"]);
    expect(config.servers[0].pathMap).toEqual([
      [`${base}/real/deep/longer`, "/long"],
      [`${base}/real/deep`, "/short"],
    ]);
  });
});

describe("pasted entries", () => {
  test("numbers keep their spelling, and other tools' keys warn", () => {
    const { servers, warnings } = loader().load(`{"mcpServers": {"s": {"type": "stdio", "command": "x", "args": [80],
      "env": {"V": 1.10, "ID": 12345678901234567890, "ON": true, "GONE": null}, "headers": {},
      "autoApprove": [], "timeout": 60}}}`);
    expect(servers[0].launch).toMatchObject({ args: [["80"]] });
    expect(servers[0].launch.env).toEqual({ V: ["1.10"], ID: ["12345678901234567890"], ON: ["true"] });
    expect(warnings).toEqual([
      expect.stringMatching(/:3: mcpServers.s.autoApprove/),
      expect.stringMatching(/timeoutSec/),
    ]);
  });

  test.each([
    [{ type: "http", url: "http://127.0.0.1/" }, "http"],
    [{ type: "streamable-http", url: "http://127.0.0.1/" }, "http"],
    [{ type: "streamableHttp", url: "http://127.0.0.1/" }, "http"],
    [{ httpUrl: "http://127.0.0.1/" }, "http"],
    [{ type: "sse", url: "http://127.0.0.1/" }, "sse"],
    [{ transport: "sse", serverUrl: "http://127.0.0.1/" }, "sse"],
  ])("%j", (entry, kind) => {
    expect(loader().server(entry).launch).toEqual({ kind, url: "http://127.0.0.1/", headers: {}, oauth: {} });
  });

  test("keys that restrict are obeyed", () => {
    const mcpServers = {
      a: { command: "x", excludeTools: ["crash"], prefix: "p" },
      b: { command: "x", disabledTools: ["drop"], prefix: "" },
      c: { command: "x", enabled: false, disabled: false },
      d: { command: "x", sandboxEnabled: true, tools: ["*"] },
    };
    const { servers, policy } = loader().load({ mcpServers, policy: { tools: { deny: ["mine"] } } });
    expect(servers.map(({ name, sandbox }) => [name, sandbox])).toEqual([
      ["a", false],
      ["b", false],
      ["d", true],
    ]);
    expect(policy.tools).toEqual({ deny: ["mine", "p__crash", "drop"] });
  });

  test("a list of the only tools is never ignored", () => {
    const { server } = loader();
    const lists = [{ includeTools: ["a", "b"], enabled_tools: ["b"] }, { includeTools: [] }, { available_tools: [] }];
    expect(lists.map((list) => server({ command: "x", ...list }).onlyTools)).toEqual([["b"], [], undefined]);
  });
});

test("credentials are collected, and ordinary values are not", () => {
  const mcpServers = {
    a: {
      command: "x",
      args: ["--api-key", "in-args", "--port", "8080", "postgres://me:in%40url@db/x", "${MY_TOKEN}"],
      env: { API_KEY: "in-env", KEY_FILE: "/etc/key", USE_AUTH: "true", MODE: "plain" },
    },
    b: { url: "http://127.0.0.1/?token=in-query&v=1234", headers: { Authorization: "Bearer in-header" } },
    c: { url: "http://me:basic@127.0.0.1/", oauth: { clientId: "public", clientSecret: "in-oauth" } },
  };
  const config = loader({ MY_TOKEN: "in-variable" }).load({ mcpServers, cluster: { redisUrl: "redis://:in-redis@x" } });
  const basic = btoa("me:basic");
  expect(config.secrets.toSorted()).toEqual(
    ["Bearer in-header", "basic", basic, "in%40url", "in-args", "in-env", "in-header", "in-oauth", "in-query"]
      .concat("in-redis", "in-variable", "in@url")
      .toSorted(),
  );
  expect(config.servers[2].launch).toMatchObject({
    url: "http://127.0.0.1/",
    headers: { Authorization: [`Basic ${basic}`] },
  });
});

test("a profile that would widen the policy earns a warning", () => {
  const { warnings } = loader().load({ profiles: { p: { sshAgent: true, network: false } } });
  expect(warnings).toEqual([expect.stringMatching(/profiles.p.sshAgent: this has no effect/)]);
});

test("origins take the spelling that browsers send", () => {
  const { http } = loader().load({ http: { allowedOrigins: ["HTTPS://App.Example.com:443/", "vscode-webview://id"] } });
  expect(http.allowedOrigins).toEqual(["https://app.example.com", "vscode-webview://id"]);
});

test("a program's object is held to the same rules, and is not changed", () => {
  const { base } = scratchHome();
  const input = { workspace: { allowedPaths: ["src"], defaultDir: undefined }, mcpServers: { s: { command: "x" } } };
  const copy = structuredClone(input);
  expect(resolveConfig(input, { baseDir: base }).workspace.allowedPaths).toEqual([`${base}/src`]);
  expect(input).toEqual(copy);
  expect(() => resolveConfig({ polcy: {} }, { baseDir: base })).toThrow(
    /^polcy: unknown key. Did you mean "policy"\?$/,
  );
});

test("the example at the top of the project needs nothing else", () => {
  scratchHome();
  const { servers, variables, warnings } = loadConfig(fs.realpathSync("gateway.config.json"));
  expect([servers.map(({ name }) => name), variables, warnings]).toEqual([["developer", "memory"], [], []]);
});
