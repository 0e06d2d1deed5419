import { z } from "zod";
import { loadModule } from "../../../platform/headroom.js";
import type { ToolCall, Toolset } from "../../server.js";
import { defineTool } from "../../tool.js";

const httpRequest = defineTool({
  name: "http_request",
  description:
    "Send an HTTP request to a host that policy allows, following redirects. Gives status, headers and the start " +
    "of a text body; ask for more with a Range header. An error status is an answer, not a failure.",
  effect: "destroys",
  input: {
    url: z.string(),
    method: z.string().optional().describe("GET by default, or POST with a body"),
    headers: z.record(z.string(), z.string()).optional(),
    body: z.string().optional(),
  },
  run: async (request, call: ToolCall) => (await loadModule(() => import("./send.js"))).send(request, call),
});

export function createToolset(): Toolset {
  return { tools: [httpRequest] };
}
