import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { developer, mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { keepProgress, published, sdkClient, textOf } from "../support/sdk-clients.js";

const execute = async (client, command: string) =>
  textOf(await client.callTool({ name: "developer__execute_command", arguments: { command } }));

test.each([
  ["1.x", "stdio"],
  ["1.x", "HTTP"],
  ["2.x modern", "stdio"],
  ["2.x modern", "HTTP"],
] as const)("a %s client on %s uses server-everything and the developer server", async (generation, transport) => {
  const w = inProcessWorld();
  const config = w.config({ mcpServers: { all: published("everything"), developer } });
  const target =
    transport === "stdio"
      ? { args: ["stdio", "--config", config], cwd: w.a, env: w.env }
      : `${(await w.serve(config)).url}?dir=${encodeURIComponent(w.a)}`;
  const client = await sdkClient(generation, target);
  const call = (name: string, input = {}) => client.callTool({ name: `all__${name}`, arguments: input });
  await expect
    .poll(async () => (await client.listTools()).tools.map(({ name }) => name))
    .toEqual(expect.arrayContaining(["all__get-sum", "developer__execute_command"]));

  expect(await execute(client, "pwd")).toContain(w.a);
  expect(textOf(await call("get-sum", { a: 2, b: 40 }))).toContain("42");
  expect(JSON.parse(textOf(await call("get-env"))).GOOSE_WORKING_DIR).toBe(w.a);
  expect(textOf(await call("get-roots-list"))).toContain(w.a);
  expect(textOf(await call("trigger-sampling-request", { prompt: "Hello" }))).toContain("sampled");
  expect((await call("get-structured-content", { location: "Chicago" })).structuredContent).toHaveProperty(
    "temperature",
  );

  keepProgress(client);
  const steps = [];
  const slow = { name: "all__trigger-long-running-operation", arguments: { duration: 0.3, steps: 3 } };
  const options = { onprogress: ({ progress }) => steps.push(progress) };
  await (generation === "1.x" ? client.callTool(slow, undefined, options) : client.callTool(slow, options));
  expect(steps[0]).toBe(1);

  const [{ uri }] = (await client.listResources()).resources;
  expect((await client.readResource({ uri })).contents[0].uri).toBe(uri);
  const { messages } = await client.getPrompt({ name: "all__args-prompt", arguments: { city: "Oslo" } });
  expect(messages[0].content.text).toContain("Oslo");
  const ref = { type: "ref/prompt", name: "all__completable-prompt" };
  expect((await client.complete({ ref, argument: { name: "department", value: "Eng" } })).completion.values).toEqual([
    "Engineering",
  ]);
  await expect(client.callTool({ name: "nobody__x" })).rejects.toMatchObject({ code: -32602 });
});

test("two clients in two worktrees run git status at the same time, and each sees its own branch", async () => {
  const w = inProcessWorld();
  const git = (...args: string[]) =>
    execFileSync("git", ["-c", "user.name=Test", "-c", "user.email=test@example.com", ...args], {
      cwd: w.a,
      env: w.env,
      stdio: "pipe",
    });
  git("init", "--initial-branch", "trunk");
  git("commit", "--allow-empty", "--message", "Begin");
  git("worktree", "add", "-b", "feature", w.b);
  const { url } = await w.serve({ mcpServers: { developer } });
  const clients = await Promise.all([w.a, w.b].map((root) => sdkClient("1.x", url, root)));

  // Neither command goes on until both are running.
  const statuses = Promise.all(
    clients.map((client) => execute(client, "touch here; until [ -e go ]; do sleep 0.05; done; git status")),
  );
  await expect.poll(() => w.has(`${w.a}/here`) && w.has(`${w.b}/here`)).toBe(true);
  for (const tree of [w.a, w.b]) w.write(`${tree}/go`, "");
  expect((await statuses).map((text) => /On branch (\w+)/.exec(text)?.[1])).toEqual(["trunk", "feature"]);
});

test("one server's careless definitions do not cost a client the whole list", async () => {
  const tools = [
    { name: "absent", inputSchema: null },
    { name: "untyped", inputSchema: { properties: {} } },
  ];
  const client = await sdkClient("1.x", (await inProcessWorld().serve({ mcpServers: { m: mirror({ tools }) } })).url);
  expect((await client.listTools()).tools.slice(-2)).toEqual([
    { name: "m__absent", inputSchema: { type: "object" } },
    { name: "m__untyped", inputSchema: { type: "object", properties: {} } },
  ]);
});
