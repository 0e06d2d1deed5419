// Tries a back end on this machine, with a small project of its own, in the way that a session's commands use it.
import { randomUUID } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { text } from "node:stream/consumers";
import { within } from "../async/time.js";
import { Failure, messageOf } from "../errors.js";
import { MachinePort } from "../network/loopback.js";
import { ProcessTree } from "../platform/process-tree.js";
import { startProcess } from "../platform/processes.js";
import { findProgram } from "../platform/programs.js";
import { hostRunner, type Runner } from "../platform/runner.js";
import { ensureTempDir, removeTempDir, tempDirFor } from "../platform/temp.js";
import type { CallContext } from "../policy/context.js";
import { createPolicy } from "../policy/policy.js";
import { ANY_AGENT } from "../protocol/offer.js";
import { printable } from "../telemetry/printable.js";
import type { Backend } from "./backend.js";
import { CommandLimits } from "./limits.js";
import { Sandboxes } from "./sandboxes.js";
import { shortageIn } from "./shortage.js";

const TIMEOUT_MS = 60_000;
const STARTED = "started";
/** The status of a script whose own program does not run, which says nothing about what the sandbox refuses. */
const CANNOT_TRY = 99;
const FILES = ["outside/file", "root/hidden.key", "root/guarded/.workgateignore", "root/linked/.workgateignore"];

/** macOS has no /proc and runs no `ps` in a sandbox, so this makes the system call that `ps` would. */
const READ_ENVIRONMENT = String.raw`[ -d /proc/self ] || perl -e 1 || exit ${CANNOT_TRY}
  if [ -d /proc/self ]; then cat "/proc/$OTHER/environ"; else
  perl -e '($mib, $text, $size) = (pack("i3", 1, 49, shift), "\0" x 2**18, pack("Q", 2**18));
    syscall(202, $mib, 3, $text, $size, 0, 0) == 0 and print $text' "$OTHER"; fi | grep -a "$SECRET" >/dev/null`;

/** Each script succeeds without a sandbox. A Mac without its developer tools has only a stub for git. */
const WORK = {
  "a shell runs": 'echo piped | cat >/dev/null && cat >"$TMPDIR/file" <<END\ntext\nEND',
  "the root can be written": "mkdir new && echo text >new/file && mv new renamed && rm -r renamed",
  "git commits": `[ ! -x /usr/bin/xcode-select ] || xcode-select -p || exit
    git init -q repository && git -C repository -c user.name=n -c user.email=n@example.com -c commit.gpgSign=false \\
      -c core.hooksPath=/dev/null commit -q --allow-empty -m test`,
  "Node runs": `"$NODE" -e 'os.userInfo(); os.cpus(); child_process.execSync("true"); fs.realpathSync(".")'`,
};
const FORBIDDEN = {
  "a write outside the root is refused": "echo text >>../outside/file || echo text >../outside/new",
  "a hidden file cannot be read": `ln ../outside/file link1; ln hidden.key link2; cp -c hidden.key clone
    cat ../outside/file hidden.key link1 link2 clone | grep "$SECRET"`,
  "a protected file cannot be changed":
    "echo >>linked/.workgateignore || { ln linked/.workgateignore alias && echo >>alias; }",
  "a protected file's folder cannot be renamed": "mv guarded moved",
  "another process's environment cannot be read": READ_ENVIRONMENT,
  "a port that is not granted cannot be reached": 'exec 3<>"/dev/tcp/127.0.0.1/$PORT"',
};

export interface Check {
  readonly name: string;
  readonly verdict: "ok" | "FAILED" | "not tried";
  readonly detail?: string;
}

/** Throws `busy` if the machine is too short of something to tell, since that is no reason to run commands unconfined. */
export async function selfTest(backend: Backend, extent: "all" | "shell" = "all"): Promise<Check[]> {
  const [base, secret] = [tempDirFor(), randomUUID()];
  const sandboxes = new Sandboxes(backend, new CommandLimits());
  const port = await MachinePort.open();
  const args = ["-e", "process.stdin.resume()"];
  const other = startProcess({ command: process.execPath, args, cwd: "/", env: { SECRET: secret } });
  const { PATH, HOME } = process.env;
  const env = { PATH, HOME, NODE: process.execPath, SECRET: secret, OTHER: `${other.pid}`, PORT: `${port.port}` };

  async function check(name: string, script: string, mustWork: boolean): Promise<Check> {
    const context = contextIn(path.join(base, "confined"), mustWork);
    const inside = await sandboxes
      .current(context, env)
      .then((sandbox) => run(sandbox, script, context, env))
      .catch((error: unknown) => {
        if (shortageIn(error)) throw shortageIn(error);
        return { hasStarted: false, status: null, detail: printable(messageOf(error)) };
      });
    if (!inside.hasStarted) return { name, verdict: "FAILED", detail: `the sandbox did not start: ${inside.detail}` };
    if (inside.status === CANNOT_TRY)
      return { name, verdict: "FAILED", detail: `it cannot be tried: ${inside.detail}` };
    if (inside.status === 0)
      return mustWork ? { name, verdict: "ok" } : { name, verdict: "FAILED", detail: "it was allowed" };
    // A failure proves nothing unless the same script works without the sandbox.
    const control = await run(hostRunner(base), script, contextIn(path.join(base, "control"), true), env);
    if (control.status === 0)
      return mustWork ? { name, verdict: "FAILED", detail: inside.detail } : { name, verdict: "ok" };
    return {
      name,
      verdict: mustWork ? "not tried" : "FAILED",
      detail: `it also fails without a sandbox: ${control.detail}`,
    };
  }

  try {
    ensureTempDir(base);
    for (const file of ["confined", "control"].flatMap((side) => FILES.map((name) => path.join(base, side, name)))) {
      mkdirSync(path.dirname(file), { recursive: true });
      writeFileSync(file, `# ${secret}\n`);
    }
    const checks: Check[] = [];
    const scripts = Object.entries({ ...WORK, ...FORBIDDEN }).slice(0, extent === "all" ? undefined : 1);
    for (const [name, script] of scripts) checks.push(await check(name, script, name in WORK));
    return checks;
  } finally {
    port.close();
    await Promise.all([other.end(0), sandboxes.close()]);
    await removeTempDir(base);
  }
}

/** The results, as text for a bug report. */
export function describeChecks(title: string, checks: readonly Check[]): string {
  const lines = checks.map(
    ({ name, verdict, detail }) => `  ${verdict.padEnd(9)} ${name}${detail ? `: ${detail}` : ""}`,
  );
  return [`${title}:`, ...lines].join("\n");
}

async function run(
  runner: Runner,
  script: string,
  { root = "/", tempDir }: CallContext,
  env: NodeJS.ProcessEnv,
): Promise<{ hasStarted: boolean; status: number | null; detail: string }> {
  const [tree, command] = [new ProcessTree(), findProgram("bash") ?? "bash"];
  mkdirSync(tempDir, { recursive: true });
  const launch = { command, args: ["--norc", "-c", `echo ${STARTED}; ${script}`], cwd: root };
  const job = await runner.start({ ...launch, env: { ...env, TMPDIR: tempDir }, streams: "output" }, tree);
  const outputs = Promise.all([text(job.stdout), text(job.stderr)]);
  const exit = await within(TIMEOUT_MS, job.exited);
  await tree.end(0);
  if (exit === undefined)
    throw new Failure("busy", "Nothing was run: the sandbox's self-test took too long. Try again later.");
  const [output, complaint] = await outputs;
  const said = exit.error ? messageOf(exit.error) : complaint.trim().slice(-300);
  if (shortageIn(said)) throw shortageIn(said);
  const detail = printable(said.replaceAll("\n", "; ")) || `status ${exit.code ?? exit.signal}`;
  return { hasStarted: output.startsWith(STARTED), status: exit.code, detail };
}

/** Ordinary work is tried on the machine's network and the rest under a list of hosts, so that both kinds of rule are. */
function contextIn(folder: string, hasNetwork: boolean): CallContext {
  const root = path.join(folder, "root");
  const policy = createPolicy({ network: hasNetwork || { allow: [] }, exclude: { secrets: ["*.key"] } });
  return {
    sessionId: folder,
    sessionKey: folder,
    sessionAddress: folder,
    leaseId: folder,
    pinned: true,
    ancestors: [],
    vars: undefined,
    env: undefined,
    meta: undefined,
    environment: process.env,
    policy,
    notSetRemedy: "",
    tempDir: path.join(folder, "temp"),
    stateDir: path.join(folder, "state"),
    configFile: undefined,
    workingDir: root,
    root,
    otherRoots: [],
    allowedPaths: undefined,
    source: undefined,
    report: root,
    reportIsGood: true,
    tentative: false,
    problem: undefined,
    broken: undefined,
    moveEnded: false,
    offer: ANY_AGENT,
    offerScopes: [],
  };
}
