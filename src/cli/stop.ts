import { once } from "node:events";
import { dial } from "../background/wire.js";
import { fingerprintConfig, locateConfig } from "../config/locate.js";
import { runningGateways } from "../store/run-records.js";
import type { Invocation } from "./usage.js";

/** Works with a configuration that no longer validates, and ends the gateways of every version and set of variables. */
export async function stop(given: Invocation): Promise<number> {
  const configFile = locateConfig(given.text("config"));
  const { stateDir } = fingerprintConfig(configFile);
  const records = runningGateways(stateDir).filter((record) => record.configFile === (configFile ?? null));
  const links = await Promise.all(
    records.map(async (record) => {
      const link = await dial(stateDir, record, { stop: true });
      if (link) await once(link.socket.resume(), "close").catch(() => {});
      return link;
    }),
  );
  const count = links.filter(Boolean).length;
  process.stdout.write(
    count === 0
      ? "No background gateway is running for this configuration.\n"
      : `Stopped ${count} background gateway${count > 1 ? "s" : ""}.\n`,
  );
  return 0;
}
