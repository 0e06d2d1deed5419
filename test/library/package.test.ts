import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { expect, test } from "vitest";
import { developer, mirror } from "../support/gateway.js";
import { hostWorld, PACKAGE } from "../support/library.js";
import { lacks } from "../support/needs.js";
import { sleepers, uniqueSeconds } from "../support/processes.js";

/** Defines `leftovers()`: what has changed in the process since this ran, unreferenced timers and handles included. */
const WATCH = `
  import { createHook } from "node:async_hooks";
  import { spawnSync } from "node:child_process";
  import { setImmediate as turn } from "node:timers/promises";
  const KINDS = ["Timeout", "PROCESSWRAP", "PIPEWRAP", "TCPWRAP", "TCPSERVERWRAP", "FSEVENTWRAP", "STATWATCHER", "SIGNALWRAP", "WORKER"];
  const globals = () => [Request, Response, Headers, fetch, Promise, process.cwd(), process.umask(), JSON.stringify(process.env), ...process.eventNames().map((name) => String(name) + process.listenerCount(name))];
  const before = (process.stdout, process.stderr, globals());
  const open = new Map();
  createHook({
    init: (id, kind) => KINDS.includes(kind) && open.set(id, kind + new Error().stack),
    destroy: (id) => open.delete(id),
  }).enable();
  Error.stackTraceLimit = 16;
  async function leftovers() {
    const ps = spawnSync("ps", ["-A", "-o", "ppid=,pid=,comm="], { encoding: "utf8" });
    const children = ps.stdout.split("\\n").map((line) => line.trim().split(/ +/)).filter(([parent, pid]) => +parent === process.pid && +pid !== ps.pid);
    for (let count = 0; count < 5; count++) await turn();
    return JSON.stringify([...children, ...open.values(), ...globals().filter((value, index) => value !== before[index]).map(String)]);
  }`;

test("importing it does nothing, and gives createGateway alone", async () => {
  const { runHost, has } = hostWorld();
  const ran = await runHost(`${WATCH}
    console.log(Object.keys(await import("workgate")).join(), await leftovers());`);
  expect([ran, has("state")]).toEqual([{ status: 0, stdout: "createGateway []\n", stderr: "" }, false]);
});

async function leavesNothing(sandbox: string) {
  const { runHost, a } = hostWorld();
  const seconds = uniqueSeconds();
  const config = {
    mcpServers: { developer, m: mirror({}, { scope: "session" }) },
    policy: { sandbox, tools: { ask: ["m__echo"] }, exclude: { secrets: ["*.pem"] } },
  };
  const ran = await runHost(`${WATCH}
    const http = await import("node:http");
    const gateway = await (await import("workgate")).createGateway(${JSON.stringify(config)});
    const session = await gateway.sessions.create({ workingDir: ${JSON.stringify(a)}, ttlSeconds: 600 });
    await session.listTools();
    const results = [
      await session.callTool("developer__execute_command", { command: "sleep ${seconds} > /dev/null 2>&1 &" }),
      await session.callTool("developer__write_file", { path: "notes", content: "" }),
      await session.callTool("m__inspect"),
    ];
    const pending = [session.callTool("m__hold"), session.callTool("m__echo"), session.callTool("developer__execute_command", { command: "sleep ${seconds}" })];
    const { url } = await gateway.listen({ port: 0 });
    const headers = { authorization: "Bearer " + session.token, "content-type": "application/json", accept: "application/json, text/event-stream" };
    const send = (to, options, body) => new Promise((resolve) => http.request(to, { headers, agent: false, ...options }, (response) => resolve(response.on("error", () => {}).resume())).end(body));
    const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "test", version: "1" } };
    const hello = await send(url, { method: "POST" }, JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params }));
    const stream = await send(url, { headers: { ...headers, "mcp-session-id": hello.headers["mcp-session-id"] } });
    const streamEnded = new Promise((resolve) => stream.on("close", resolve));
    const statuses = [stream, await send(new URL("/readyz", url))].map(({ statusCode }) => statusCode);
    await gateway.close();
    await Promise.all([...pending, streamEnded]);
    // Node itself keeps the Date header for a second.
    for (const [id, made] of open) if (made.includes("utcDate")) open.delete(id);
    console.log(results.some(({ isError }) => isError), statuses.join(), await leftovers());`);
  return { ...ran, sleepers: sleepers(seconds) };
}

const CLEAN = { status: 0, stdout: "false 200,200 []\n", stderr: "", sleepers: 0 };

test("close leaves no process, handle, timer or listener, and nothing is logged", async () => {
  expect(await leavesNothing("off")).toEqual(CLEAN);
});

test.skipIf(lacks("bubblewrap"))("nor does it with a sandbox", async () => {
  expect(await leavesNothing("required")).toEqual(CLEAN);
});

function compile(cwd: string, ...args: string[]) {
  const flags =
    "--ignoreConfig --strict --exactOptionalPropertyTypes --noUncheckedIndexedAccess --noPropertyAccessFromIndexSignature --module nodenext --target es2022 --types node";
  const tsc = `${PACKAGE}node_modules/typescript/bin/tsc`;
  const { status, stdout } = spawnSync(process.execPath, [tsc, ...flags.split(" "), ...args], {
    cwd,
    encoding: "utf8",
  });
  return { status, stdout };
}

test("the types, and the guide's examples, compile under the strictest settings", () => {
  const { write, at, link } = hostWorld();
  for (const name of ["@types", "hono", "@hono", "express", "@modelcontextprotocol"])
    link(`host/node_modules/${name}`, `${PACKAGE}node_modules/${name}`);
  const examples = [...fs.readFileSync(`${PACKAGE}docs/hosts.md`, "utf8").matchAll(/^```ts\n([^]*?)^```/gm)];
  expect(examples).not.toEqual([]);
  write("host/guide.mts", examples.map(([, code]) => code).join("\n"));
  write(
    "host/main.mts",
    `import { createGateway, type GatewayConfig, type Session } from "workgate";
    import { workingDirOf } from "workgate/context";
    const config: GatewayConfig = { mcpServers: { fs: { command: "fs", args: ["."], scope: "session" } } };
    const session: Session = await (await createGateway(config)).sessions.create({ workingDir: "/", id: undefined });
    export const directory: string | undefined = workingDirOf((await session.callTool("tool"))._meta);
    // @ts-expect-error
    await createGateway({ policy: { sandbox: "sometimes" } });
    // @ts-expect-error
    await (await createGateway()).sessions.create({});`,
  );
  expect(compile(at("host"), "--noEmit", "main.mts", "guide.mts")).toEqual({ status: 0, stdout: "" });
});

test("the example host for customers compiles strictly, and keeps them apart", async () => {
  const { write, read, at, link, runHost } = hostWorld();
  for (const name of ["@types", "@modelcontextprotocol", "zod"])
    link(`host/node_modules/${name}`, `${PACKAGE}node_modules/${name}`);
  write("host/customers.mts", fs.readFileSync(`${PACKAGE}examples/customers.ts`, "utf8"));
  expect(compile(at("host"), "--skipLibCheck", "--erasableSyntaxOnly", "customers.mts")).toEqual({
    status: 0,
    stdout: "",
  });
  const lines = [
    "acme: Invoice 17, paid with card [card]",
    "acme: Refunded 20 euros to acme",
    'acme: {"code":"approval_denied"}',
    'acme: {"code":"argument_not_allowed"}',
    'acme: {"code":"path_not_allowed"}',
    "globex's reviewer: Invoice 42, paid with card [card]",
    "globex's reviewer: billing__refund is not offered",
    "Sessions left: acme",
  ];
  expect(await runHost(read("host/customers.mjs"))).toEqual({ status: 0, stdout: `${lines.join("\n")}\n`, stderr: "" });
});

test("the example host keeps each agent in its own worktree", () => {
  const { env } = hostWorld();
  const { status, stdout } = spawnSync(process.execPath, [`${PACKAGE}examples/host.mjs`], { env, encoding: "utf8" });
  const lines = ["docs", "parser", "tests"].map(
    (task) => `Work on ${task}: ${task}.md (outside its worktree: path_not_allowed)\n`,
  );
  expect({ status, stdout }).toEqual({ status: 0, stdout: lines.join("") });
});
