import { expect, test } from "vitest";
import { developer, mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const m = mirror();

test("lockRoot leaves only the move out of not set, and those inside the root", async () => {
  const w = inProcessWorld();
  const sub = w.dir("projects/a/sub");
  const config = w.config({ mcpServers: { m }, workspace: { allowedPaths: [w.projects], lockRoot: true } });
  const agent = await w.stdio(config);
  const codes = [];
  for (const path of [w.outside, w.a, w.b, "..", "sub", "..", sub])
    codes.push((await agent.call("set_current_directory", { path })).code);
  const refused = "directory_not_allowed";
  expect(codes).toEqual([refused, "ok", refused, refused, "ok", "ok", "ok"]);
  expect([await agent.directory(), await agent.directory({ dir: w.b })]).toEqual([sub, w.b]);
});

test("two processes that share a name see each other's reports and moves", async () => {
  const w = inProcessWorld();
  const sub = w.dir("projects/a/sub");
  const config = w.config({ mcpServers: { m } });
  const open = (cwd: string) => w.stdio(config, { cwd, args: ["--session", "s"] });
  const one = await open(w.a);
  await one.call("set_current_directory", { path: "sub" });
  const two = await open(w.b);
  expect([await two.directory(), await one.directory()]).toEqual([sub, sub]);
  expect([await two.directory({ dir: w.b }), await one.directory()]).toEqual([w.b, w.b]);
  expect([await one.directory({ dir: w.a }), await two.directory()]).toEqual([w.a, w.a]);
});

test("a scaffolded project is its root's, in later sessions too, and only a move goes there", async () => {
  const w = inProcessWorld();
  const config = w.config({ mcpServers: { developer, m }, workspace: { projectCommands: ["mkdir"] } });
  const scaffold = async (agent) => (await agent.call("developer__execute_command", { command: "mkdir app" })).code;
  const first = await w.stdio(config, { cwd: w.a });
  expect([await scaffold(first), await first.directory()]).toEqual(["ok", w.a]);

  const [later, other] = [await w.stdio(config, { cwd: w.a }), await w.stdio(config, { cwd: w.b })];
  expect((await later.call("get_current_directory")).data.projects).toEqual([{ name: "app", path: `${w.a}/app` }]);
  expect((await later.call("set_current_directory", { project: "app" })).code).toBe("ok");
  expect([await later.directory(), await scaffold(later)]).toEqual([`${w.a}/app`, "project_exists"]);
  expect((await other.call("set_current_directory", { project: "app" })).code).toBe("not_found");
  for (const input of [{}, { path: ".", project: "app" }])
    expect((await later.call("set_current_directory", input)).code).toBe("invalid_arguments");
});
