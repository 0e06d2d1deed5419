// The client that the suite starts. It plays the agent and the user, and leaves all talk with the suite to the gateway.
import { withWorkgate } from "./workgate.mjs";

const MOST_LOGINS = 3;
const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const oauth = {
  clientId: context.client_id,
  clientSecret: context.client_secret,
  clientMetadataUrl: "https://conformance-test.local/client-metadata.json",
};

await withWorkgate({ url: process.argv.at(-1), oauth }, async (workgate) => {
  const request = await connect(workgate("stdio"));
  if (!scenario.startsWith("auth/")) return useEverything(request);
  for (let logins = 0; ; logins++) {
    const result = await request("tools/call", { name: "test-tool", arguments: {} });
    if (!result.isError) return;
    const [{ text }] = result.content;
    if (!text.includes("workgate login") || logins === MOST_LOGINS) throw new Error(text);
    await logIn(workgate("login", "only"));
  }
});

/** The suite's authorization servers ask nothing, so following the redirects is all that a user would do. */
async function logIn({ lines, exited }) {
  for await (const line of lines) if (line.startsWith("http")) await (await fetch(line)).text();
  if ((await exited) !== 0) throw new Error("The login failed.");
}

async function useEverything(request) {
  const { tools } = await request("tools/list");
  const calls = context.toolCalls ?? tools.map(({ name, inputSchema }) => ({ name, arguments: filledIn(inputSchema) }));
  // One scenario's server lists a tool, and cannot run it.
  for (const call of scenario === "json-schema-ref-no-deref" ? [] : calls) {
    const result = await request("tools/call", call);
    if (result.isError) throw new Error(result.content[0].text);
  }
  for (const { name } of (await request("prompts/list")).prompts) await request("prompts/get", { name });
  for (const { uri } of (await request("resources/list")).resources) await request("resources/read", { uri });
}

/** Each property's default, or else some value of its type. */
function filledIn({ properties = {} }) {
  const someValue = { string: "text", number: 2, integer: 2, boolean: true };
  return Object.fromEntries(
    Object.entries(properties).map(([key, each]) => [key, each.default ?? someValue[each.type]]),
  );
}

/** A legacy agent, so that it is the gateway that answers a modern server's `input_required`. */
async function connect({ stdin, lines }) {
  const waiting = new Map();
  const send = (message) => stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  lines.on("line", (line) => {
    const { id, method, params, ...answer } = JSON.parse(line);
    if (method === undefined) waiting.get(id)(answer);
    else if (method === "elicitation/create")
      send({ id, result: { action: "accept", content: filledIn(params.requestedSchema) } });
  });
  const request = async (method, params = {}) => {
    const id = waiting.size;
    send({ id, method, params });
    const { result, error } = await new Promise((resolve) => waiting.set(id, resolve));
    if (error) throw new Error(`${method} failed: ${error.message}`);
    return result;
  };
  await request("initialize", {
    protocolVersion: "2025-11-25",
    capabilities: { elicitation: {}, sampling: {} },
    clientInfo: { name: "driver", version: "1.0.0" },
  });
  send({ method: "notifications/initialized" });
  return request;
}
