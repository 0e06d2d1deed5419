import { spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { UsageError } from "../errors.js";
import { ensurePrivateDirectory, prepareStateDirectory } from "../store/files.js";
import { withFileLock } from "../store/lock.js";
import { readRecord, runDirectory, runFile } from "../store/run-records.js";
import type { Target } from "./client.js";
import { dial, type Hello } from "./wire.js";

/** Starts the background gateway and dials it. Of several that try at once, one starts it and the others find it. */
export function startDaemon(target: Target, hello: Hello): ReturnType<typeof dial> {
  const { stateDir, name } = target;
  const tryDialling = (): ReturnType<typeof dial> => dial(stateDir, readRecord(stateDir, name), hello);
  prepareStateDirectory(stateDir);
  return withFileLock(runFile(stateDir, name, "start"), async () => {
    const found = await tryDialling();
    if (found) return found;
    await start(target);
    return tryDialling();
  });
}

/** The gateway writes one line of JSON when it is ready, or cannot start. */
async function start({ stateDir, name, configFile, script }: Target): Promise<void> {
  ensurePrivateDirectory(runDirectory(stateDir));
  const logFile = runFile(stateDir, name, "log");
  const log = openSync(logFile, "a", 0o600);
  const child = spawn(
    process.execPath,
    [script, "background", name, ...(configFile === undefined ? [] : ["--config", configFile])],
    {
      cwd: runDirectory(stateDir),
      env: { ...process.env, WORKGATE_STATE_DIR: stateDir },
      stdio: ["ignore", "pipe", log],
      detached: true,
      windowsHide: true,
    },
  );
  closeSync(log);
  child.on("error", () => {}).unref();
  let output = "";
  for await (const chunk of child.stdout?.setEncoding("utf8") ?? []) {
    output += String(chunk);
    if (output.endsWith("\n")) break;
  }
  if (output === "") throw new Error(`The background gateway did not start. Its log is ${logFile}`);
  const { problem, isUsage } = JSON.parse(output) as { problem?: string; isUsage?: boolean };
  if (problem !== undefined) throw isUsage ? new UsageError(problem) : new Error(problem);
}
