import { z } from "zod";
import { approvalsText, decide } from "../approvals.js";
import { jsonResponse, type Route, route, type RouteDeps } from "../route.js";
import { bySession, decision, time } from "../schemas.js";

const approval = z.object({
  id: z.string(),
  callId: z.string(),
  toolCallId: z.string().nullable().describe("The agent's own id for the call."),
  session: z.string(),
  agent: z.string().nullable(),
  tool: z.string(),
  arguments: z.looseObject({}).describe("Exactly as the server will get them."),
  workingDir: z.string().nullable(),
  rule: z.string().describe("The rule that holds the call."),
  canRemember: z.boolean(),
  agentGone: z
    .boolean()
    .describe("The agent has dropped its request without cancelling it, so nobody gets the result."),
  createdAt: time,
  expiresAt: time.describe("Without an answer by then, the call is refused."),
});

export function approvalRoutes({ services }: RouteDeps): Route[] {
  return [
    route({
      method: "get",
      path: "/v1/approvals",
      query: bySession,
      describe: {
        operationId: "listApprovals",
        summary: "The calls that wait for a person, oldest first",
        answer: z.object({ approvals: z.array(approval) }),
      },
      handle: async ({ query }) => jsonResponse(`{"approvals":${await approvalsText(services, query.session)}}`),
    }),
    route({
      method: "post",
      path: "/v1/approvals/:id",
      body: decision,
      describe: {
        operationId: "decideApproval",
        summary: "Approve or refuse one call",
        answer: z.object({ id: z.string(), approve: z.boolean() }),
        failures: [404],
      },
      async handle({ id, body }) {
        await decide(services, id, body);
        return { id, approve: body.approve };
      },
    }),
  ];
}
