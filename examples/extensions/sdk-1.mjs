// An extension on @modelcontextprotocol/sdk 1.x. One process serves every session, since it reads the directory on each call.
import { readdir } from "node:fs/promises";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { sessionIdOf, workingDirOf } from "workgate/context";
import { z } from "zod";

const server = new McpServer(
  { name: "file-finder", version: "1.0.0" },
  { capabilities: { experimental: { "agent-working-dir": {} } } },
);

server.registerTool(
  "find_files",
  {
    description: "Names the files in the working directory that end in a suffix.",
    inputSchema: { suffix: z.string() },
  },
  async ({ suffix }, extra) => {
    const directory = workingDirOf(extra);
    if (directory === undefined) throw new Error("This session has no working directory.");
    const files = (await readdir(directory)).filter((name) => name.endsWith(suffix));
    return { content: [{ type: "text", text: JSON.stringify({ session: sessionIdOf(extra), directory, files }) }] };
  },
);

await server.connect(new StdioServerTransport());
