import path from "node:path";
import { z } from "zod";
import type { ServerConfig } from "../../config/config.js";
import { textOf } from "../../config/expand.js";
import { Failure, StatusFailure } from "../../errors.js";
import type { Downstream } from "../../outbound/downstream.js";
import type { Services } from "../../pipeline/services.js";
import { whichCommand } from "../../platform/which.js";
import { type Route, route, type RouteDeps } from "../route.js";

const serverInfo = z.object({
  name: z.string(),
  builtin: z.boolean().describe("It runs in the gateway, and cannot be tried or restarted."),
  scope: z.enum(["shared", "directory", "session"]),
  state: z.enum(["running", "starting", "stopped", "failed", "unavailable"]),
  instances: z.int().describe("How many are running."),
  workingDirs: z.array(z.string()).describe("Where those run. A shared instance has no directory."),
  tools: z.int().nullable().describe("How many it offers, before policy. `null` until it has been listed."),
  lastError: z.string().nullable(),
});
type ServerInfo = z.output<typeof serverInfo>;

export function serverRoutes({ services }: RouteDeps): Route[] {
  const action = (name: string, summary: string, act: (server: Downstream) => Promise<void>): Route =>
    route({
      method: "post",
      path: `/v1/servers/:id/${name}`,
      describe: { operationId: `${name}Server`, summary, answer: serverInfo, failures: [404, 409] },
      async handle({ id }) {
        await services.catalogue.loading;
        const server = services.catalogue.servers.find(({ config }) => config.name === id);
        if (!server) throw new Failure("not_found", `There is no server '${id}'.`);
        if (server.driver.enforcesPolicy)
          throw new StatusFailure(
            409,
            "invalid_arguments",
            `Server '${id}' is part of the gateway, so it is always ready.`,
          );
        if (server.config.unavailable === undefined) await act(server);
        return infoOf(server);
      },
    });
  return [
    route({
      method: "get",
      path: "/v1/servers",
      describe: {
        operationId: "listServers",
        summary: "The configured servers. None is started",
        answer: z.object({ servers: z.array(serverInfo) }),
      },
      handle: async () => ({ servers: await serversOf(services) }),
    }),
    action("try", "Start a server once to see whether it works. No running instance is stopped", (server) =>
      server.tryNow(),
    ),
    action("restart", "Stop every instance of a server, and then try it", (server) => server.restart()),
  ];
}

export async function serversOf({ catalogue }: Services): Promise<ServerInfo[]> {
  await catalogue.loading;
  return catalogue.servers.map(infoOf);
}

function infoOf({ config, driver, pool, common }: Downstream): ServerInfo {
  const states = [...pool.instances.values()].map(({ state }) => state);
  const running = [...pool.instances.values()].filter(({ state }) => state === "running");
  const atRest = pool.lastError === undefined ? "stopped" : "failed";
  const active = (["running", "starting"] as const).find((state) => states.includes(state));
  const unavailable = config.unavailable ?? (active || pool.lastError ? undefined : missingProgram(config));
  return {
    name: config.name,
    builtin: driver.enforcesPolicy,
    scope: config.scope,
    state: unavailable === undefined ? (active ?? atRest) : "unavailable",
    instances: running.length,
    workingDirs: running.flatMap(({ context }) => context?.workingDir ?? []),
    tools: common?.tools.length ?? null,
    lastError: unavailable ?? pool.lastError ?? null,
  };
}

/** A server that has never been started, or whose list is cached, would otherwise look healthy without its program. */
function missingProgram({ launch }: ServerConfig): string | undefined {
  if (launch.kind !== "stdio" || launch.command.some((part) => typeof part !== "string")) return undefined;
  const command = textOf(launch.command);
  const isRelative = !path.isAbsolute(command) && path.basename(command) !== command;
  if (isRelative || "PATH" in launch.env || whichCommand(command, process.env.PATH)) return undefined;
  return `'${command}' was not found. Install it, or give its absolute path.`;
}
