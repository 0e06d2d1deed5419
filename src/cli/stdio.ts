import { finished } from "node:stream/promises";
import type { Config } from "../config/config.js";
import { loadConfig } from "../config/load.js";
import { checkOrigin, serveStream } from "../inbound/stdio.js";
import { Gateway } from "../gateway.js";
import type { Origin } from "../session/origin.js";
import { within } from "../async/time.js";
import { launchOrigin } from "./launch-origin.js";
import { followConfig, outliveStrayRejections, stopSignal } from "./running.js";
import type { Invocation } from "./usage.js";

const FLUSH_TIMEOUT_MS = 1000;

export function stdio(given: Invocation): Promise<number> {
  return serveOnStdio(loadConfig(given.text("config")), launchOrigin(given), loadConfig);
}

/** Serves until the agent's input ends or a signal comes. Without `load`, it follows no file. */
export async function serveOnStdio(
  config: Config,
  origin: Origin,
  load: ((file: string) => Config) | undefined,
  passthrough = false,
): Promise<never> {
  checkOrigin(origin, config);
  const gateway = new Gateway(config, { passthrough });
  outliveStrayRejections(gateway);
  if (load) followConfig(gateway, load);
  // Node makes stdout look open again once it has ended, so the end must be listened for beforehand.
  const outputSent = finished(process.stdout, { readable: false }).catch(() => {});
  await Promise.race([serveStream(gateway.services, origin, process.stdin, process.stdout), stopSignal()]);
  await gateway.close();
  await within(FLUSH_TIMEOUT_MS, outputSent);
  // An agent that has stopped reading must not keep this process alive.
  process.exit(0);
}
