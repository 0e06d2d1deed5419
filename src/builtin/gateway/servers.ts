import { z } from "zod";
import { Failure } from "../../errors.js";
import type { Downstream } from "../../outbound/downstream.js";
import type { Instance } from "../../outbound/instance.js";
import type { BuiltinHost } from "../host.js";
import type { ToolCall } from "../server.js";
import { defineTool, type Tool } from "../tool.js";

export function serverTools(host: BuiltinHost): Tool<ToolCall>[] {
  const input = { name: z.string().describe("A name from list_servers") };
  return [
    defineTool({
      name: "list_servers",
      description: "List the servers behind the gateway, and whether each is running for this session.",
      effect: "reads",
      input: {},
      async run(_input, call: ToolCall) {
        const servers = (await visibleServers(host, call)).map((server) => {
          const { name, scope } = server.config;
          const instance = instanceOf(server, call);
          return {
            name,
            scope,
            state: instance?.state ?? "stopped",
            tools: server.listingFor(call.context)?.tools.length ?? 0,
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
      async run({ name }, call: ToolCall) {
        const server = await serverNamed(name, host, call);
        const fault = server.faultOfDirectory(call.context);
        if (fault) throw fault;
        await stop(server, call);
        await server.listOwn(call.context);
        return { text: `Server '${name}' has been restarted.`, data: { name } };
      },
    }),
    defineTool({
      name: "stop_server",
      description:
        "Stop this session's instance of a server, unless another session is using it. Its next call starts it again.",
      effect: "destroys",
      input,
      async run({ name }, call: ToolCall) {
        const stopped = await stop(await serverNamed(name, host, call), call);
        return {
          text: `Server '${name}' ${stopped ? "has been stopped" : "was not running"}.`,
          data: { name, stopped },
        };
      },
    }),
  ];
}

async function visibleServers(host: BuiltinHost, { context }: ToolCall): Promise<Downstream[]> {
  const table = await host.catalogue.fullTableFor(context);
  return host.catalogue
    .serversFor(context)
    .filter((server) => server.isVisibleWith(context.vars) && table.allowsServer(context.policy, server));
}

async function serverNamed(name: string, host: BuiltinHost, call: ToolCall): Promise<Downstream> {
  const server = (await visibleServers(host, call)).find(({ config }) => config.name === name);
  if (!server) throw new Failure("not_found", `There is no server '${name}'. Use a name from list_servers.`);
  return server;
}

function instanceOf(server: Downstream, { context }: ToolCall): Instance | undefined {
  return server.canRunAt(context) ? server.pool.find(context) : undefined;
}

async function stop(server: Downstream, call: ToolCall): Promise<boolean> {
  const instance = instanceOf(server, call);
  if (!instance) return false;
  const wasRunning = instance.state === "running";
  if ((wasRunning || instance.work > 0) && [...instance.users].some((user) => user !== call.context.sessionKey)) {
    throw new Failure(
      "busy",
      `Another session is using this instance of '${server.config.name}', so it was left running.`,
    );
  }
  await server.pool.retire(instance);
  return wasRunning;
}
