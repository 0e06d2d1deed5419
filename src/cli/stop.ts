import { once } from "node:events";
import { existsSync } from "node:fs";
import { dial, isAnswering } from "../daemon/wire.js";
import { configPlace, fingerprintConfig, locateConfig } from "../config/locate.js";
import { gatewaysOf, type RunRecord } from "../store/run-records.js";
import { print } from "./output.js";
import type { Invocation } from "./usage.js";

/** Works with a configuration that no longer validates or exists, and ends the gateways of every version and set of variables. */
export async function stop(given: Invocation): Promise<number> {
  const { file } = configPlace(given.text("config"));
  const { stateDir } = fingerprintConfig(existsSync(file) ? file : undefined);
  const records = gatewaysOf(stateDir, file);
  const count = (await Promise.all(records.map((record) => end(stateDir, record)))).filter(Boolean).length;
  // A mistyped path must not pass for a gateway that is not running.
  if (count === 0) locateConfig(given.text("config"));
  return print(
    count === 0
      ? "No background gateway is running for this configuration.\n"
      : `Stopped ${count} background gateway${count > 1 ? "s" : ""}.\n`,
  );
}

async function end(stateDir: string, record: RunRecord): Promise<boolean> {
  const link = await dial(stateDir, record, { stop: true });
  if (link) {
    await once(link.socket.resume(), "close").catch(() => {});
    return true;
  }
  // The gateway is stuck. While its socket is open, its process id cannot belong to another program.
  return (await isAnswering(stateDir, record)) && process.kill(record.pid, "SIGKILL");
}
