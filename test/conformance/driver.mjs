// Plays the agent and the user in the client scenarios, and leaves all talk with the suite to the gateway and to `login`.
// It is a worker thread, so that what `login` prints can be read.
import { PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { parentPort, workerData } from "node:worker_threads";
import { login } from "../../dist/cli/login.js";
import { loadConfig } from "../../dist/config/load.js";
import { serveStream } from "../../dist/inbound/stdio.js";
import { Gateway } from "../../dist/gateway.js";
import { onLines } from "../support/lines.mjs";
import { configure } from "./configuration.mjs";

const MAX_LOGINS = 3;

parentPort.on("message", (job) => {
  drive(job).then(
    () => parentPort.postMessage(undefined),
    (error) => parentPort.postMessage(error.message),
  );
});

async function drive({ scenario, url, context }) {
  const oauth = {
    clientId: context.client_id,
    clientSecret: context.client_secret,
    clientMetadataUrl: "https://conformance-test.local/client-metadata.json",
  };
  // This scenario's server takes the `initialize` with which a legacy agent's era is tried for a malformed modern request.
  const protocol = scenario === "request-metadata" ? "modern" : "auto";
  const config = configure(workerData.scratch, { url, oauth, protocol });
  const gateway = new Gateway(loadConfig(config), {});
  const [input, output] = [new PassThrough(), new PassThrough()];
  const served = serveStream(gateway.services, {}, input, output);
  try {
    const request = await connect(input, output);
    // A list waits only 5 s for a server, which on a busy machine may not be enough for the first scenario.
    const { instances } = gateway.services.catalogue.servers[0].pool;
    while ([...instances.values()].some(({ work }) => work > 0)) await sleep(10);
    await (scenario.startsWith("auth/") ? callWithLogins(request, config) : useEverything(request, scenario, context));
  } finally {
    input.end();
    await served;
    await gateway.close();
  }
}

async function callWithLogins(request, config) {
  for (let logins = 0; ; logins++) {
    const result = await request("tools/call", { name: "test-tool", arguments: {} });
    if (!result.isError) return;
    const [{ text }] = result.content;
    if (!text.includes("workgate login") || logins === MAX_LOGINS) throw new Error(text);
    if ((await login({ operands: ["only"], text: () => config })) !== 0) throw new Error("The login failed.");
  }
}

async function useEverything(request, scenario, context) {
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
async function connect(input, output) {
  const waiting = new Map();
  // As on a real pipe, a message does not arrive within the call that sends it.
  const send = (message) => setImmediate(() => input.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`));
  onLines(output, (line) => {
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
