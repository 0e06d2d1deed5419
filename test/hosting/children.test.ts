import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { developer, isRunning, mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { hostWorld, inspect } from "../support/library.js";
import { lacks } from "../support/needs.js";

async function start(more = {}) {
  const w = inProcessWorld();
  const config = {
    mcpServers: { developer, m: mirror({}, { scope: "session" }) },
    policy: { sandbox: "off" },
    ...more,
  };
  return { ...w, config, web: w.dir("projects/a/web"), ...(await w.serve(config)) };
}

test("a child inherits its parent's settings but not its labels, and its own values win", async () => {
  const { pinned, a, web } = await start();
  const settings = {
    env: { A: "top", B: "top" },
    meta: { user: "u", role: "top" },
    mcpServers: { own: mirror({}, { scope: "directory" }) },
  };
  await pinned({ workingDir: a, id: "top", labels: { task: "7" }, ...settings });
  const child = await pinned({ workingDir: web, id: "sub", parent: "top", env: { B: "sub" }, meta: { ROLE: "sub" } });
  expect(child.session).toMatchObject({ parent: "top", labels: {}, root: web });
  expect((await child.call("developer__execute_command", { command: "echo $A $B" })).data.stdout).toBe("top sub\n");
  const { params, cwd } = (await child.call("own__inspect")).json;
  expect([cwd, params._meta]).toEqual([
    web,
    { user: "u", ROLE: "sub", "agent-session-id": "sub", "agent-working-dir": web },
  ]);
});

test("a child cannot be made, moved or left outside its parent's root", async () => {
  const { pinned, api, a, b, web } = await start({ gateway: { toolsets: ["policy"] } });
  await pinned({ workingDir: a, id: "top" });
  const child = await pinned({ workingDir: web, id: "sub", parent: "top" });
  expect((await api("POST", "/v1/sessions", { workingDir: b, parent: "top" })).status).toBe(400);
  expect((await api("PATCH", "/v1/sessions/sub", { workingDir: b })).status).toBe(400);
  expect((await child.call("add_allowed_directory", { path: b })).code).toBe("path_not_allowed");

  await api("PATCH", "/v1/sessions/top", { workingDir: b });
  expect((await child.call("m__inspect")).code).toBe("directory_not_allowed");
  await api("PATCH", "/v1/sessions/sub", { workingDir: b });
  expect(await child.directory()).toBe(b);
});

test("a child cannot widen its parent's rule by changing a variable", async () => {
  const { pinned, a } = await start({
    policy: { arguments: [{ tools: ["m__*"], argument: "repo", allow: ["${session:REPO}"] }] },
  });
  await pinned({ workingDir: a, id: "top", vars: { REPO: "api" } });
  const heir = await pinned({ workingDir: a, parent: "top" });
  const rogue = await pinned({ workingDir: a, parent: "top", vars: { REPO: "web" } });
  expect((await heir.call("m__inspect", { repo: "api" })).code).toBe("ok");
  expect((await rogue.call("m__inspect", { repo: "web" })).code).toBe("argument_not_allowed");
});

test("narrowing a grant, in a child or a profile, sheds no exclusion that counts from it", async () => {
  const { serve, dir, write, a } = inProcessWorld();
  const files = ["data/private/key", "data/team/plans/key", "data/team/notes"].map((name) => write(name, ""));
  const only = (...names: string[]) => ({ paths: { readable: names.map(dir) } });
  const { pinned } = await serve({
    mcpServers: { developer },
    policy: { ...only("data"), exclude: { patterns: ["/private/", "/plans/"] } },
    profiles: { narrow: only("data/private", "data/team") },
  });
  const codes = async (settings: object) => {
    const agent = await pinned({ workingDir: a, ...settings });
    return Promise.all(files.map(async (path) => (await agent.call("developer__read_file", { path })).code));
  };
  expect(await codes({ id: "top", profile: "narrow" })).toEqual(["path_excluded", "path_excluded", "ok"]);
  const child = { parent: "top", policy: only("data/private", "data/team/plans") };
  expect(await codes(child)).toEqual(["path_excluded", "path_excluded", "path_not_allowed"]);
});

test.skipIf(lacks("sandbox"))("a child's root or grant in a secret folder opens none of it to commands", async () => {
  const { serve, dir, write, has, a } = inProcessWorld();
  const [inRoot, inGrant] = ["projects/a/vault/deep", "data/vault/deep"].map(dir);
  for (const name of ["projects/a/vault/deep/key", "data/vault/deep/key"]) write(name, "s3cret");
  execFileSync("git", ["init", "-q", a]);
  const policy = { paths: { writable: [dir("data")] }, exclude: { secrets: ["/vault/"] } };
  const { pinned } = await serve({ mcpServers: { developer }, policy });
  await pinned({ workingDir: a, id: "top" });
  const child = await pinned({ workingDir: inRoot, parent: "top", policy: { paths: { writable: [inGrant] } } });
  const command = `echo ${inRoot} ${inGrant} | xargs -n 1 sh -c 'cat $0/key; touch $0/new'; echo ran`;
  expect((await child.call("developer__execute_command", { command })).data.stdout).toBe("ran\n");
  expect(["projects/a/vault/deep/new", "data/vault/deep/new"].filter(has)).toEqual([]);
});

test("a child's processes end when its parent is moved, also if it still lies within that", async () => {
  const { pinned, api, a, web } = await start();
  await pinned({ workingDir: a, id: "top" });
  const child = await pinned({ workingDir: web, parent: "top" });
  const run = () => child.call("developer__execute_command", { command: "echo $$", terminalId: "t" });
  const pid = Number((await run()).data.stdout);
  expect(isRunning(pid)).toBe(true);
  await api("PATCH", "/v1/sessions/top", { workingDir: web });
  await expect.poll(() => isRunning(pid)).toBe(false);
  expect(await run()).toMatchObject({ code: "state_lost", text: expect.stringContaining("moved its parent") });
  expect((await run()).code).toBe("ok");
});

test("a child cannot take an inherited prefix, and goes on working if its parent takes one of its own", async () => {
  const { pinned, api, a } = await start();
  await pinned({ workingDir: a, id: "top", mcpServers: { one: mirror() } });
  const taking = { workingDir: a, parent: "top", mcpServers: { two: mirror({}, { prefix: "one" }) } };
  expect((await api("POST", "/v1/sessions", taking)).body.error.message).toMatch(/^mcpServers\.two\.prefix: /);

  const child = await pinned({ workingDir: a, parent: "top", mcpServers: { two: mirror() } });
  expect((await child.call("two__inspect")).code).toBe("ok");
  const update = await api("PATCH", "/v1/sessions/top", { mcpServers: { one: mirror({}, { prefix: "two" }) } });
  expect([update.status, (await child.call("m__inspect")).code]).toEqual([200, "ok"]);
});

test("a family shares its parent's budget of calls", async () => {
  const { pinned, a } = await start();
  const top = await pinned({ workingDir: a, id: "top", policy: { limits: { callsPerMinute: 3 } } });
  const one = await pinned({ workingDir: a, parent: "top", policy: { limits: { callsPerMinute: 1 } } });
  const two = await pinned({ workingDir: a, parent: "top" });
  const codes = [];
  for (const agent of [one, one, two, top, two, top]) codes.push((await agent.call("get_current_directory")).code);
  expect(codes).toEqual(["ok", "busy", "ok", "ok", "busy", "busy"]);
});

test("descendants end with their parent, and a new session of that id does not bring them back", async () => {
  const { pinned, api, a } = await start();
  await pinned({ workingDir: a, id: "top" });
  await pinned({ workingDir: a, id: "sub", parent: "top" });
  const leaf = await pinned({ workingDir: a, id: "leaf", parent: "sub" });
  const { pid } = (await leaf.call("m__inspect")).json;
  await api("DELETE", "/v1/sessions/top");
  expect([isRunning(pid), (await api("GET", "/v1/sessions")).body.sessions]).toEqual([false, []]);
  await pinned({ workingDir: a, id: "top" });
  expect((await leaf.call("m__inspect")).status).toBe(401);
});

test("a child ends when its parent's time is up", async () => {
  const { pinned, api, a } = await start();
  await pinned({ workingDir: a, id: "top" });
  const child = await pinned({ workingDir: a, id: "sub", parent: "top" });
  await api("PATCH", "/v1/sessions/top", { ttlSeconds: 0.05 });
  await expect.poll(async () => (await child.call("get_current_directory")).status).toBe(401);
  expect((await api("GET", "/v1/sessions")).body.sessions).toEqual([]);
});

test("a family has a greatest depth", async () => {
  const { api, a } = await start();
  const statuses = [];
  for (let depth = 0; depth < 9; depth++) {
    const parent = depth === 0 ? undefined : `s${depth - 1}`;
    statuses.push((await api("POST", "/v1/sessions", { workingDir: a, id: `s${depth}`, parent })).status);
  }
  expect(statuses).toEqual([...Array(8).fill(201), 400]);
});

const TOOLS = ["m__echo", "m__inspect", "m__wire"];
const PLACES = ["projects/a", "projects/a/x", "projects/a/x/y", "projects/b"];
const IDS = ["p", "q", "r", "s", "t"];
const permits = ({ allow = TOOLS, deny = [] }, tool: string) => allow.includes(tool) && !deny.includes(tool);
const isInside = (root: string, path: string) => `${path}/`.startsWith(`${root}/`);

const rules = fc.record(
  { allow: fc.subarray(TOOLS, { minLength: 2 }), deny: fc.subarray(TOOLS, { maxLength: 1 }) },
  { requiredKeys: [] },
);
const step = fc.record({
  kind: fc.constantFrom("create", "create", "adopt", "adopt", "adopt", "narrow", "narrow", "move", "rotate", "delete"),
  id: fc.constantFrom(...IDS),
  parent: fc.constantFrom(...IDS),
  place: fc.nat(PLACES.length - 1),
  rules,
  node: fc.nat(1),
});

test.each([1, 2])("random families on two gateways do just what a model of them says (seed %i)", async (seed) => {
  const { open, dir } = hostWorld();
  const places = PLACES.map(dir);
  const config = { mcpServers: { m: mirror() } };
  const nodes = [await open(config), await open(config)];
  const models = new Map<string, { root: string; parent?: string; rules; token: string }>();
  const lineage = (id?: string) => (id === undefined ? [] : [...lineage(models.get(id).parent), models.get(id)]);
  const isAllowed = (id: string, tool: string) => lineage(id).every((each) => permits(each.rules, tool));
  const isHoused = (id: string) =>
    lineage(id).every(({ root, parent }) => !parent || isInside(models.get(parent).root, root));
  const succeeds = (work: Promise<unknown>) =>
    work.then(
      () => true,
      () => false,
    );
  const revoked: string[] = [];
  const seen = new Set<string>();

  for (const { kind, id, parent: other, place, rules, node } of fc.sample(fc.noBias(step), { seed, numRuns: 120 })) {
    const { sessions } = nodes[node];
    const [model, root] = [models.get(id), places[place]];
    if (kind === "create" || kind === "adopt") {
      const parent = kind === "adopt" ? other : undefined;
      const made = sessions.create({ id, parent, workingDir: root, policy: { tools: rules } });
      expect(await succeeds(made)).toBe(
        !model && (!parent || (models.has(parent) && isInside(models.get(parent).root, root))),
      );
      if (await succeeds(made)) models.set(id, { root, parent, rules, token: (await made).token });
    } else if (kind === "narrow") {
      expect(await succeeds(sessions.update(id, { policy: { tools: rules } }))).toBe(Boolean(model));
      if (model) model.rules = rules;
    } else if (kind === "move") {
      const fits = Boolean(model) && (!model.parent || isInside(models.get(model.parent).root, root));
      expect(await succeeds(sessions.update(id, { workingDir: root }))).toBe(fits);
      if (fits) model.root = root;
    } else if (model && kind === "rotate") {
      revoked.push(model.token);
      model.token = (await sessions.rotateToken(id)).token;
    } else if (model) {
      await sessions.delete(id);
      for (const each of [...models.keys()].filter((each) => lineage(each).includes(model))) {
        revoked.push(models.get(each).token);
        if (each !== id) seen.add("cascade");
        models.delete(each);
      }
    }

    // The other gateway has heard of nothing but through the store.
    const witness = nodes[1 - node].sessions;
    for (const token of revoked.splice(0)) expect(await succeeds(witness.resume(token))).toBe(false);
    for (const [each, { token, root: expected, rules: own }] of models) {
      const session = await witness.resume(token);
      if (!isHoused(each)) {
        expect((await session.callTool("m__inspect"))._meta["workgate/error"].code).toBe("directory_not_allowed");
        seen.add("outside");
        continue;
      }
      const listed = (await session.listTools()).map(({ name }) => name).filter((name) => TOOLS.includes(name));
      expect(listed.sort()).toEqual(TOOLS.filter((tool) => isAllowed(each, tool)));
      if (isAllowed(each, "m__inspect")) expect((await inspect(session)).directory).toBe(expected);
      else await expect(session.callTool("m__inspect")).rejects.toMatchObject({ code: -32602 });
      if (listed.length < TOOLS.filter((tool) => permits(own, tool)).length) seen.add("inherited");
    }
  }
  expect([...seen].sort()).toEqual(["cascade", "inherited", "outside"]);
});
