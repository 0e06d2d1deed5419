// A host with several customers. Each has a token of its own, a workspace, and agents that can reach nothing of another's.
// It works in a scratch folder, which it removes at the end. After `npm run build`, Node 22.18 or later runs it as it is.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { McpServer } from "@modelcontextprotocol/server";
import { createGateway, type Session } from "workgate";
import { z } from "zod";

const CARD_NUMBER = /\b\d{4}(?: \d{4}){3}\b/g;
const invoices = new Map([
  ["acme", "Invoice 17, paid with card 4000 1111 2222 3333"],
  ["globex", "Invoice 42, paid with card 4000 4444 5555 6666"],
]);

/** The host's own tools. They trust `_meta`, since the gateway writes the customer there whatever the agent sends. */
function billing(): McpServer {
  const server = new McpServer({ name: "billing", version: "1.0.0" });
  const say = (text: string) => ({ content: [{ type: "text" as const, text }] });
  server.registerTool("last_invoice", { annotations: { readOnlyHint: true } }, ({ mcpReq }) =>
    say(invoices.get(String(mcpReq._meta?.["example.com/customer"])) ?? "There is no invoice."),
  );
  server.registerTool("refund", { inputSchema: z.object({ account: z.string(), euros: z.number() }) }, (input) =>
    say(`Refunded ${input.euros} euros to ${input.account}`),
  );
  return server;
}

const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "workgate-customers-"));
const gateway = await createGateway({
  mcpServers: { developer: { builtin: "developer" }, billing: { server: billing } },
  workspace: { allowedPaths: [path.join(scratch, "customers")] },
  policy: {
    tools: { ask: ["billing__refund"] },
    arguments: [{ tools: ["billing__refund"], argument: "account", allow: ["${session:ACCOUNT}"] }],
    limits: { callsPerMinute: 600 },
  },
  stateDir: path.join(scratch, "state"),
});

// No model is ever shown a card number, whichever tool it comes from.
gateway.use(async (_call, next) => {
  const result = await next();
  return JSON.parse(JSON.stringify(result).replace(CARD_NUMBER, "[card]")) as typeof result;
});

// A real host would ask a person here.
gateway.on("approval", async ({ state, id, arguments: { euros } }) => {
  if (state === "waiting") await gateway.approvals.decide(id, typeof euros === "number" && euros <= 100);
});

try {
  const { url } = await gateway.listen({ port: 0 });
  const [acme, globex] = await Promise.all([signUp("acme"), signUp("globex")]);
  await actAs("acme", url, acme, [
    ["billing__last_invoice", {}],
    ["billing__refund", { account: "acme", euros: 20 }],
    ["billing__refund", { account: "acme", euros: 5000 }],
    ["billing__refund", { account: "globex", euros: 20 }],
    ["developer__read_file", { path: path.join(globex.root, "notes", "plan.md") }],
  ]);

  // A sub-agent works in one folder, inherits the customer, and can only read.
  const reviewer = await gateway.sessions.create({
    parent: globex.id,
    workingDir: path.join(globex.root, "notes"),
    policy: { readOnly: true },
  });
  await actAs("globex's reviewer", url, reviewer, [
    ["billing__last_invoice", {}],
    ["billing__refund", { account: "globex", euros: 20 }],
  ]);

  // The gateway is the only database of sessions. Closing an account ends its sub-agents too.
  const { sessions } = await gateway.sessions.list({ label: "customer=globex" });
  for (const { id } of sessions) await gateway.sessions.delete(id);
  console.log(`Sessions left: ${(await gateway.sessions.list()).sessions.map(({ id }) => id).join(", ")}`);
} finally {
  await gateway.close();
  fs.rmSync(scratch, { recursive: true, force: true });
}

function signUp(customer: string): Promise<Session> {
  const workingDir = path.join(scratch, "customers", customer);
  fs.mkdirSync(path.join(workingDir, "notes"), { recursive: true });
  fs.writeFileSync(path.join(workingDir, "notes", "plan.md"), `The plans of ${customer}\n`);
  return gateway.sessions.create({
    id: customer,
    workingDir,
    labels: { customer },
    meta: { "example.com/customer": customer },
    vars: { ACCOUNT: customer },
  });
}

/** Stands in for a real agent, which also gets only a URL and the session's token. */
async function actAs(
  who: string,
  url: string,
  { token }: Session,
  calls: [string, Record<string, unknown>][],
): Promise<void> {
  const client = new Client({ name: "example-agent", version: "1.0.0" });
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  const { tools } = await client.listTools();
  for (const [name, input] of calls) {
    if (!tools.some((tool) => tool.name === name)) {
      console.log(`${who}: ${name} is not offered`);
      continue;
    }
    const { content, isError, _meta } = await client.callTool({ name, arguments: input });
    const [first] = content;
    console.log(
      `${who}: ${isError || first?.type !== "text" ? JSON.stringify(_meta?.["workgate/error"]) : first.text}`,
    );
  }
  await client.close();
}
