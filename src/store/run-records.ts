// How commands find running gateways: each leaves a small file in `run/` under the state directory.
import { rmSync, statSync } from "node:fs";
import path from "node:path";
import { isAlive } from "../platform/alive.js";
import { realPathOrSame } from "../platform/real-path.js";
import { namesIn, readIfPresent, writePrivateFile } from "./files.js";

export interface RunRecord {
  readonly version: 1;
  readonly pid: number;
  readonly startedAt: number;
  readonly configFile: string | null;
  /** For `serve`. */
  readonly url?: string;
  /** For a background gateway: a socket's name in `run/`, or a Windows pipe, and the token that opens it. */
  readonly socket?: string;
  readonly token?: string;
}

const LOGS_KEPT_MS = 7 * 86_400_000;

export function runDirectory(stateDir: string): string {
  return path.join(stateDir, "run");
}

export function runFile(stateDir: string, name: string, ending = "json"): string {
  return path.join(runDirectory(stateDir), `${name}.${ending}`);
}

/** Gives a function that takes the record away again. What dead gateways left is cleared away first. */
export async function announce(
  stateDir: string,
  name: string,
  details: Omit<RunRecord, "version" | "pid" | "startedAt">,
): Promise<() => void> {
  for (const [other, { pid, socket }] of recordsIn(stateDir)) {
    if (isAlive(pid) && other !== name) continue;
    if (other !== name) rmSync(runFile(stateDir, other), { force: true });
    if (socket?.endsWith(".sock")) rmSync(path.join(runDirectory(stateDir), path.basename(socket)), { force: true });
  }
  const record: RunRecord = { version: 1, pid: process.pid, startedAt: Date.now(), ...details };
  await writePrivateFile(runFile(stateDir, name), `${JSON.stringify(record)}\n`);
  removeOldLogs(stateDir);
  return () => {
    if (readRecord(stateDir, name)?.pid === process.pid) rmSync(runFile(stateDir, name), { force: true });
  };
}

/** A damaged record, or a newer release's, counts as absent. It is checked by hand, since `connect` must start without zod. */
export function readRecord(stateDir: string, name: string): RunRecord | undefined {
  try {
    const record = JSON.parse(readIfPresent(runFile(stateDir, name)) ?? "") as RunRecord;
    const { version, pid, url, socket, token } = record;
    const hasAddress = typeof url === "string" || (typeof socket === "string" && typeof token === "string");
    return version === 1 && typeof pid === "number" && hasAddress ? record : undefined;
  } catch {
    return undefined;
  }
}

/** The newest first. */
export function runningGateways(stateDir: string): RunRecord[] {
  const records = recordsIn(stateDir).map(([, record]) => record);
  return records.filter(({ pid }) => isAlive(pid)).sort((a, b) => b.startedAt - a.startedAt);
}

/** Those that follow this configuration, however its path is spelled. */
export function gatewaysOf(stateDir: string, file: string): RunRecord[] {
  const real = realPathOrSame(file);
  return runningGateways(stateDir).filter(({ configFile }) => configFile && realPathOrSame(configFile) === real);
}

/** A log outlasts its gateway for a while, since it may say why that ended. */
function removeOldLogs(stateDir: string): void {
  for (const file of namesIn(runDirectory(stateDir))) {
    const name = path.basename(file, ".log");
    if (name === file || readRecord(stateDir, name)) continue;
    const log = runFile(stateDir, name, "log");
    const writtenAt = statSync(log, { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (Date.now() - writtenAt > LOGS_KEPT_MS) rmSync(log, { force: true });
  }
}

function recordsIn(stateDir: string): [string, RunRecord][] {
  return namesIn(runDirectory(stateDir)).flatMap((file): [string, RunRecord][] => {
    const name = path.basename(file, ".json");
    const record = name === file ? undefined : readRecord(stateDir, name);
    return record ? [[name, record]] : [];
  });
}
