import { z } from "zod";
import type { CallContext, Toolset, ToolsetOptions } from "../../server.js";
import { defineTool } from "../../tool.js";

const httpRequest = defineTool({
  name: "http_request",
  description:
    "Send an HTTP request to a host that policy allows, following redirects. Gives status, headers and up to 100 KB " +
    "of a text body; ask for more with a Range header. An error status is an answer, not a failure.",
  effect: "destroys",
  input: {
    url: z.string(),
    method: z.string().optional().describe("GET by default, or POST with a body"),
    headers: z.record(z.string(), z.string()).optional(),
    body: z.string().optional(),
  },
  async run(request, { grant, signal }: CallContext) {
    const { send } = await import("./send.js");
    return send(request, grant.confinement.policy, signal);
  },
});

export function createToolset(_options: ToolsetOptions): Toolset {
  return { tools: [httpRequest] };
}
