// A gateway that is out of descriptors says so, can be told to end sessions, and recovers.
import { spawn } from "node:child_process";
import { once } from "node:events";
import readline from "node:readline";
import { expect, onTestFinished, test } from "vitest";
import { BIN, clientsOf, developer, mirror, world } from "../support/gateway.js";
import { hostWorld } from "../support/library.js";
import { sandboxIfPossible } from "../support/needs.js";

const TINY = `while read -r line; do id=\${line#*'"id":'}; case $line in *'"id":'*)
  echo '{"jsonrpc":"2.0","id":'\${id%%,*}',"result":{"protocolVersion":"2025-11-25","capabilities":{},"content":[]}}';; esac; done`;

test("when sessions have used them up, a host can still connect and delete some", async () => {
  const w = world();
  const tiny = { command: "sh", args: [w.write("outside/tiny", TINY)], scope: "session", protocol: "legacy" };
  const config = w.config({ mcpServers: { tiny } });
  const args = [
    "-c",
    'ulimit -n 140; exec "$@"',
    "sh",
    process.execPath,
    BIN,
    "serve",
    "--config",
    config,
    "--port",
    "0",
  ];
  const child = spawn("sh", args, { env: w.env, stdio: ["ignore", "pipe", "ignore"] });
  onTestFinished(async () => {
    child.kill();
    await once(child, "exit");
  });
  const url = (await once(readline.createInterface({ input: child.stdout }), "line"))[0].split(" ").at(-1);
  const { agent, api } = clientsOf(url);
  const caller = await agent({ modern: true });
  const call = (index: number) => caller.call("tiny__work", {}, { session: `s${index}`, dir: w.a });
  let count = 0;
  // One may still start after a refusal, since the gateway's own work holds a few descriptors now and then.
  for (let refusedInARow = 0; refusedInARow < 40; count++) {
    const { code, text } = await call(count);
    refusedInARow = code === "ok" ? 0 : refusedInARow + 1;
    if (code !== "ok") expect(text).toContain("out of file descriptors");
  }

  for (const id of ["s0", "s1", "s2"]) expect((await api("DELETE", `/v1/sessions/${id}`)).status).toBe(204);
  await expect.poll(async () => (await call(count - 1)).code).toBe("ok");
});

test("when the host's own code has used them up, sessions can be deleted, and all works again afterwards", async () => {
  const { runHost, a, write } = hostWorld();
  write("projects/a/note", "noted");
  const { stdout, stderr } = await runHost(
    `import fs from "node:fs";
    const config = ${JSON.stringify({ mcpServers: { developer }, policy: { sandbox: "off" } })};
    const { sessions, close } = await (await import("workgate")).createGateway(config);
    const session = await sessions.create({ workingDir: "${a}" });
    await sessions.create({ workingDir: "${a}", id: "other" });
    const said = (work) => work.then((result) => (result?.isError ? result.content[0].text : "ok"), ({ message }) => message);
    const calls = async () => [
      await said(session.callTool("developer__read_file", { path: "note" })),
      await said(session.callTool("developer__execute_command", { command: "true" })),
    ];
    const held = [];
    try { for (;;) held.push(fs.openSync("/dev/null")); } catch {}
    const [during, deleted] = [await calls(), await said(sessions.delete("other"))];
    held.forEach((each) => fs.closeSync(each));
    await new Promise((resolve) => setTimeout(resolve, 1100));
    console.log(JSON.stringify({ during, deleted, after: await calls() }));
    await close();`,
    "ulimit -n 256",
  );
  const named = expect.stringContaining("out of file descriptors");
  expect(JSON.parse(stdout || JSON.stringify(stderr))).toEqual({
    during: [named, named],
    deleted: "ok",
    after: ["ok", "ok"],
  });
});

test.each([0, 18, 36])("code that is first needed with %i descriptors free works once there are more", async (free) => {
  const { runHost, a } = hostWorld();
  const config = { mcpServers: { developer, memory: { builtin: "memory" } }, policy: sandboxIfPossible() };
  const { stdout, stderr } = await runHost(
    `import fs from "node:fs";
    const { sessions, close } = await (await import("workgate")).createGateway(${JSON.stringify(config)});
    const session = await sessions.create({ workingDir: "${a}" });
    if (${free} === 0) await session.listTools();
    const said = (name, input) =>
      session.callTool(name, input).then((result) => (result.isError ? result.content[0].text : "ok"), ({ message }) => message);
    const calls = (file) => Promise.all([
      said("developer__execute_command", { command: "rg --version" }),
      said("developer__apply_patch", { patch: "*** Begin Patch\\n*** Add File: " + file + "\\n+x\\n*** End Patch" }),
      said("get_current_directory"),
    ]);
    const held = [];
    try { for (;;) held.push(fs.openSync("/dev/null")); } catch {}
    held.splice(0, ${free}).forEach((each) => fs.closeSync(each));
    await calls("during");
    held.forEach((each) => fs.closeSync(each));
    // A server that failed to start is left alone for a moment.
    let after;
    for (let tries = 0; tries < 50 && !after?.every((each) => each === "ok"); tries++) {
      await new Promise((resolve) => setTimeout(resolve, 100));
      after = await calls("after" + tries);
    }
    console.log(JSON.stringify(after));
    await close();`,
    "ulimit -n 256",
  );
  expect(JSON.parse(stdout || JSON.stringify(stderr))).toEqual(["ok", "ok", "ok"]);
});

const dist = (file: string) => JSON.stringify(new URL(`../../dist/${file}`, import.meta.url).href);

/** Runs a host with `gateway`, `session`, `leave(count)` to use up all other descriptors, and `giveBack()`. */
async function withShortage(config: object, steps: string) {
  const { runHost, a } = hostWorld();
  const { stdout, stderr } = await runHost(
    `import fs from "node:fs";
    const gateway = await (await import("workgate")).createGateway(${JSON.stringify(config)});
    const session = await gateway.sessions.create({ workingDir: "${a}" });
    const held = [];
    const giveBack = (count = held.length) => held.splice(0, count).forEach((each) => fs.closeSync(each));
    const leave = (count) => {
      try { for (;;) held.push(fs.openSync("/dev/null")); } catch {}
      giveBack(count);
    };
    const until = async (holds) => {
      for (const end = Date.now() + 10_000; !holds() && Date.now() < end; ) await new Promise((go) => setTimeout(go, 20));
    };
    const report = (value) => console.log(JSON.stringify(value));
    ${steps}
    await gateway.close();`,
    "ulimit -n 256",
  );
  return JSON.parse(stdout || JSON.stringify(stderr));
}

test("a server that could not be listed for want of descriptors is listed afterwards, without being asked", async () => {
  const names = await withShortage(
    { mcpServers: { m: mirror() } },
    `const { url } = await gateway.listen({ port: 0 });
    const headers = { authorization: "Bearer " + session.token, "content-type": "application/json", accept: "text/event-stream" };
    const send = (method, params) =>
      gateway.fetch(new Request(url, { method: "POST", headers, body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }) }));
    leave(20);
    const hello = await send("initialize", { protocolVersion: "2025-11-25", capabilities: {} });
    headers["mcp-session-id"] = hello.headers.get("mcp-session-id");
    const hasTools = async () => (await (await send("tools/list", {})).text()).includes("m__echo");
    const during = await hasTools();
    const stream = await gateway.fetch(new Request(url, { headers }));
    let heard = "";
    stream.body.pipeTo(new WritableStream({ write: (chunk) => void (heard += Buffer.from(chunk)) })).catch(() => {});
    giveBack();
    await until(() => heard.includes("tools/list_changed"));
    report({ during, wasTold: heard.includes("tools/list_changed"), after: await hasTools() });`,
  );
  expect(names).toEqual({ during: false, wasTold: true, after: true });
});

test.for(["off", sandboxIfPossible().sandbox])(
  "a session's further commands leave the last descriptors free, with the sandbox %s",
  async (sandbox) => {
    const texts = await withShortage(
      { mcpServers: { developer }, policy: { sandbox } },
      `const run = async () => (await session.callTool("developer__execute_command", { command: "echo ran" })).content[0].text;
      const before = await run();
      leave(30);
      const during = await run();
      giveBack();
      report([before, during, await run()]);`,
    );
    expect(texts).toEqual([/^ran/, /out of file descriptors/, /^ran/].map((text) => expect.stringMatching(text)));
  },
);

test("calls that go on with no descriptor left are audited", async () => {
  const tools = await withShortage(
    { mcpServers: { m: mirror() } },
    `await session.listTools();
    await session.callTool("m__inspect");
    const isAuditOpen = () => fs.readdirSync("/dev/fd").some((each) => {
      try { return fs.statSync("/dev/fd/" + each).ino === file.ino; } catch {}
    });
    await gateway.audit.list();
    const file = fs.statSync(process.env.WORKGATE_STATE_DIR + "/audit/current.jsonl");
    await until(() => !isAuditOpen());
    leave(0);
    await session.callTool("m__echo", { text: "" });
    await new Promise(setImmediate);
    giveBack();
    report((await gateway.audit.list()).map(({ tool }) => tool));`,
  );
  expect(tools).toEqual(["m__inspect", "m__echo"]);
});

test("the host API names the shortage, and gives no part of the audit for the whole", async () => {
  const answers = await withShortage(
    { mcpServers: { m: mirror() } },
    `await session.callTool("m__inspect");
    const headers = { authorization: "Bearer " + process.env.WORKGATE_TOKEN };
    const get = async (route) => (await gateway.fetch(new Request("http://localhost" + route, { headers }))).text();
    await get("/v1/audit");
    leave(3);
    const together = [];
    for (let round = 0; round < 100; round++)
      together.push(...(await Promise.all(Array.from({ length: 8 }, () => get("/v1/audit")))));
    leave(0);
    const page = await get("/");
    giveBack();
    report([...new Set([...together, page])]);`,
  );
  expect(answers).not.toContainEqual(expect.not.stringMatching(/m__inspect|out of file descriptors/));
  expect(answers).toContainEqual(expect.stringContaining("index.html"));
});

test("a host's first request deletes a session, although too few are left to load code", async () => {
  const statuses = await withShortage(
    { mcpServers: {} },
    `const { HttpService: { prototype } } = await import(${dist("http-service.js")});
    const { loadListener } = prototype;
    let isLoaded = false;
    prototype.loadListener = function () { return loadListener.call(this).then((made) => ((isLoaded = true), made)); };
    const { url } = await gateway.listen({ port: 0 });
    const http = await import("node:http");
    const options = { method: "DELETE", agent: false, headers: { authorization: "Bearer " + process.env.WORKGATE_TOKEN } };
    const remove = () => new Promise((resolve) => http.request(new URL("/v1/sessions/" + session.id, url), options, (response) => resolve(response.resume().statusCode)).end());
    leave(10);
    const atOnce = await remove();
    giveBack();
    await until(() => isLoaded);
    leave(10);
    report([atOnce, await remove()]);
    giveBack();`,
  );
  expect(statuses).toEqual([503, 204]);
});

test("a configuration that is saved with none left is reported once it can be read", async () => {
  const seen = await withShortage(
    { mcpServers: {} },
    `const { watchConfig } = await import(${dist("config/watch.js")});
    const file = process.env.WORKGATE_STATE_DIR + "/watched.json";
    const seen = [];
    const stop = watchConfig(file, () => seen.push(fs.readFileSync(file, "utf8")));
    fs.writeFileSync(file, "saved");
    let looks = 0;
    const { stat } = fs.promises;
    fs.promises.stat = (name, ...rest) => ((looks += name === file), stat(name, ...rest));
    leave(0);
    await until(() => looks >= 3);
    giveBack();
    await until(() => seen.length > 0);
    stop();
    report(seen);`,
  );
  expect(seen).toEqual(["saved"]);
});
