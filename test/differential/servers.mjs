// The published servers, each with a script of what a user would do with it. `varies` matches what differs between runs.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { fileURLToPath } from "node:url";
import { published } from "../support/sdk-clients.js";

const installed = (file) => fileURLToPath(new URL(`node_modules/${file}`, import.meta.url));
const example = (name, ...args) => [installed(`@modelcontextprotocol/server-${name}/dist/index.js`), ...args];
const chromium = () => execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();

const ISO_TIME = /\d{4}-\d\d-\d\dT[\d:.-]+Z/g;
const UUID = /[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g;
const PDF = `%PDF-1.1
1 0 obj <</Type /Catalog /Pages 2 0 R>> endobj
2 0 obj <</Type /Pages /Kids [3 0 R] /Count 1>> endobj
3 0 obj <</Type /Page /Parent 2 0 R /MediaBox [0 0 200 200]>> endobj
trailer <</Root 1 0 R>>
`;

export const PAGE = `<!doctype html><title>Loopback</title><h1>Tides – 潮</h1>
<button onclick="this.textContent = 'Pressed'; console.log('pressed')">Press</button>`;

export const SERVERS = {
  everything: {
    args: () => published("everything").args,
    // Its lists and its answers depend on what the client declares.
    triesEveryClient: true,
    varies: [/\d+:\d\d:\d\d\s[AP]M/g, /(?<="blob":")[^"]+/g, ISO_TIME],
    async script({ call, callWithProgress, prompt, complete, read, declared }) {
      await call("echo", { message: 'a "quoted" \\ line\n漢字 🌊 \u2028' });
      await call("get-sum", { a: 0.1, b: 1e21 });
      await call("get-sum", { a: "one" });
      await call("get-tiny-image");
      await call("get-annotated-message", { messageType: "error", includeImage: true });
      await call("get-structured-content", { location: "Chicago" });
      await call("get-resource-links", { count: 3 });
      await call("get-resource-reference", { resourceType: "Text", resourceId: 2 });
      await call("get-roots-list");
      await callWithProgress("trigger-long-running-operation", { duration: 0.6, steps: 3 });
      if (declared.sampling) await call("trigger-sampling-request", { prompt: "Say something." });
      if (declared.elicitation) await call("trigger-elicitation-request");
      await prompt("simple-prompt");
      await prompt("args-prompt", { city: "Oslo" });
      await prompt("args-prompt");
      await prompt("resource-prompt", { resourceType: "Text", resourceId: "1" });
      await complete({ type: "ref/prompt", name: "completable-prompt" }, { name: "department", value: "E" });
      const template = "demo://resource/dynamic/text/{resourceId}";
      await complete({ type: "ref/resource", uri: template }, { name: "resourceId", value: "1" });
      await read("demo://resource/dynamic/text/7");
      await read("demo://resource/static/document/architecture.md");
      await read("demo://resource/nowhere");
    },
  },
  filesystem: {
    args: (dir) => published("filesystem", dir).args,
    async script({ call, dir }) {
      await call("create_directory", { path: `${dir}/notes` });
      await call("write_file", { path: `${dir}/notes/ü.txt`, content: "one\r\ntwo\n".repeat(20_000) });
      await call("read_text_file", { path: "notes/ü.txt" });
      await call("write_file", { path: "small.txt", content: "one\ntwo\n" });
      await call("edit_file", { path: "small.txt", edits: [{ oldText: "two", newText: "three" }] });
      await call("move_file", { source: "small.txt", destination: "notes/moved.txt" });
      await call("read_multiple_files", { paths: ["notes/moved.txt", "missing.txt"] });
      await call("directory_tree", { path: dir });
      await call("search_files", { path: dir, pattern: "**/*.txt" });
      await call("read_text_file", { path: `${dir}/../elsewhere.txt` });
      await call("list_allowed_directories");
    },
  },
  memory: {
    args: () => published("memory").args,
    env: (dir) => ({ MEMORY_FILE_PATH: `${dir}/memory.jsonl` }),
    async script({ call }) {
      const entities = ["Moon", "Tide"].map((name) => ({ name, entityType: "thing", observations: ["seen"] }));
      await call("create_entities", { entities });
      await call("create_relations", { relations: [{ from: "Moon", to: "Tide", relationType: "causes" }] });
      await call("add_observations", { observations: [{ entityName: "Nobody", contents: ["unseen"] }] });
      await call("search_nodes", { query: "moon" });
      await call("delete_entities", { entityNames: ["Tide"] });
      await call("read_graph");
    },
  },
  thinking: {
    args: () => example("sequential-thinking"),
    async script({ call }) {
      for (const thoughtNumber of [1, 2, 0]) {
        const input = { thought: "Hm.", thoughtNumber, totalThoughts: 2, nextThoughtNeeded: thoughtNumber === 1 };
        await call("sequentialthinking", input);
      }
    },
  },
  playwright: {
    args: () => [
      installed("@playwright/mcp/cli.js"),
      "--headless",
      "--isolated",
      "--no-sandbox",
      "--executable-path",
      chromium(),
    ],
    varies: [ISO_TIME],
    async script({ call, url }) {
      await call("browser_navigate", { url });
      await call("browser_snapshot");
      await call("browser_click", { element: "The button", target: "button" });
      await call("browser_evaluate", { function: "() => document.body.innerText" });
      await call("browser_take_screenshot", { type: "png" });
      await call("browser_evaluate", { function: "() => { throw 'thrown' }" });
      await call("browser_close");
    },
  },
  devtools: {
    args: () => [
      installed("chrome-devtools-mcp/out/Default/gen/src/bin/chrome-devtools-mcp.js"),
      "--headless",
      "--isolated",
      "--no-usage-statistics",
      "--no-performance-crux",
      "--chrome-arg=--no-sandbox",
      "--executable-path",
      chromium(),
    ],
    env: () => ({ CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS: "1" }),
    async script({ call, url }) {
      await call("navigate_page", { pageId: 1, type: "url", url });
      await call("take_snapshot", { pageId: 1 });
      await call("evaluate_script", { pageId: 1, function: "() => document.title" });
      await call("select_page", { pageId: 9 });
    },
  },
  clock: {
    args: () => example("basic-vanillajs", "--stdio"),
    triesEveryClient: true,
    varies: [ISO_TIME],
    async script({ call, callFromPage, readPages }) {
      await call("get-time");
      await readPages();
      await callFromPage("get-time");
    },
  },
  budget: {
    args: () => example("budget-allocator", "--stdio"),
    varies: [/\d{4}-\d\d(?=\\?")/g],
    async script({ call, callFromPage, readPages }) {
      await call("get-budget-data");
      await readPages();
      await callFromPage("get-budget-data");
    },
  },
  pdf: {
    args: (dir) => example("pdf", "--stdio", `${dir}/empty.pdf`),
    prepare: (dir) => fs.writeFileSync(`${dir}/empty.pdf`, PDF),
    varies: [UUID],
    hasRoots: async (client) =>
      (await client.callTool({ name: "list_pdfs", arguments: {} })).structuredContent.allowedDirectories.length > 0,
    async script({ call, callFromPage, readPages, dir }) {
      await call("list_pdfs");
      await call("display_pdf", { url: `${dir}/empty.pdf` });
      await readPages();
      await callFromPage("read_pdf_bytes", { url: `${dir}/empty.pdf`, offset: 0, byteCount: 100 });
    },
  },
};
