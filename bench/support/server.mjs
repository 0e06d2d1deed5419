// The stdio server behind every contender: as little work as a legacy MCP server can do.
// Its argument is the number of tools to list.
import { createInterface } from "node:readline";

const LARGE_CHARACTERS = 10_000_000;
const names = [
  "echo",
  "large",
  "measure",
  ...Array.from({ length: Number(process.argv[2] ?? 2) }, (_, index) => `tool_${index}`),
].slice(0, Number(process.argv[2] ?? 2));
const tools = names.map((name) => ({ name, description: `The tool ${name}.`, inputSchema: { type: "object" } }));
let large;

function answer({ id, method, params }) {
  const respond = (body) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", id, ...body })}\n`);
  if (method === "tools/call" && params.name === "large") {
    // Source code, as large results mostly are: it has quotes and line breaks to escape.
    const text = 'export const answer = lookUp("forty-two"); // a line of it\n'
      .repeat(LARGE_CHARACTERS / 50)
      .slice(0, LARGE_CHARACTERS);
    large ??= Buffer.from(`{"result":${JSON.stringify({ content: [{ type: "text", text }] })},"jsonrpc":"2.0","id":`);
    process.stdout.write(large);
    process.stdout.write(`${JSON.stringify(id)}}\n`);
  } else if (method === "tools/call" && params.name === "measure") {
    respond({ result: { content: [{ type: "text", text: String(params.arguments.text.length) }] } });
  } else if (method === "tools/call") {
    respond({
      result: {
        content: [{ type: "text", text: `${params.arguments.text} in ${params._meta?.["agent-working-dir"]}` }],
      },
    });
  } else if (method === "initialize") {
    respond({
      result: {
        protocolVersion: params.protocolVersion,
        capabilities: { tools: {} },
        serverInfo: { name: "bench", version: "1" },
      },
    });
  } else if (method === "tools/list") respond({ result: { tools } });
  else if (id !== undefined) respond({ error: { code: -32601, message: "Method not found" } });
}

createInterface({ input: process.stdin }).on("line", (line) => {
  if (!process.stdout.writableCorked) {
    process.stdout.cork();
    process.nextTick(() => process.stdout.uncork());
  }
  answer(JSON.parse(line));
});
