// An extension on @modelcontextprotocol/server 2.x, for both eras of MCP. One process serves every session.
import { readFile } from "node:fs/promises";
import path from "node:path";
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { sessionIdOf, workingDirOf } from "workgate/context";

async function listScripts(context) {
  const directory = workingDirOf(context);
  if (directory === undefined) throw new Error("This session has no working directory.");
  const { scripts = {} } = JSON.parse(await readFile(path.join(directory, "package.json"), "utf8"));
  return { content: [{ type: "text", text: JSON.stringify({ session: sessionIdOf(context), directory, scripts }) }] };
}

serveStdio(() => {
  const capabilities = { experimental: { "agent-working-dir": {} } };
  const server = new McpServer({ name: "npm-scripts", version: "1.0.0" }, { capabilities });
  server.registerTool("list_scripts", { description: "Lists the project's npm scripts." }, listScripts);
  return server;
});
