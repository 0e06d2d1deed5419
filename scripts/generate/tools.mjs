import { configSchema } from "../../dist/config/schema.js";
import { serverSchema } from "../../dist/config/server-schema.js";
import { GATEWAY_TOOLSETS } from "../../dist/builtin/gateway/index.js";
import * as developer from "../../dist/builtin/developer/index.js";
import * as memory from "../../dist/builtin/memory/index.js";
import { createLog } from "../../dist/telemetry/log.js";
import { code, defaultOf, keysOf, page, prose, table, typeOf } from "./markdown.mjs";

async function toolsOf({ createServer }, toolsets) {
  const server = await createServer({ log: createLog({ level: "silent" }), inheritEnv: [], toolsets });
  await server.close();
  return server.tools;
}

/** Each group of tools, with the setting that turns it on where it is not on already. */
async function groups() {
  const byDefault = new Set((await toolsOf(developer)).map(({ name }) => name));
  const ofDeveloper = serverSchema.shape.toolsets.unwrap().element.options.map(async (toolset) => {
    const tools = await toolsOf(developer, [toolset]);
    const setting = byDefault.has(tools[0].name) ? undefined : `\`${toolset}\` in the server's \`toolsets\``;
    return { title: `developer: ${toolset}`, tools, setting };
  });
  const ofGateway = Object.entries(GATEWAY_TOOLSETS).map(([toolset, create]) => {
    const isOn = configSchema.parse({}).gateway.toolsets.includes(toolset);
    const setting =
      { toolSearch: "`gateway.toolSearch`", results: "`policy.limits.resultBytes`" }[toolset] ??
      `\`${toolset}\` in \`gateway.toolsets\``;
    return { title: `gateway: ${toolset}`, tools: create(), setting: isOn ? undefined : setting };
  });
  return [...(await Promise.all(ofDeveloper)), { title: "memory", tools: await toolsOf(memory) }, ...ofGateway];
}

function section({ name, description, inputSchema, annotations }) {
  const effect = annotations.readOnlyHint
    ? "Read-only"
    : annotations.destructiveHint
      ? "Destructive"
      : "Not destructive";
  const rows = keysOf(inputSchema).map((key) => [
    code(key.name),
    typeOf(key.schema),
    defaultOf(key),
    prose(key.schema.description),
  ]);
  const parameters = rows.length > 0 ? table(["Argument", "Type", "Default", "Notes"], rows) : "It takes no arguments.";
  // Any lines after a description's first are an example.
  const [summary, ...example] = description.split("\n");
  const block = example.length > 0 ? [["```text", ...example, "```"].join("\n")] : [];
  return [`### ${code(name)}`, `*${effect}.* ${prose(summary)}`, ...block, parameters];
}

export async function toolReference() {
  const all = await groups();
  const index = all.map(({ title, tools, setting = "On by default" }) => [
    title,
    setting,
    tools.map(({ name }) => `[${code(name)}](#${name})`).join(", "),
  ]);
  return page("Tool reference", [
    "The tools of the built-in servers and of the gateway itself, in the words that a model is given.\n" +
      "A server's tools carry its prefix, as in `developer__read_file`. The gateway's have none.",
    table(["Toolset", "Turned on by", "Tools"], index),
    ...all.flatMap(({ title, tools }) => [`## ${title}`, ...tools.flatMap((tool) => section(tool.describe()))]),
  ]);
}
