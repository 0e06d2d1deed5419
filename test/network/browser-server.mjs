// An MCP server whose one tool reads a page in Chromium.
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { chromium } from "playwright-core";
import { z } from "zod";

const server = new McpServer({ name: "browser", version: "1.0.0" });
server.registerTool("read", { inputSchema: { url: z.string() } }, async ({ url }) => {
  const browser = await chromium.launch({ executablePath: process.argv[2] });
  try {
    const page = await browser.newPage();
    await page.goto(url);
    return { content: [{ type: "text", text: await page.innerText("body") }] };
  } finally {
    await browser.close();
  }
});
await server.connect(new StdioServerTransport());
