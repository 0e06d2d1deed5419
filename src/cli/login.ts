import path from "node:path";
import type { Config, RemoteLaunch } from "../config/config.js";
import { loadConfig } from "../config/load.js";
import { authorize } from "../outbound/remote/oauth/authorize.js";
import { LOGINS, loginKey, usesOAuth } from "../outbound/remote/oauth/logins.js";
import { messageOf, UsageError } from "../errors.js";
import { openInBrowser } from "../platform/browser.js";
import { FileStore } from "../store/file-store.js";
import { prepareStateDirectory } from "../store/files.js";
import { createLog } from "../telemetry/log.js";
import { printable } from "../telemetry/printable.js";
import { redactValues } from "../telemetry/redact.js";
import { print } from "./output.js";
import type { Invocation } from "./usage.js";

const MAX_REASON_CHARACTERS = 600;

/** Logs the owner in to a remote server. Running gateways find the tokens in the state directory. */
export async function login(given: Invocation): Promise<number> {
  const [server = ""] = given.operands;
  const config = loadConfig(given.text("config"));
  const launch = launchOf(config, server);
  prepareStateDirectory(config.stateDir);
  const store = new FileStore(config.stateDir, createLog());
  const key = loginKey(server, launch);
  try {
    const done = await authorize({
      server,
      launch,
      earlier: await store.get(LOGINS, key),
      file: path.join(config.stateDir, LOGINS.collection, `${key}.json`),
      visit: (url) => {
        print(`To log in to '${server}', open this page, if it does not open by itself:\n\n${url.href}\n\n`);
        openInBrowser(url);
      },
    });
    await store.update(LOGINS, key, () => done);
  } catch (error) {
    const reason = redactValues(messageOf(error), config.secrets);
    process.stderr.write(`Could not log in to '${server}': ${printable(reason.slice(0, MAX_REASON_CHARACTERS))}\n`);
    return 1;
  }
  return print(`Logged in to '${server}'. A running gateway needs no restart.\n`);
}

function launchOf({ servers }: Config, name: string): RemoteLaunch {
  const server = servers.find((each) => each.name === name);
  if (server?.launch.kind !== "http" && server?.launch.kind !== "sse") {
    const remote = servers.filter(({ launch }) => "url" in launch).map((each) => each.name);
    const choice = remote.length > 0 ? `These have one: ${remote.join(", ")}.` : "Add one, or check --config.";
    throw new UsageError(`The configuration has no server '${name}' with a url. ${choice}`);
  }
  if (server.unavailable !== undefined) throw new UsageError(`Server '${name}' is unavailable: ${server.unavailable}`);
  if (usesOAuth(server.launch)) return server.launch;
  const setting = server.launch.oauth === false ? '"oauth": false' : "an Authorization header";
  throw new UsageError(`Server '${name}' has ${setting}, so a login would not be used. Remove that to log in.`);
}
