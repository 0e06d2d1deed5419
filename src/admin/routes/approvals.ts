import { z } from "zod";
import { approvalsText, decide } from "../approvals.js";
import { jsonResponse, type Route, route, type Services } from "../route.js";
import { decision, time } from "../schemas.js";

const approval = z.object({
  id: z.string(),
  session: z.string(),
  tool: z.string(),
  arguments: z.looseObject({}).describe("Exactly as the server will get them."),
  workingDir: z.string().nullable(),
  rule: z.string().describe("The rule that holds the call."),
  createdAt: time,
});

export function approvalRoutes({ gateway }: Services): Route[] {
  return [
    route({
      method: "get",
      path: "/v1/approvals",
      describe: {
        operationId: "listApprovals",
        summary: "The calls that wait for a person, oldest first",
        answer: z.object({ approvals: z.array(approval) }),
      },
      handle: async () => jsonResponse(`{"approvals":${await approvalsText(gateway)}}`),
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
      async handle({ id, body: { approve } }) {
        await decide(gateway, id, approve);
        return { id, approve };
      },
    }),
  ];
}
