// This runs at every start of an agent, so it loads nothing of the gateway itself.
import { realpathSync } from "node:fs";
import { BackgroundClient } from "../background/client.js";
import { fingerprintConfig, locateConfig } from "../config/locate.js";
import { VERSION } from "../version.js";
import { launchOrigin } from "./launch-origin.js";
import type { Invocation } from "./usage.js";

export async function connect(given: Invocation): Promise<never> {
  const configFile = locateConfig(given.text("config"));
  const { stateDir, fingerprint } = fingerprintConfig(configFile);
  const target = {
    stateDir,
    name: `${VERSION}-${fingerprint}`,
    configFile,
    script: realpathSync(process.argv[1] as string),
  };
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(0));
  await new BackgroundClient(target, launchOrigin(given), process.stdin, process.stdout).run();
  await new Promise((resolve) => process.stdout.write("", resolve));
  process.exit(0);
}
