import { fstatSync, ftruncateSync } from "node:fs";
import { Daemon } from "../daemon/host.js";
import { isAnswering } from "../daemon/wire.js";
import { loadConfig } from "../config/load.js";
import { messageOf, UsageError } from "../errors.js";
import { Gateway } from "../gateway.js";
import { LocalApprovals } from "../policy/approvals.js";
import { isDiskFull } from "../store/files.js";
import { withFileLock } from "../store/lock.js";
import { readRecord, runFile } from "../store/run-records.js";
import { followConfig, outliveStrayRejections, stopSignal } from "./running.js";
import type { Invocation } from "./usage.js";

const MAX_LOG_BYTES = 8 << 20;
const LOG_CHECK_MS = 5000;

/** The gateway that `connect` starts. Its stdout gets one line, for the process that started it, and its stderr is a log file. */
export async function background(given: Invocation): Promise<never> {
  const stopped = stopSignal();
  let host: Daemon | undefined;
  try {
    host = await start(given.operands[0] as string, given.text("config"));
    process.stdout.write("{}\n");
  } catch (error) {
    const problem = isDiskFull(error)
      ? `The background gateway did not start, since its disk is full (${messageOf(error)}). Free some space.`
      : messageOf(error);
    const report = { problem, isUsage: error instanceof UsageError };
    await new Promise((resolve) => process.stdout.write(`${JSON.stringify(report)}\n`, resolve));
    process.exit(1);
  }
  setInterval(() => {
    if (fstatSync(2).size > MAX_LOG_BYTES) ftruncateSync(2);
  }, LOG_CHECK_MS);
  if (host) await Promise.race([host.unwanted, stopped]);
  await host?.close();
  process.exit(0);
}

/** Gives nothing if another gateway got there first, as when the `connect` that started it was killed. */
function start(name: string, configFile: string | undefined): Promise<Daemon | undefined> {
  const config = loadConfig(configFile);
  return withFileLock(runFile(config.stateDir, name), async () => {
    if (await isAnswering(config.stateDir, readRecord(config.stateDir, name))) return undefined;
    const gateway = new Gateway(config, { approvals: new LocalApprovals() });
    const host = new Daemon(gateway);
    await host.listen(name);
    outliveStrayRejections(gateway);
    followConfig(gateway, loadConfig, () => host.dismissMisfits());
    return host;
  });
}
