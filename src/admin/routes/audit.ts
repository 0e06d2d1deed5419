import { z } from "zod";
import { countUpTo } from "../input.js";
import { type Route, route, type Services } from "../route.js";
import { time } from "../schemas.js";

const USUAL_COUNT = 100;

const entry = z.object({
  version: z.literal(1),
  time,
  session: z.string().nullable(),
  sessionStart: z.number().optional().describe("Tells apart sessions that have had the same id."),
  workingDir: z.string().nullable(),
  tool: z.string(),
  decision: z.enum(["allow", "deny"]),
  code: z.string().nullable().describe("`null` on success."),
  durationMs: z.number(),
  command: z.string().optional(),
  paths: z.array(z.string()).optional(),
});

export function auditRoutes({ gateway }: Services): Route[] {
  return [
    route({
      method: "get",
      path: "/v1/audit",
      query: z.strictObject({
        count: countUpTo(10_000).describe(`The most entries to give. The default is ${USUAL_COUNT}.`).optional(),
        session: z.string().describe("Only this session's.").optional(),
      }),
      describe: {
        operationId: "readAudit",
        summary: "The latest tool calls, oldest first",
        answer: z.object({ entries: z.array(entry) }),
      },
      handle: async ({ query: { count = USUAL_COUNT, session } }) => ({
        entries: await gateway.audit.read(count, session === undefined ? undefined : { session }),
      }),
    }),
  ];
}
