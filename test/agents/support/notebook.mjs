// An ordinary stdio server with state: a note that a tool writes and a resource shows, and a tool that appears later.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

const server = new McpServer({ name: "notebook", version: "1" });
const said = (text) => ({ content: [{ type: "text", text }] });
let note = "nothing";

server.registerTool("write_note", { inputSchema: { text: z.string() } }, ({ text }) => {
  note = text;
  return { ...said("Written."), structuredContent: { length: text.length } };
});
server.registerTool("grow", {}, () => {
  server.registerTool("grown", {}, () => said("Here now."));
  return said("Grown.");
});
server.registerResource("note", "note://current", {}, ({ href }) => ({
  contents: [{ uri: href, text: `${note} in ${process.cwd()}` }],
}));
await server.connect(new StdioServerTransport());
