import { z } from "zod";
import type { Downstream } from "../../downstream/downstream.js";
import type { Gateway } from "../../gateway/gateway.js";
import { type Route, route, type Services } from "../route.js";

const serverInfo = z.object({
  name: z.string(),
  scope: z.enum(["shared", "directory", "session"]),
  state: z.enum(["running", "starting", "stopped", "failed", "unavailable"]),
  instances: z.int().describe("How many are running."),
  workingDirs: z.array(z.string()).describe("Where those run. A shared instance has no directory."),
  tools: z.int().nullable().describe("How many it offers, before policy. `null` until it has been listed."),
  lastError: z.string().nullable(),
});
type ServerInfo = z.output<typeof serverInfo>;

export function serverRoutes({ gateway }: Services): Route[] {
  return [
    route({
      method: "get",
      path: "/v1/servers",
      describe: {
        operationId: "listServers",
        summary: "The configured servers. None is started",
        answer: z.object({ servers: z.array(serverInfo) }),
      },
      handle: async () => ({ servers: await serversOf(gateway) }),
    }),
  ];
}

export async function serversOf({ catalogue }: Gateway): Promise<ServerInfo[]> {
  await catalogue.loading;
  return catalogue.servers.map(infoOf);
}

function infoOf({ config: { name, scope, unavailable }, pool, toolCount }: Downstream): ServerInfo {
  const states = [...pool.instances.values()].map(({ state }) => state);
  const running = [...pool.instances.values()].filter(({ state }) => state === "running");
  const atRest = pool.lastError === undefined ? "stopped" : "failed";
  const active = (["running", "starting"] as const).find((state) => states.includes(state));
  return {
    name,
    scope,
    state: unavailable === undefined ? (active ?? atRest) : "unavailable",
    instances: running.length,
    workingDirs: running.flatMap(({ placement }) => placement?.workingDir ?? []),
    tools: toolCount ?? null,
    lastError: unavailable ?? pool.lastError ?? null,
  };
}
