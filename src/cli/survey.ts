// Starts servers only to ask what they offer, for `check`, `pin` and `init`.
import type { Config } from "../config/config.js";
import type { Downstream } from "../downstream/downstream.js";
import type { Listing } from "../downstream/listing.js";
import { needsDirectory } from "../downstream/placement.js";
import { requestLocally } from "../frontend/local.js";
import { Gateway } from "../gateway/gateway.js";
import { seatCall } from "../gateway/seating.js";
import { resultOf } from "../protocol/message.js";
import { launchDirectory } from "./launch-origin.js";

export interface Finding {
  readonly server: Downstream;
  /** As the server gave it, pins aside. With neither this nor a problem, it needs a host's variables and was not started. */
  readonly listing?: Listing | undefined;
  readonly problem?: string;
  /** It would start only in this directory. */
  readonly onlyIn?: string | undefined;
  readonly startMs?: number;
}

/** Runs `work` on a gateway that logs nothing, since the findings say it all, and closes it afterwards. */
export async function withQuietGateway<T>(config: Config, work: (gateway: Gateway) => Promise<T>): Promise<T> {
  const gateway = new Gateway(config, { logLevel: "silent" });
  try {
    await gateway.catalogue.loading;
    return await work(gateway);
  } finally {
    await gateway.close();
  }
}

/** It fills the list cache on the way. With `borrowsVars`, a server's session variables are taken from the environment. */
export async function survey(gateway: Gateway, server: Downstream, borrowsVars = false): Promise<Finding> {
  const { config, pool } = server;
  if (config.unavailable !== undefined) return { server, problem: config.unavailable };
  if (pool.variables.length > 0) {
    if (!borrowsVars) return { server };
    const vars = Object.fromEntries(
      pool.variables.flatMap((name) => (process.env[name] ? [[name, process.env[name]]] : [])),
    );
    const remedy = `It could not be listed. Run this in a project's folder, with a session's ${pool.variables.join(" and ")} in the environment.`;
    return (
      (server.isVisibleWith(vars) && (await surveyHere(gateway, server, vars))) || {
        server,
        problem: pool.lastError ?? remedy,
      }
    );
  }
  const began = performance.now();
  await server.fill()?.done;
  if (server.confirmedAt > 0) return { server, listing: server.common, startMs: performance.now() - began };
  const problem = pool.lastError ?? "It could not be started.";
  return (
    (needsDirectory(config) && !problem.includes("startTimeoutSeconds") && (await surveyHere(gateway, server))) || {
      server,
      problem,
    }
  );
}

/** For a server such as `node ./server.js`, which starts only in a project. */
async function surveyHere(
  gateway: Gateway,
  server: Downstream,
  vars?: Record<string, string>,
): Promise<Finding | undefined> {
  let finding: Finding | undefined;
  await requestLocally(gateway, { launch: { cwd: launchDirectory(), env: process.env } }, "", "{}", {
    async handler(_gateway, call) {
      const seat = Object.assign(await seatCall(gateway, call), { vars });
      const began = performance.now();
      const listing = server.canRunAt(seat) ? await server.listOwn(seat) : undefined;
      finding = listing && { server, listing, onlyIn: seat.workingDir, startMs: performance.now() - began };
      return resultOf({});
    },
  });
  return finding;
}
