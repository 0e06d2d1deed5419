import { loadConfig } from "../config/load.js";
import { followedFile } from "../config/locate.js";
import { messageOf, UsageError } from "../errors.js";
import { tokenFile } from "../inbound/http/owner-token.js";
import { openGateway } from "../open-gateway.js";
import { announce } from "../store/run-records.js";
import { followConfig, outliveStrayRejections, stopSignal } from "./running.js";
import type { Invocation } from "./usage.js";

export async function serve(given: Invocation): Promise<number> {
  const config = loadConfig(given.text("config"));
  const port = portOf(given.text("port")) ?? config.http.port;
  const host = given.text("host") ?? config.http.host;
  if (host === "") throw new UsageError("--host is empty. Give an address such as 127.0.0.1.");
  const noAuth = given.has("no-auth");
  const stopped = stopSignal();

  const { gateway, service } = await openGateway(config, { noAuth });
  const { log, metrics } = gateway.services;
  let withdraw: (() => void) | undefined;
  try {
    const url = await service.listen(host, port);
    const announced = announce(config.stateDir, `serve-${process.pid}`, { configFile: followedFile(config.file), url });
    withdraw = await announced.catch((error: unknown) => {
      log.warn("Commands will need --url to find this gateway", { reason: messageOf(error) });
      return undefined;
    });
    process.stdout.write(`workgate listening on ${url}\n${howToConnect(url, noAuth, config.stateDir)}`);
    const { defaultDir, allowedPaths } = config.workspace;
    const fallback =
      defaultDir === undefined
        ? "A session that reports no directory has none"
        : `A session that reports no directory works in ${defaultDir}, from workspace.defaultDir`;
    log.info(`Serving. ${fallback}`, { servers: config.servers.map(({ name }) => name), allowedPaths });
    outliveStrayRejections(gateway);
    followConfig(gateway, loadConfig);
    await stopped;
    log.info("Shutting down", { callsInFlight: metrics.inFlight });
  } finally {
    await service.close();
    withdraw?.();
  }
  return 0;
}

function portOf(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new UsageError(`--port is '${text}'. Give a number from 0 to 65535; 0 picks a free port.`);
}

function howToConnect(url: string, noAuth: boolean, stateDir: string): string {
  const entry = {
    type: "http",
    url: `${url}?dir=/path/to/project`,
    headers: noAuth ? undefined : { Authorization: "Bearer TOKEN" },
  };
  const token = process.env.WORKGATE_TOKEN?.trim() ? "the value of WORKGATE_TOKEN" : `in ${tokenFile(stateDir)}`;
  return [
    "\nTo connect an agent, add this to its MCP servers:\n",
    `  "workgate": ${JSON.stringify(entry)}\n`,
    `${noAuth ? "The status page's token" : "TOKEN"} is ${token}. \`workgate open\` opens the status page, at ${new URL("/", url).href}\n`,
  ].join("\n");
}
