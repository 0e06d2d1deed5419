// What every command that keeps a gateway running does: it follows the configuration, and ends on a signal.
import { existsSync, statSync } from "node:fs";
import type { Config } from "../config/config.js";
import { followedFile } from "../config/locate.js";
import { watchConfig } from "../config/watch.js";
import { messageOf } from "../errors.js";
import type { Gateway } from "../gateway.js";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** Logs an unhandled rejection instead of crashing, since one failed task must not end every session. */
export function outliveStrayRejections({ services: { log } }: Gateway): void {
  process.on("unhandledRejection", (error) => {
    log.error("Background work failed unexpectedly", {
      error: error instanceof Error ? error.stack : messageOf(error),
    });
  });
}

/** Applies each save of the file that validates. */
export function followConfig(gateway: Gateway, load: (file: string) => Config, afterReload?: () => void): void {
  const { log, config, closing } = gateway.services;
  const file = followedFile(config.file);
  const apply = (): void => {
    try {
      if (!existsSync(file)) throw new Error(`${file} has gone.`);
      reload(gateway, load(file));
      gateway.configError = undefined;
      afterReload?.();
    } catch (error) {
      gateway.configError = messageOf(error);
      log.error(`The configuration was not reloaded, and the old one still holds. ${messageOf(error)}`);
    }
  };
  closing.addEventListener("abort", watchConfig(file, apply));
  // It may have been saved after it was read, while the gateway was starting.
  if (existsSync(file) && statSync(file).ctimeMs > performance.timeOrigin) apply();
}

function reload(gateway: Gateway, next: Config): void {
  const { log, config: current } = gateway.services;
  const { stateDir, cluster, http } = current;
  const config = { ...next, stateDir, cluster, http: { ...next.http, host: http.host, port: http.port } };
  const textOf = (each: Config): string =>
    JSON.stringify({ ...each, profiles: [...each.profiles], warnings: undefined });
  if (textOf(config) !== textOf(next))
    log.warn("Changes to stateDir, cluster, http.host and http.port take effect at the next start");
  if (textOf(config) === textOf(current)) return;
  gateway.configure(config);
  log.info("The configuration was reloaded");
}

/** Resolves on the first signal to stop. A second one exits at once, and the watchdog then ends our child processes. */
export function stopSignal(): Promise<void> {
  return new Promise((resolve) => {
    let seen = false;
    for (const signal of SIGNALS) {
      process.on(signal, () => {
        if (seen) process.exit(1);
        seen = true;
        resolve();
      });
    }
  });
}
