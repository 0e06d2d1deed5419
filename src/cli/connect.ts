// This runs at every start of an agent, so it loads nothing of the gateway itself.
import { realpathSync } from "node:fs";
import { DaemonClient, type Target } from "../daemon/client.js";
import { fingerprintConfig, locateConfig, stateDirectory, unusedConfigWarning } from "../config/locate.js";
import { VERSION } from "../version.js";
import { launchOrigin } from "./launch-origin.js";
import type { Invocation } from "./usage.js";

export async function connect(given: Invocation): Promise<never> {
  const url = given.text("url");
  await (url === undefined ? connectToDaemon(given) : (await import("./connect-url.js")).connectToUrl(url, given));
  await new Promise((resolve) => process.stdout.write("", resolve));
  process.exit(0);
}

async function connectToDaemon(given: Invocation): Promise<void> {
  const flag = given.text("config");
  let configFile = locateConfig(flag);
  const unused = unusedConfigWarning(flag, configFile);
  if (unused !== undefined) (await import("../telemetry/log.js")).createLog().warn(unused);
  // Connecting to the socket changes this process's directory, so a relative path is resolved first.
  if (process.env.WORKGATE_STATE_DIR) process.env.WORKGATE_STATE_DIR = stateDirectory(undefined, ".");
  const script = realpathSync(process.argv[1] as string);
  const findTarget = (): Target => {
    // A file that has gone is an error, and not a return to the default policy.
    configFile ??= locateConfig(flag);
    const { stateDir, fingerprint } = fingerprintConfig(configFile);
    return { stateDir, name: `${VERSION}-${fingerprint}`, configFile, script };
  };
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(0));
  await new DaemonClient(findTarget, launchOrigin(given), process.stdin, process.stdout).run();
}
