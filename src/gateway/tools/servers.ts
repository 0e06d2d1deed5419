import { z } from "zod";
import type { Downstream } from "../../downstream/downstream.js";
import type { Instance } from "../../downstream/instance.js";
import { Failure } from "../../errors.js";
import { defineTool } from "../../servers/tool.js";
import { checkSeat } from "../delivery.js";
import type { OwnContext, OwnTool } from "./context.js";

export function serverTools(): OwnTool[] {
  const input = { name: z.string().describe("A name from list_servers") };
  return [
    defineTool({
      name: "list_servers",
      description: "List the servers behind the gateway, and whether each is running for this session.",
      effect: "reads",
      input: {},
      async run(_input, context: OwnContext) {
        const servers = (await visibleServers(context)).map((server) => {
          const { name, scope } = server.config;
          const instance = instanceOf(server, context);
          return {
            name,
            scope,
            state: instance?.state ?? "stopped",
            tools: server.listingFor(context.seat)?.tools.length ?? 0,
          };
        });
        const lines = servers.map(
          ({ name, scope, state, tools }) => `${name}: ${state}, ${tools} tools, scope ${scope}`,
        );
        return { text: lines.join("\n") || "There are no servers.", data: { servers } };
      },
    }),
    defineTool({
      name: "restart_server",
      description: "Restart this session's instance of a server, unless another session is using it.",
      effect: "destroys",
      input,
      async run({ name }, context: OwnContext) {
        const server = await serverNamed(name, context);
        checkSeat(context.seat, server);
        await stop(server, context);
        await context.call.cancellation.race(server.listOwn(context.seat));
        return { text: `Server '${name}' has been restarted.`, data: { name } };
      },
    }),
    defineTool({
      name: "stop_server",
      description:
        "Stop this session's instance of a server, unless another session is using it. Its next call starts it again.",
      effect: "destroys",
      input,
      async run({ name }, context: OwnContext) {
        const stopped = await stop(await serverNamed(name, context), context);
        return {
          text: `Server '${name}' ${stopped ? "has been stopped" : "was not running"}.`,
          data: { name, stopped },
        };
      },
    }),
  ];
}

async function visibleServers({ gateway, seat }: OwnContext): Promise<Downstream[]> {
  const view = await gateway.catalogue.fullViewFor(seat);
  return view.servers.filter((server) => server.isVisibleWith(seat.vars) && view.allowsServer(seat.policy, server));
}

async function serverNamed(name: string, context: OwnContext): Promise<Downstream> {
  const server = (await visibleServers(context)).find(({ config }) => config.name === name);
  if (!server) throw new Failure("not_found", `There is no server '${name}'. Use a name from list_servers.`);
  return server;
}

function instanceOf(server: Downstream, { seat }: OwnContext): Instance | undefined {
  return server.canRunAt(seat) ? server.pool.find(seat) : undefined;
}

async function stop(server: Downstream, context: OwnContext): Promise<boolean> {
  const instance = instanceOf(server, context);
  if (!instance) return false;
  const wasRunning = instance.state === "running";
  if ((wasRunning || instance.work > 0) && [...instance.users].some((user) => user !== context.seat.sessionKey)) {
    throw new Failure(
      "busy",
      `Another session is using this instance of '${server.config.name}', so it was left running.`,
    );
  }
  await server.pool.retire(instance);
  return wasRunning;
}
