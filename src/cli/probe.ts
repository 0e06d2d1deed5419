// Starts servers only to ask what they offer, for `check`, `pin` and `init`.
import PQueue from "p-queue";
import { within } from "../async/time.js";
import type { Config } from "../config/config.js";
import { Gateway } from "../gateway.js";
import type { DefinitionFault } from "../outbound/definitions/faults.js";
import type { Downstream } from "../outbound/downstream.js";
import type { Listing } from "../outbound/listing.js";
import { needsDirectory } from "../outbound/scope.js";
import { resolveOrigin } from "../pipeline/resolve.js";
import { printable } from "../telemetry/printable.js";
import { launchDirectory } from "./launch-origin.js";

const MAX_CONCURRENT_PROBES = 4;
const RESOURCES_TIMEOUT_MS = 5000;

export interface ProbeResult {
  readonly server: Downstream;
  /** Its lists, before pins are applied. If there is no problem either, it needs a host's variables and was not started. */
  readonly listing?: Listing | undefined;
  readonly problem?: string;
  /** Set if it did not start in an empty directory, and did in this one. */
  readonly onlyIn?: string | undefined;
  readonly startMs?: number;
  readonly resourceFaults?: readonly DefinitionFault[] | undefined;
}

/** Runs `work` on a gateway that logs nothing, since the results say it all, and closes it afterwards. */
export async function withQuietGateway<T>(config: Config, work: (gateway: Gateway) => Promise<T>): Promise<T> {
  const gateway = new Gateway(config, { logLevel: "silent" });
  try {
    await gateway.services.catalogue.loading;
    return await work(gateway);
  } finally {
    await gateway.close();
  }
}

/** Probes every server, and shows the progress on a terminal. */
export async function probeAll(gateway: Gateway): Promise<ProbeResult[]> {
  const { servers } = gateway.services.catalogue;
  const waiting = new Set(servers.map(({ config }) => config.name));
  const showProgress = (): void => {
    const progress = `${servers.length - waiting.size}/${servers.length} servers. Starting ${[...waiting].join(", ")}…`;
    const line = waiting.size === 0 ? "" : printable(progress);
    if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${line.slice(0, (process.stderr.columns || 80) - 1)}`);
  };
  showProgress();
  return new PQueue({ concurrency: MAX_CONCURRENT_PROBES }).addAll(
    servers.map((server) => async () => {
      const result = await probeServer(gateway, server);
      waiting.delete(server.config.name);
      showProgress();
      return result;
    }),
  );
}

/** Lists a server's tools, and so fills the list cache. With `usesOwnEnvironment`, a server's session variables are taken from the environment. */
export async function probeServer(
  gateway: Gateway,
  server: Downstream,
  usesOwnEnvironment = false,
): Promise<ProbeResult> {
  const { config, pool } = server;
  if (config.unavailable !== undefined) return { server, problem: config.unavailable };
  if (pool.variables.length > 0) {
    if (!usesOwnEnvironment) return { server };
    const vars = Object.fromEntries(
      pool.variables.flatMap((name) => (process.env[name] ? [[name, process.env[name]]] : [])),
    );
    const remedy = `It could not be listed. Run this in a project's folder, with a session's ${pool.variables.join(" and ")} in the environment.`;
    const result = server.isVisibleWith(vars) && (await probeInLaunchDirectory(gateway, server, vars));
    return result || { server, problem: pool.lastError ?? remedy };
  }
  const began = performance.now();
  let found: ProbeResult | undefined;
  server.onListedInScratch = async (instance) => {
    const startMs = performance.now() - began;
    const resources = await within(RESOURCES_TIMEOUT_MS, instance.resources.get(true)).catch(() => undefined);
    found = { server, listing: server.common, startMs, resourceFaults: resources?.faults };
  };
  await server.fill()?.done;
  if (found) return found;
  const problem = pool.lastError ?? "It could not be started.";
  const mayNeedProject = needsDirectory(config) && !problem.includes("startTimeoutSeconds");
  return (mayNeedProject && (await probeInLaunchDirectory(gateway, server))) || { server, problem };
}

/** For a server such as `node ./server.js`, which starts only in a project. */
async function probeInLaunchDirectory(
  gateway: Gateway,
  server: Downstream,
  vars?: Record<string, string>,
): Promise<ProbeResult | undefined> {
  const origin = { launch: { cwd: launchDirectory(), env: process.env } };
  try {
    const context = { ...(await resolveOrigin(gateway.services, { origin, connection: undefined }, [])), vars };
    if (!server.canRunAt(context)) return undefined;
    const began = performance.now();
    const listing = await server.listOwn(context);
    return { server, listing, onlyIn: context.workingDir, startMs: performance.now() - began };
  } catch {
    // The caller reports why it did not start in an empty directory.
    return undefined;
  }
}
