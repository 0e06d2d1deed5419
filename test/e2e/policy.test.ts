import fs from "node:fs";
import { pathToFileURL } from "node:url";
import { describe, expect, test } from "vitest";
import { developer, mirror, OWNER_TOKEN, world } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const RUN = "developer__execute_command";

describe("tool rules", () => {
  test("match the server's own spelling, and bind every route to a tool", async () => {
    const w = inProcessWorld();
    const m = mirror({ journal: w.journal, tools: ["drop.table"] });
    const open = await w.stdio({ mcpServers: { m } });
    const exposed = (await open.toolNames()).find((name) => name.startsWith("m__drop"));
    const agent = await w.stdio({
      mcpServers: { m },
      policy: { tools: { deny: ["m__drop.*"] } },
      gateway: { toolSearch: true },
    });
    for (const name of [exposed, "m__drop.table", "m__DROP.table", "m__unlisted"]) {
      expect([name, (await agent.call(name)).code, (await agent.call("call_tool", { name })).code]).toEqual([
        name,
        -32602,
        -32602,
      ]);
    }
    expect((await agent.call("search_tools", { query: "drop table" })).data.tools).toEqual([]);
    expect(w.received("tools/call")).toEqual([]);
  });

  test("a server with no allowed tool serves no prompts, resources or instructions", async () => {
    const w = inProcessWorld();
    const servers = {
      m: mirror({ instructions: "Shown." }),
      n: mirror({ instructions: "Hidden.", uri: "note:hidden", label: "n" }),
    };
    const agent = await w.stdio({ mcpServers: servers, policy: { tools: { allow: ["m__echo"] } } }, { modern: true });
    expect((await agent.request("prompts/list")).result.prompts.map(({ name }) => name)).toEqual(["m__brief"]);
    expect((await agent.request("resources/list")).result.resources.map(({ uri }) => uri)).toEqual(["note:today"]);
    expect((await agent.request("server/discover")).result.instructions).toMatch(/## m\n\nShown\.$/);
    expect((await agent.request("prompts/get", { name: "n__brief" })).code).toBe(-32602);
    expect((await agent.request("resources/read", { uri: "workgate:n/note:hidden" })).wire).not.toContain(
      '\\"label\\":\\"n\\"',
    );
  });

  test("readOnly goes by what the running server says, not by the cache", async () => {
    const w = inProcessWorld();
    const tool = (readOnlyHint: boolean) => JSON.stringify([{ name: "query", annotations: { readOnlyHint } }]);
    const config = w.config({
      mcpServers: { m: mirror({ toolsFile: w.write("tools", tool(true)) }) },
      profiles: { ro: { readOnly: true } },
    });
    const start = () => w.stdio(config, { args: ["--profile", "ro"] });
    const first = await start();
    expect((await first.toolNames()).filter((name) => name.startsWith("m__"))).toEqual(["m__echo", "m__query"]);
    expect([(await first.call("m__query")).code, (await first.call("m__inspect")).code]).toEqual(["ok", -32602]);
    w.write("tools", tool(false));
    expect((await (await start()).call("m__query")).code).toBe(-32602);
  });
});

describe("another server's arguments", () => {
  const checked = { pathArguments: ["path"], commandArguments: ["run"] };

  test("paths are judged however they are written", async () => {
    const w = inProcessWorld();
    const servers = {
      m: mirror({}, { ...checked, scope: "directory" }),
      s: mirror({}, checked),
      c: mirror({}, { ...checked, scope: "directory", cwd: w.outside }),
    };
    const agent = await w.stdio({ mcpServers: servers }, { cwd: w.a });
    const cases = [
      ["m", { path: "file" }, "ok"],
      ["m", { path: null }, "ok"],
      ["s", { path: `${w.a}/file` }, "ok"],
      ["s", { path: "file" }, "path_not_allowed"],
      ["c", { path: "file" }, "path_not_allowed"],
      ["m", { PATH: w.b }, "path_not_allowed"],
      ["m", { path: pathToFileURL(w.b).href }, "path_not_allowed"],
      ["m", { path: ` "${w.b}"` }, "path_not_allowed"],
      ["m", { path: "~/file" }, "path_not_allowed"],
      ["m", { path: ".git/hooks/pre-commit" }, "path_not_allowed"],
      ["m", { path: { nested: w.b } }, "invalid_arguments"],
    ] as const;
    for (const [server, input, code] of cases)
      expect([server, input, (await agent.call(`${server}__inspect`, input)).code]).toEqual([server, input, code]);
    const read = async (file: string) =>
      (await agent.request("resources/read", { uri: `workgate:m/${pathToFileURL(file).href}` })).error?.data[
        "workgate/error"
      ].code;
    expect([await read(`${w.a}/file`), await read(`${w.b}/file`), await read(`${w.a}/.env`)]).toEqual([
      undefined,
      "path_not_allowed",
      "path_excluded",
    ]);
  });

  test("commands are judged as lines and as words, and need a sandbox where policy does", async () => {
    const w = inProcessWorld();
    const config = {
      mcpServers: { m: mirror({}, { ...checked, scope: "directory" }) },
      policy: { commands: { deny: ["git push"] } },
      profiles: { offline: { network: false } },
    };
    const agent = await w.stdio(config, { cwd: w.a });
    const codes = await Promise.all(
      ["git log", "ls && git push", ["git", "push"], ["ls -l", "git push"]].map(
        async (run) => (await agent.call("m__inspect", { run })).code,
      ),
    );
    expect(codes).toEqual(["ok", "command_not_allowed", "command_not_allowed", "command_not_allowed"]);
    expect(
      (await (await w.stdio(config, { cwd: w.a, args: ["--profile", "offline"] })).call("m__inspect", { run: "ls" }))
        .code,
    ).toBe("sandbox_unavailable");
  });
});

describe("approvals", () => {
  const asking = (w, rest = {}) => ({
    mcpServers: { m: mirror({ journal: w.journal }), developer },
    policy: { tools: { ask: ["m__*"] } },
    ...rest,
  });

  test.each([false, true])("the person sees the exact call, with nothing hidden (modern: %s)", async (modern) => {
    const w = inProcessWorld();
    const agent = await w.stdio(asking(w), { cwd: w.a, modern, answer: () => ({ action: "accept" }) });
    const rewrite = (text: string) => text.replace('"N"', "9007199254740993").replace("rm", "\\u0072m");
    expect((await agent.call("m__echo", { text: "rm\r\u001b[2K\u202e", n: "N" }, { rewrite })).code).toBe("ok");
    const [{ message, requestedSchema }] = agent.heardOf("elicitation/create");
    expect(message).toContain(String.raw`{"text":"rm\r\u001b[2K\u202e","n":9007199254740993}`);
    expect([message.includes(w.a), message.includes("m__echo"), requestedSchema.properties]).toEqual([true, true, {}]);
  });

  test("a modern agent's approval is good for that call, once", async () => {
    const w = inProcessWorld();
    const agent = await w.stdio(asking(w), { cwd: w.a, modern: true, manual: true, answer: () => ({}) });
    const call = { name: "m__echo", arguments: { text: "x" } };
    const inputResponses = { approval: { action: "accept" } };
    expect((await agent.request("tools/call", { ...call, inputResponses })).result.resultType).toBe("input_required");
    const { requestState } = (await agent.request("tools/call", call)).result;
    const retry = async (changes = {}, options = {}) =>
      (await agent.request("tools/call", { ...call, inputResponses, requestState, ...changes }, options)).code;
    expect([
      await retry({ arguments: { text: "y" } }),
      await retry({}, { session: "other" }),
      await retry({}, { dir: w.b }),
    ]).toEqual([-32602, -32602, -32602]);
    expect([await retry(), await retry()]).toEqual(["ok", -32602]);
    expect(w.received("tools/call")).toHaveLength(1);
  });

  test("silence is a refusal", async () => {
    const w = inProcessWorld();
    const agent = await w.stdio(asking(w, { limits: { approvalSeconds: 0.2 } }), { cwd: w.a, answer: () => undefined });
    const refused = await agent.call("m__echo");
    expect([refused.code, /nobody answered/.test(refused.text), w.received("tools/call")]).toEqual([
      "approval_denied",
      true,
      [],
    ]);
    expect(agent.heardOf("notifications/cancelled")).toHaveLength(1);
  });

  test("a directory that was swapped during the wait is noticed", async () => {
    const w = inProcessWorld();
    const answer = () => {
      fs.rmdirSync(w.a);
      w.link(w.a, w.b);
      return { action: "accept" };
    };
    expect((await (await w.stdio(asking(w), { answer })).call("m__echo", {}, { dir: w.a })).code).toBe(
      "directory_invalid",
    );
  });

  test("a gateway that refuses `workgate approvals` does not keep another's call waiting", async () => {
    const w = world();
    const config = w.config(asking(w));
    const held = (await w.connect(config)).call("m__echo", {}, { dir: w.a });
    await w.serve(config, { env: { WORKGATE_TOKEN: "a-token-of-its-own" } });
    const approvals = (...args: string[]) => w.run(["approvals", ...args, "--config", config]);
    await expect.poll(async () => (await approvals()).stdout).toContain("m__echo");
    const [{ id }] = JSON.parse((await approvals("--json")).stdout).approvals;
    expect(await approvals(id, "--approve")).toMatchObject({ status: 0, stderr: expect.stringContaining("401") });
    expect((await held).code).toBe("ok");
  });

  test.each(["serve", "connect"])("`workgate approvals` decides what waits in %s", async (command) => {
    const w = world();
    const config = w.config(asking(w));
    const agent = command === "serve" ? await (await w.serve(config)).agent() : await w.connect(config);
    const approvals = (...args: string[]) => w.run(["approvals", ...args, "--config", config]);
    for (const [flag, code] of [
      ["--approve", "ok"],
      ["--deny", "approval_denied"],
    ]) {
      const held = agent.call("m__echo", { text: "\u009b2J" }, { dir: w.a });
      await expect.poll(async () => (await approvals()).stdout).toContain(String.raw`{"text":"\u009b2J"}`);
      const [{ id, tool }] = JSON.parse((await approvals("--json")).stdout).approvals;
      expect([tool, (await approvals(id, flag)).status, (await held).code, (await approvals(id, flag)).status]).toEqual(
        ["m__echo", 0, code, 1],
      );
    }
  });
});

describe("the audit", () => {
  test("has each call and refusal, with commands and paths, and no contents or secrets", async () => {
    const w = world();
    const servers = { developer, m: mirror({}, { env: { API_TOKEN: "configured-s3cret" } }) };
    const agent = await w.stdio(
      { mcpServers: servers, policy: { sandbox: "off", tools: { deny: ["m__exit"] } } },
      { cwd: w.a, args: ["--session", "s"] },
    );
    await agent.call(RUN, {
      command: `echo configured-s3cret ${OWNER_TOKEN}; cat > f <<'END'\ncontents-s3cret\nEND\nls`,
    });
    await agent.call("developer__write_file", { path: "../b/f", content: "contents-s3cret" });
    await agent.call("m__echo", { text: "argument-s3cret" });
    await agent.call("m__exit");
    await agent.call("m__echo", {}, { dir: "/missing" });
    const entries = async () => JSON.parse((await w.run(["audit", "--json"])).stdout).entries;
    await expect.poll(entries).toMatchObject([
      {
        session: "s",
        workingDir: w.a,
        tool: RUN,
        decision: "allow",
        code: null,
        command: "echo [redacted] [redacted]; cat > f <<'END'\n[…]\nEND\nls",
      },
      { tool: "developer__write_file", decision: "deny", code: "path_not_allowed", paths: ["../b/f"] },
      {
        tool: "m__echo",
        decision: "allow",
        durationMs: expect.any(Number),
        time: expect.stringMatching(/^\d{4}-.*Z$/),
      },
      { tool: "m__exit", decision: "deny", code: "unknown_tool" },
      { session: "s", workingDir: null, decision: "deny", code: "directory_invalid" },
    ]);
    expect(w.read("state/audit/current.jsonl") + agent.child.log).not.toContain("s3cret");
    expect((await w.run(["audit"])).stdout).toMatch(/m__exit +deny +unknown_tool/);
  });
});

describe("the gateway's own toolsets", () => {
  test("policy: shows, tests and tightens, and opens a directory only with a person's word", async () => {
    const w = inProcessWorld();
    const policy = {
      commands: { ask: ["git push"], deny: ["curl -H s3cret-value"] },
      paths: { readable: [w.outside] },
    };
    const config = {
      mcpServers: { developer, m: mirror({}, { env: { TOKEN: "s3cret-value" } }) },
      policy,
      gateway: { toolsets: ["policy"] },
    };
    const agent = await w.stdio(config, { cwd: w.a, answer: () => ({ action: "accept" }) });
    const data = async (tool: string, input = {}, session?: string) =>
      (await agent.call(tool, input, { session })).data;
    const shown = await agent.call("get_configuration");
    expect([shown.data.policy.commands.ask, shown.wire.includes("s3cret")]).toEqual([["git push"], false]);
    expect(await data("test_directory_access", { path: w.outside })).toMatchObject({ allowed: true, writable: false });
    expect(await data("test_directory_access", { path: ".env" })).toMatchObject({ allowed: false, rule: ".env" });
    expect(await data("test_command", { command: "git push" })).toMatchObject({
      allowed: true,
      needsApproval: true,
      rule: "git push",
    });
    await data("add_blocked_command", { pattern: "git *" });
    expect(await data("test_command", { command: "git push" })).toMatchObject({ allowed: false, rule: "git *" });

    await data("add_allowed_directory", { path: w.link("projects/a/harmless", w.b) });
    expect(agent.heardOf("elicitation/create")[0].message).toContain(w.b);
    const write = async (session?: string) =>
      (await data("developer__write_file", { path: `${w.b}/f`, content: "" }, session)).success;
    expect([await write(), await write("other")]).toEqual([true, false]);
    expect((await agent.call("set_current_directory", { path: w.a })).code).toBe(-32602);
  });

  test("policy: test_command refuses what could not run for want of a sandbox", async () => {
    const w = inProcessWorld();
    const config = { mcpServers: {}, policy: { sandbox: "off", network: false }, gateway: { toolsets: ["policy"] } };
    const { data } = await (await w.stdio(config, { cwd: w.a })).call("test_command", { command: "ls" });
    expect(data).toMatchObject({ success: true, allowed: false, rule: "sandbox_unavailable" });
  });

  test("servers: touch only what no other session is using", async () => {
    const w = inProcessWorld();
    const agent = await w.stdio(
      { mcpServers: { m: mirror({}, { scope: "directory" }) }, gateway: { toolsets: ["servers"] } },
      { cwd: w.a },
    );
    const pid = async (session?: string) => (await agent.call("m__inspect", {}, { session })).json.pid;
    const state = async () => (await agent.call("list_servers")).data.servers[0].state;
    const first = await pid();
    expect([await state(), (await agent.call("stop_server", { name: "m" })).data.stopped, await state()]).toEqual([
      "running",
      true,
      "stopped",
    ]);
    await agent.call("restart_server", { name: "m" });
    const second = await pid("other");
    expect(second).not.toBe(first);
    for (const tool of ["stop_server", "restart_server"])
      expect((await agent.call(tool, { name: "m" })).code).toBe("busy");
    expect([await pid(), (await agent.call("stop_server", { name: "x" })).code]).toEqual([second, "not_found"]);
  });

  test("tool search ranks by name and description, and call_tool passes arguments exactly", async () => {
    const w = inProcessWorld();
    const tools = [
      { name: "openTicket", description: "File a bug report." },
      { name: "list_tickets", description: "Show the open ones." },
    ];
    const agent = await w.stdio({ mcpServers: { m: mirror({ tools }) }, gateway: { toolSearch: true } });
    expect(await agent.toolNames()).toEqual([
      "get_current_directory",
      "set_current_directory",
      "search_tools",
      "call_tool",
    ]);
    const best = async (query: string) => (await agent.call("search_tools", { query })).data.tools[0];
    expect(await best("report a bug")).toMatchObject({ name: "m__openTicket", inputSchema: { type: "object" } });
    expect((await best("list the tickets")).name).toBe("m__list_tickets");
    const sent = await agent.call(
      "call_tool",
      { name: "m__wire", arguments: { n: "N" } },
      { rewrite: (text) => text.replace('"N"', "1.10") },
    );
    expect(sent.text).toContain('"arguments":{"n":1.10}');
    expect((await agent.call("call_tool", { name: "m__echo", NAME: "m__exit" })).code).toBe(-32602);
  });
});
