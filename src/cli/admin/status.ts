import type { ServerInfo } from "../../library/types.js";
import { print, printableLines, table } from "../output.js";
import type { Invocation } from "../usage.js";
import { newestGateway } from "./client.js";
import { waitingIn } from "./inbox.js";

export async function status(given: Invocation): Promise<number> {
  const gateway = newestGateway(given);
  const { servers } = await gateway.get<{ servers: ServerInfo[] }>("/v1/servers");
  const config = await gateway.get<{ error: string | null }>("/v1/config");
  if (given.has("json")) return print(`${JSON.stringify({ servers, config })}\n`);
  const waiting = (await waitingIn(gateway)).length;
  const rows = servers.map(({ name, state, scope, instances, tools, lastError }) => {
    return [name, state, scope, instances, tools, (lastError ?? "").split("\n")[0]];
  });
  const sections = [
    `Running: ${gateway.label}\n`,
    config.error &&
      printableLines([
        "The saved configuration was not applied, and the one before it still holds:",
        ...config.error.split("\n").map((line) => `  ${line}`),
      ]),
    table([["SERVER", "STATE", "SCOPE", "INSTANCES", "TOOLS", "LAST ERROR"], ...rows]),
    waiting > 0 && `Calls waiting for approval: ${waiting}. See \`workgate approvals\`.\n`,
  ];
  return print(sections.filter(Boolean).join("\n"));
}
