import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import path from "node:path";
import type { StdioLaunch } from "../config/config.js";
import { secretsInEnvironment } from "../config/secrets.js";
import { loadModule } from "../platform/headroom.js";
import { type Launch, type RunningProcess, startProcess } from "../platform/processes.js";
import { ensureTempDir, removeTempDir, tempDirFor } from "../platform/temp.js";
import { SYSTEM } from "../platform/traits.js";
import type { CallContext } from "../policy/context.js";
import { inheritedBy } from "./environment.js";
import { guardLaunch } from "./launchers/index.js";
import { kindOf } from "./launchers/kinds.js";
import { DEFAULT_PATH } from "./launchers/programs.js";
import { writableFolders } from "./program-path.js";
import { mappedPath } from "./path-map.js";
import { fill, sharesSandbox } from "./scope.js";
import type { InstanceSpec } from "./server-deps.js";

const SCRIPT = /^[^-].*\.([cm]?[jt]s|py|rb|sh|jar)$/;
const LAUNCHER_ADVICE =
  'A launcher takes no code or settings from the session\'s directory. If the server is the project\'s own, name its path, or set "cwd": "${workingDir}".';

export interface ServerProcess extends RunningProcess {
  readonly launch: Launch;
  /** What may explain a failure to start. */
  readonly advice?: string | undefined;
  /** Call it once the server has answered. It throws if that runs in another directory than its own. */
  confirmDirectory?(): void;
}

/** Rejects with words that complete "The server …". */
export async function startServer(
  { server, context, deps }: InstanceSpec,
  entry: StdioLaunch,
  signal: AbortSignal,
): Promise<ServerProcess> {
  const env = inheritedBy(server, context?.environment ?? process.env);
  for (const [name, template] of Object.entries(entry.env)) env[name] = fill(template, context);
  if (context?.workingDir !== undefined) env.GOOSE_WORKING_DIR = mappedPath(server, context, context.workingDir);
  if (context && server.scope === "session") env.AGENT_SESSION_ID = context.sessionId;
  for (const secret of secretsInEnvironment(env)) deps.redactor.add(secret);
  const launch = {
    command: fill(entry.command, context),
    args: entry.args.map((argument) => fill(argument, context)),
    cwd: entry.cwd ? fill(entry.cwd, context) : (context?.workingDir ?? deps.stateDir),
    env,
  };
  if (!server.sandbox) return startGuarded(entry, launch, context, signal);
  if (!context) throw new Error("is shared, so it cannot run in a session's sandbox");
  const { startConfined } = await loadModule(() => import("../sandbox/index.js"));
  if (sharesSandbox(server, context)) return { ...(await startConfined(context.leaseId, context, launch)), launch };
  // It serves every session in its directory, so it shares neither a sandbox nor a temporary directory with one.
  const own = randomUUID();
  const tempDir = tempDirFor(own);
  return { ...removingAtEnd(await startConfined(own, { ...context, tempDir }, launch), tempDir), launch };
}

function removingAtEnd(child: RunningProcess, folder: string): RunningProcess {
  return { ...child, end: (graceMs) => child.end(graceMs).finally(() => removeTempDir(folder)) };
}

/** Starts it outside the sandbox, without running what a session may have planted for it. */
async function startGuarded(
  entry: StdioLaunch,
  given: Launch,
  context: CallContext | undefined,
  signal: AbortSignal,
): Promise<ServerProcess> {
  // Windows spells the name in any case, and the entry's own value comes last.
  const isPath = (name: string): boolean => (SYSTEM.hasPosixVariables ? name : name.toUpperCase()) === "PATH";
  const variables = Object.entries(given.env);
  const fullPath = variables.findLast(([name]) => isPath(name))?.[1] ?? DEFAULT_PATH;
  const safePath = safePathOf(fullPath, entry, context);
  const env = { ...Object.fromEntries(variables.filter(([name]) => !isPath(name))), PATH: safePath };
  const isDirectoryChosen = entry.cwd !== undefined && !entry.cwdIsImplied;

  const folder = tempDirFor(randomUUID());
  let marker: string | undefined;
  const markerFile = (): string => {
    ensureTempDir(folder);
    marker = path.join(folder, "not-entered");
    return marker;
  };
  const launch = await guardLaunch({ ...given, env }, { fullPath, safePath, isDirectoryChosen, markerFile, signal });
  const child = startProcess(launch);
  return {
    ...(marker === undefined ? child : removingAtEnd(child, folder)),
    launch: given,
    advice: context && !isDirectoryChosen ? adviceOn(given) : undefined,
    confirmDirectory() {
      if (marker === undefined || !existsSync(marker)) return;
      throw new Error(
        "is not JavaScript, so its launcher could not start it in its directory. Install it, and name its program as the command",
      );
    },
  };
}

/** Why a command line that works in a terminal may fail in a session's directory. */
function adviceOn({ command, args, cwd }: Launch): string | undefined {
  if (kindOf(command)) return LAUNCHER_ADVICE;
  const script = args.find((word) => SCRIPT.test(word) && !path.isAbsolute(word) && !existsSync(path.join(cwd, word)));
  return (
    script &&
    `'${script}' is relative, so it is looked for in each session's directory. Give its absolute path, unless every project has its own.`
  );
}

/** A folder that the entry names with a placeholder, as in `${root}/.venv/bin`, is the user's choice. */
function safePathOf(fullPath: string, { env }: StdioLaunch, context: CallContext | undefined): string {
  const folders = fullPath.split(path.delimiter);
  const unfilled = env.PATH && fill(env.PATH, undefined).split(path.delimiter);
  const writable = writableFolders(folders, context).filter((folder) => unfilled?.includes(folder) ?? true);
  // An empty PATH would mean the current directory.
  return folders.filter((folder) => !writable.includes(folder)).join(path.delimiter) || DEFAULT_PATH;
}
