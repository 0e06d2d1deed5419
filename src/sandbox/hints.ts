import path from "node:path";
import { statsOf } from "../platform/files.js";
import { expandHome, isInside } from "../platform/paths.js";
import { foldersAbove, routeOf } from "../platform/real-path.js";
import type { Policy } from "../policy/policy.js";
import { isSandboxOwn, type View } from "./view.js";

/** The second is all that git says of a push to a remote that it cannot write. */
const REFUSED_WRITE = /read-only file system|unable to create temporary object directory/i;
const REFUSED_REPLACEMENT = /device or resource busy|resource busy or locked/i;
/** Seatbelt gives this one error for all that it refuses. */
const NOT_PERMITTED = /operation not permitted|EPERM/i;
const GIT_CONTROL = /config file|\.git\/(?:config|hooks|worktrees)/;
const GIT_CANNOT_UPDATE = /would be overwritten by|not uptodate/;
const NO_SIGNATURE =
  /failed to sign the data|couldn't load public key|couldn't (?:get|find key in) agent|cannot run gpg/i;
const NO_ROUTE =
  /network is unreachable|ENETUNREACH|EAI_AGAIN|ENOTFOUND|could not resolve|name resolution|UnknownHostException/i;
const NO_SERVER = /ECONNREFUSED|connection refused|(?:failed to|couldn't) connect/i;
const NO_SSH = /permission denied \(publickey|your authentication agent|host key verification failed/i;
const NO_LOGIN = /could not read (?:username|password) for/i;
const NO_PRIVILEGES = /no new privileges|connect to the docker (?:daemon|api)|failed to connect to (?:system )?bus/i;
const CLOSED_DEVICE = /(?<![\w/])\/dev\/[\w/.-]+(?=.*permission denied)|(?<=permission denied.*)\/dev\/[\w/.-]+/i;
const MISSING =
  /no such file|ENOENT|not found|can(?:not|'t| not) (?:find|open|cd to)|does not (?:exist|appear to be a git repository)|not a git repository|alternate object path/i;
const MISSING_PACKAGE = /cannot find (?:module|package) '([^./'][^']*)'/i;
/** A quoted name, which may have spaces, or a word. */
const NAME = /['"`‘]([^'"`’]+)['"`’]|[^\s'"`:,;()‘’]+/g;
/** Some programs name the file first, and give the cause a few lines later. */
const LINES_BEFORE_CAUSE = 3;
const MAX_NAMES = 100;
const SHARED_LOOPBACK_HINT =
  "Under policy.network, a command on macOS cannot listen on a port, and reaches only $HTTPS_PROXY and the ports in policy.network.localPorts.";

/** Explains output that shows the sandbox at work, and names the setting that decides. */
export function refusalHint(
  output: string,
  view: View,
  policy: Policy,
  { cwd = "/", pinned = false } = {},
): string | undefined {
  if (NO_SIGNATURE.test(output)) {
    return "Git could not sign, since the sandbox hides signing keys and their agents. For an SSH key the user can set policy.sshAgent, and for GnuPG add ~/.gnupg to policy.paths.writable. Ask the user before you commit unsigned.";
  }
  const lines = output.split("\n");
  const refused = lines.find((line) => REFUSED_WRITE.test(line) || REFUSED_REPLACEMENT.test(line));
  if (refused !== undefined) return writeHint(refused, policy);
  if (GIT_CANNOT_UPDATE.test(output) && namesGuardedFile(output, view)) {
    return "The sandbox masks or guards that file (policy.exclude.secrets, or the gateway's configuration), so git cannot update it here. Ask the user to run this.";
  }
  const denied = view.canMount ? undefined : lines.find((line) => NOT_PERMITTED.test(line));
  const hiddenPlaceHint = (): string | undefined =>
    missingNames(lines, cwd, view.canMount).reduce<string | undefined>(
      (found, named) => found ?? hiddenHint(named, view, pinned),
      undefined,
    );
  if (denied !== undefined) return differenceHint(denied, policy) ?? hiddenPlaceHint() ?? deniedHint(policy);
  const network = networkHint(output, policy, view);
  if (network !== undefined) return network;
  if (!policy.sshAgent && NO_SSH.test(output)) {
    return "The sandbox hides SSH keys and the SSH agent. The user can pass the agent in with policy.sshAgent.";
  }
  if (NO_LOGIN.test(output)) {
    return "The sandbox hides git's stored logins. The user can name their store, such as ~/.config/gh, in policy.paths.readable.";
  }
  if (NO_PRIVILEGES.test(output)) {
    return "The sandbox (policy.sandbox) allows no sudo, and hides container and system sockets. Ask the user to run this.";
  }
  const device = lines.map((line) => CLOSED_DEVICE.exec(line.slice(0, 1000))?.[0]).find(Boolean);
  if (device !== undefined && view.accessTo(device) === "read") return deviceHint(device);
  return hiddenPlaceHint();
}

function writeHint(line: string, policy: Policy): string {
  if (policy.readOnly) return "The sandbox refused a write: this session is read-only (policy.readOnly).";
  if (GIT_CONTROL.test(line)) {
    return "The sandbox keeps git's hooks, and its settings that can run a program, read-only (policy.sandbox). The `git` on the PATH can change the other settings. Use `git -c name=value` for one command, or ask the user.";
  }
  return REFUSED_WRITE.test(line)
    ? "The sandbox refused a write. Commands can write to the session's root and $TMPDIR, less guarded settings and secrets. The user can open more with policy.paths.writable."
    : "The sandbox (policy.sandbox) keeps guarded settings and policy.exclude.secrets in place, with the folders that hold them.";
}

/** For what a session has to itself on Linux, and cannot have under Seatbelt. */
function differenceHint(line: string, { network }: Policy): string | undefined {
  if (/\b(kill|ps|top): |\bkill EPERM/.test(line))
    return "In the sandbox a command cannot see or signal what another command started. Use list_processes and kill_process.";
  if (network !== true && /\b(listen|bind|connect|socket)\b/i.test(line)) return SHARED_LOOPBACK_HINT;
  if (/(^|[\s'"`])(\/private)?\/tmp\//.test(line))
    return "The sandbox closes /tmp, which all sessions share. Use $TMPDIR.";
  return undefined;
}

function deniedHint({ readOnly }: Policy): string {
  const writes = readOnly
    ? "This session is read-only (policy.readOnly)"
    : "Commands can write to the session's root and $TMPDIR, less guarded settings and secrets";
  return `The sandbox refused that. ${writes}. The user can open more with policy.paths.readable or policy.paths.writable.`;
}

/** Git names files from the top of their checkout: in quotes, or each on an indented line. */
function namesGuardedFile(output: string, view: View): boolean {
  const names = [...output.matchAll(/^\t(.+)|'(.+?)'/gm)]
    .slice(0, MAX_NAMES)
    .map(([, listed, quoted]) => listed ?? quoted);
  return view.anchored.some(
    (file) => view.ruleAbove(file)?.kind === "write" && names.some((name) => file.endsWith(`/${name}`)),
  );
}

function networkHint(output: string, { network }: Policy, { canMount }: View): string | undefined {
  if (network === true || !(NO_ROUTE.test(output) || NO_SERVER.test(output))) return undefined;
  if (network === false) return "The sandbox has no network: policy.network is false.";
  if (!canMount) return SHARED_LOOPBACK_HINT;
  return NO_ROUTE.test(output)
    ? "This session reaches other machines only through its proxy (policy.network), and this program did not use it. Point the program at $HTTPS_PROXY. The user can pass a port of this machine in with policy.network.localPorts."
    : "localhost is this session's own (policy.network). If the server runs outside the session, the user can add its port to policy.network.localPorts.";
}

function deviceHint(device: string): string {
  return `The sandbox opens ${device} only if the user names it in policy.paths.writable.`;
}

/** The absolute paths that complaints about a missing file may mean. */
function missingNames(lines: readonly string[], cwd: string, canMount: boolean): string[] {
  const names = new Set<string>();
  for (const [index, line] of lines.entries()) {
    if (names.size >= MAX_NAMES) break;
    if (!MISSING.test(line) && (canMount || !NOT_PERMITTED.test(line))) continue;
    const missingPackage = MISSING_PACKAGE.exec(line)?.[1];
    if (missingPackage !== undefined) names.add(`node_modules/${missingPackage}`);
    const before = lines
      .slice(Math.max(0, index - LINES_BEFORE_CAUSE), index)
      .filter((each) => /error|fail/i.test(each));
    for (const [word, quoted] of [line, ...before].join("\n").matchAll(NAME)) names.add(expandHome(quoted ?? word));
  }
  return [...names].slice(0, MAX_NAMES).map((name) => (path.isAbsolute(name) ? name : `${cwd}/${name}`));
}

function hiddenHint(named: string, view: View, pinned: boolean): string | undefined {
  const found = firstHidden(named, view);
  if (found === undefined || isSandboxOwn(found.step)) return undefined;
  const { step, link } = found;
  const above = view.ruleAbove(step);
  const isInOwnFolder = above?.kind === "write";
  // A mistyped path is not the sandbox's doing. A host's session learns that only of the machine's top folders.
  const mayNotKnow = pinned && !isInOwnFolder && path.dirname(step) !== "/";
  if (!mayNotKnow && !statsOf(step)) return undefined;
  if (isInside("/dev", step)) return deviceHint(step);
  if (isInOwnFolder && pinned) return undefined;
  const route = link === undefined ? "" : `, which the link ${link} leads into`;
  const own = isInOwnFolder ? ` This session has a ${above.path} of its own.` : "";
  return `The sandbox hides ${step}${route}, so files there ${view.canMount ? "seem not to exist" : "do not open"}.${own} The user can open a place with policy.paths.readable.`;
}

/** The first step on a path that the sandbox does not show, and the link by which it was reached. */
function firstHidden(named: string, view: View): { step: string; link: string | undefined } | undefined {
  const shown = new Set(view.rules.flatMap((rule) => [rule.path, ...foldersAbove(rule.path)]));
  const isConcealed = (step: string): boolean =>
    view.accessTo(step) === "hidden" && !shown.has(step) && step !== "/dev";
  let step: string | undefined;
  let link: string | undefined;
  try {
    routeOf(named, false, (next) => {
      if (step === undefined && isConcealed(next)) step = next;
      if (step === undefined && view.accessTo(next) === "write" && statsOf(next)?.isSymbolicLink()) link = next;
      // The gateway must not follow links where the command cannot look.
      return step === undefined ? next : "/";
    });
  } catch {
    return undefined;
  }
  return step === undefined ? undefined : { step, link };
}
