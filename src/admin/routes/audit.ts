import { z } from "zod";
import { FACT_LISTS } from "../../store/audit.js";
import { type Route, route, type RouteDeps } from "../route.js";
import { auditQuery, time } from "../schemas.js";

const entry = z.object({
  version: z.literal(1),
  callId: z.string().optional().describe("The same as in the call's events and approvals."),
  time,
  session: z.string().nullable(),
  sessionStart: z.number().optional().describe("Tells apart sessions that have had the same id."),
  agent: z.string().optional(),
  workingDir: z.string().nullable(),
  tool: z.string(),
  decision: z.enum(["allow", "deny"]),
  code: z.string().nullable().describe("`null` on success."),
  durationMs: z.number(),
  command: z.string().optional(),
  paths: z.array(z.string()).optional(),
  reason: z.string().optional().describe("Why the call was refused or held, and what the answer was."),
  approvedBy: z.string().optional(),
  outsideSandbox: z.literal(true).optional(),
  ...Object.fromEntries(FACT_LISTS.map((name) => [name, z.array(z.string()).optional()])),
});

export function auditRoutes({ services }: RouteDeps): Route[] {
  return [
    route({
      method: "get",
      path: "/v1/audit",
      query: auditQuery,
      describe: {
        operationId: "readAudit",
        summary: "The latest tool calls, oldest first",
        answer: z.object({ entries: z.array(entry) }),
      },
      handle: async ({ query: { count, ...filter } }) => ({ entries: await services.audit.read(count, filter) }),
    }),
  ];
}
