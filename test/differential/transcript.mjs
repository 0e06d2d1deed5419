// Plays a server's script through one client, and notes all that the client is given.
import fs from "node:fs";
import { expect } from "vitest";
import { keepProgress, sdkClient } from "../support/sdk-clients.js";

export const APPS = "io.modelcontextprotocol/ui";
export const PREFIX = "it__";

const LISTS = {
  tools: ["tools", "listTools"],
  prompts: ["prompts", "listPrompts"],
  resources: ["resources", "listResources"],
  resourceTemplates: ["resources", "listResourceTemplates"],
};

/** `way` is `direct`, `wrap` or `stdio`. Every run starts from an empty project at the same path. */
export async function transcript(w, server, way, { generation, declared }, url) {
  fs.rmSync(w.a, { recursive: true });
  const dir = w.dir(w.a);
  server.prepare?.(dir);
  const client = await sdkClient(generation, { cwd: dir, ...launch(w, server, way, dir) }, dir, declared);
  const exposed = (name) => (way === "stdio" ? PREFIX + name : name);
  const steps = [];
  const step = async (did, answer) => {
    const outcome = await answer.then(
      (result) => ({ result }),
      ({ code, message, data }) => ({ error: { code, message, data } }),
    );
    steps.push({ did, ...outcome });
  };
  const callTool = (params, options) =>
    generation === "1.x" ? client.callTool(params, undefined, options) : client.callTool(params, options);
  const read = (uri) => step(`read ${uri}`, client.readResource({ uri }));

  // An agent lists before it calls, which also makes the SDK check each result against its output schema.
  const { tools } = await client.listTools();
  // Directly, a legacy server may take its first call before it has its roots. The gateway must see to that by itself.
  if (way === "direct" && generation === "1.x" && server.hasRoots)
    await expect.poll(() => server.hasRoots(client), { timeout: 30_000 }).toBe(true);
  await server.script({
    dir,
    url,
    declared,
    read,
    call: (name, input = {}) => step(`call ${name}`, callTool({ name: exposed(name), arguments: input })),
    async callWithProgress(name, input) {
      keepProgress(client);
      const progress = [];
      // The 2.x SDK reports its own rounds of `input_required` as progress, with no total.
      const options = { onprogress: (each) => each.total && progress.push(each) };
      await step(`call ${name}`, callTool({ name: exposed(name), arguments: input }, options));
      steps.push({ did: "hear progress", result: progress });
    },
    async callFromPage(name, input = {}) {
      if (declared.extensions?.[APPS]) await step(`call ${name} from a page`, callTool({ name, arguments: input }));
    },
    async readPages() {
      for (const uri of new Set(tools.flatMap(({ _meta }) => _meta?.ui?.resourceUri ?? []))) await read(uri);
    },
    prompt: (name, input) => step(`get ${name}`, client.getPrompt({ name: exposed(name), arguments: input })),
    complete: (ref, argument) =>
      step("complete", client.complete({ ref: ref.name ? { ...ref, name: exposed(ref.name) } : ref, argument })),
  });

  const lists = {};
  for (const [field, [capability, list]] of Object.entries(LISTS))
    lists[field] = client.getServerCapabilities()[capability] ? await everyPage(client, list, field) : [];
  const instructions = client.getInstructions();
  await client.close();
  return { instructions, lists, steps };
}

function launch(w, server, way, dir) {
  const [args, own] = [server.args(dir), server.env?.(dir) ?? {}];
  if (way === "direct") return { args, env: { ...w.env, ...own }, isDirect: true };
  if (way === "wrap") return { args: ["wrap", "--", process.execPath, ...args], env: { ...w.env, ...own } };
  const mcpServers = { it: { command: process.execPath, args, env: own } };
  return { args: ["stdio", "--config", w.config({ mcpServers })], env: w.env };
}

async function everyPage(client, list, field, cursor) {
  const page = await client[list](cursor === undefined ? undefined : { cursor }).catch((error) => {
    if (error.code === -32601) return { [field]: [] };
    throw error;
  });
  return [...page[field], ...(page.nextCursor ? await everyPage(client, list, field, page.nextCursor) : [])];
}
