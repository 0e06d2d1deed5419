import type { Socket } from "node:net";
import { Agent, type Dispatcher } from "undici";
import { Failure } from "../errors.js";
import { formatTarget, type NetworkRules, parseTarget } from "../policy/network.js";
import type { AuditFacts } from "../telemetry/audit-entry.js";
import { dial, startTls } from "./dial.js";
import { findRoute, HostRefused, thisMachine } from "./route.js";
import { sessionNetworks } from "./sessions.js";

/** For requests that the gateway makes for a session: they reach what its commands could, and `localhost` is its own. */
export function sessionDispatcher(
  rules: NetworkRules,
  tempDir: string,
  report: (facts: AuditFacts) => void,
  signal: AbortSignal,
): Dispatcher {
  const machinePortOf = async (port: number): Promise<number | undefined> =>
    sessionNetworks.get(tempDir)?.published.machinePortOf(port);
  const open = async (host: string, scheme: "http" | "https"): Promise<Socket> => {
    const target = parseTarget(host, scheme === "https" ? 443 : 80);
    if (!target) throw new Failure("invalid_arguments", `'${host}' is not a valid host.`);
    const route = await findRoute({ rules, machinePortOf }, target, scheme, thisMachine).catch((error: unknown) => {
      if (!(error instanceof HostRefused)) throw error;
      report({ refusedHosts: [formatTarget(target)] });
      throw new Failure("host_not_allowed", error.message, { host });
    });
    const socket = await dial(route, signal);
    report({ hosts: [formatTarget(target)] });
    return scheme === "https" ? startTls(socket, target.host) : socket;
  };
  return new Agent({
    connect: ({ host = "", protocol }, done) =>
      void open(host, protocol === "https:" ? "https" : "http").then(
        (socket) => done(null, socket),
        (error: Error) => done(error, null),
      ),
  });
}
