import { expect, test } from "vitest";
import { mirror, world } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { sdkClient, textOf } from "../support/sdk-clients.js";

const ELICIT = {
  method: "elicitation/create",
  params: { message: "?", requestedSchema: { type: "object", properties: {} } },
};
const MARKED = {
  name: "marked",
  inputSchema: { type: "object", properties: { region: { type: "string", "x-mcp-header": "Region" } } },
};

function bridge(
  w: ReturnType<typeof world>,
  url: string,
  WORKGATE_TOKEN: string | undefined,
  { args = [], ...options } = {},
) {
  return w.stdio(undefined, { command: "connect", args: ["--url", url, ...args], env: { WORKGATE_TOKEN }, ...options });
}

test.each([false, true])("a stdio agent works through a pinned session's token (modern: %s)", async (modern) => {
  const w = inProcessWorld();
  const { url, api } = await w.serve({ mcpServers: { m: mirror({ journal: w.journal, tools: [MARKED] }) } });
  const { token } = (await api("POST", "/v1/sessions", { id: "s", workingDir: w.a })).body;
  const agent = await bridge(w, url, token, { modern, answer: () => ({ action: "accept", content: {} }) } as object);
  expect(await agent.directory()).toBe(w.a);
  const rest = '"result":{"content":[],"n":9007199254740993,"x":1.10}';
  expect((await agent.call("m__verbatim", { rest })).wire).toContain('"n":9007199254740993,"x":1.10');
  expect((await agent.call("m__echo", { text: "é".repeat(1e6) })).text).toHaveLength(1e6);
  expect((await agent.call("m__ask", { request: ELICIT })).text).toContain("accept");
  await agent.call("m__notify", { method: "notifications/progress", times: 2 }, { meta: { progressToken: 7 } });
  expect(agent.heardOf("notifications/progress")).toEqual([1, 2].map((progress) => ({ progress, progressToken: 7 })));
  for (const region of ["Zürich", "eu"]) expect((await agent.call("m__marked", { region })).code).toBe("ok");
  const named = (name: string) => w.received("tools/call").filter(({ params }) => params.name === name);
  expect(named("marked")).toHaveLength(2);

  if (modern) void agent.request("subscriptions/listen", { notifications: { toolsListChanged: true } });
  await expect
    .poll(
      async () => (
        await agent.call("m__add", { name: `fresh${Date.now()}` }), agent.heardOf("notifications/tools/list_changed")
      ),
    )
    .not.toHaveLength(0);

  let isAnswered = false;
  void agent.call("m__hold", {}, { id: 1 }).then(() => (isAnswered = true));
  await expect.poll(() => named("hold")).toHaveLength(1);
  await agent.notify("notifications/cancelled", { requestId: 1 });
  await expect.poll(() => w.received("notifications/cancelled")).toHaveLength(1);

  await api("DELETE", "/v1/sessions/s");
  const refused = await agent.call("m__inspect");
  expect([refused.code, refused.text, isAnswered]).toEqual([
    "session_required",
    expect.stringContaining("WORKGATE_TOKEN"),
    false,
  ]);
});

test.each(["1.x", "2.x modern"] as const)("the SDK's %s client works through it", async (generation) => {
  const w = inProcessWorld();
  const { url } = await w.serve({ mcpServers: { m: mirror() } });
  const args = ["connect", "--url", new URL(url).origin, "--dir", w.b];
  const client = await sdkClient(generation, { args, cwd: w.a, env: w.env });
  const result = await client.callTool({ name: "m__inspect", arguments: {} });
  expect(JSON.parse(textOf(result as never)).params._meta["agent-working-dir"]).toBe(w.b);
});

test("across a restart, a call in flight fails once, and only an unnamed session hears that its state is gone", async () => {
  const w = world();
  const config = w.config({
    mcpServers: { m: mirror({ journal: w.journal }) },
    workspace: { allowedPaths: [w.projects] },
  });
  const first = await w.serve(config);
  const { token } = (await first.api("POST", "/v1/sessions", { workingDir: w.a })).body;
  const [pinned, unnamed] = await Promise.all([
    bridge(w, first.url, token),
    bridge(w, first.url, w.env.WORKGATE_TOKEN, { args: ["--dir", w.b] }),
  ]);
  await pinned.request("resources/subscribe", { uri: "note:today" });
  const held = pinned.call("m__hold");
  await expect.poll(() => w.received("tools/call")).toHaveLength(1);
  await first.child.crash();
  expect((await held).text).toContain("may or may not have run");

  const waiting = pinned.directory();
  await w.serve(config, { port: new URL(first.url).port });
  expect(await waiting).toBe(w.a);
  expect((await unnamed.call("m__inspect")).code).toBe("state_lost");
  expect(await unnamed.directory()).toBe(w.b);
  await expect.poll(() => w.received("resources/subscribe")).toHaveLength(2);
  expect(w.received("tools/call").filter(({ params }) => params.name === "hold")).toHaveLength(1);
});

test("a call whose hook got no answer is refused, and a hook does not take the news of a lost session", async () => {
  const w = world();
  const config = w.config({ mcpServers: { m: mirror() } });
  const first = await w.serve(config);
  const agent = await bridge(w, first.url, w.env.WORKGATE_TOKEN, { args: ["--dir", w.a] });
  const cwd = w.dir("projects/a/sub");
  const announce = (toolUseId: string) => agent.call("workgate_caller", { toolUseId, cwd });
  const about = (id: string) => ({ meta: { "claudecode/toolUseId": id } });
  await agent.directory();
  first.child.kill("SIGSTOP");
  const unheard = announce("1");
  // This is answered without the gateway, and so shows that the hook's call has been read.
  agent.child.stdin.write("?\n");
  await expect.poll(() => agent.unclaimed).toHaveLength(1);
  await first.child.crash();
  expect((await unheard).code).toBe("server_unavailable");

  await w.serve(config, { port: new URL(first.url).port });
  expect((await agent.call("m__inspect", {}, about("1"))).code).toBe("directory_not_set");
  await announce("2");
  expect((await agent.call("m__inspect", {}, about("2"))).code).toBe("state_lost");
  await announce("3");
  expect(await agent.directory(about("3"))).toBe(cwd);
});

test("without a token it sends none, and a script gets its answers before it ends", async () => {
  const w = inProcessWorld();
  const { url } = await w.serve({ mcpServers: {} });
  w.write("state/token", w.env.WORKGATE_TOKEN);
  const input =
    '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}\n{"jsonrpc":"2.0","id":2,"method":"ping"}';
  const answers = async (env: object) =>
    (await w.run(["connect", "--url", url], { input, env } as object)).stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  expect(await answers({})).toMatchObject([
    { id: 1, result: {} },
    { id: 2, result: {} },
  ]);
  expect((await answers({ WORKGATE_TOKEN: undefined }))[0].error.message).toContain("401. Set WORKGATE_TOKEN");
  expect(await w.run(["connect", "--url", "localhost:7733"])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("--url"),
  });
});
