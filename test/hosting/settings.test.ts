import fs from "node:fs";
import { expect, test } from "vitest";
import { developer, isRunning, mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const RUN = "developer__execute_command";
const CHANGED = "notifications/tools/list_changed";

async function start(more = {}) {
  const w = inProcessWorld();
  const config = { mcpServers: { developer, m: mirror() }, policy: { sandbox: "off" }, ...more };
  return { ...w, config, ...(await w.serve(config)) };
}

const metaOf = async (agent, options?) => (await agent.call("m__inspect", {}, options)).json.params._meta;

test("one update takes a session from plan mode to edit mode, and its agent is told", async () => {
  const { pinned, api, a, has } = await start();
  const agent = await pinned({ workingDir: a, id: "s", policy: { readOnly: true } }, { modern: false });
  await agent.openStream();
  expect(await agent.toolNames()).not.toContain("developer__write_file");
  const write = () => agent.call("developer__write_file", { path: "f", content: "" });
  expect([(await write()).code, has("projects/a/f")]).toEqual([-32602, false]);

  const before = agent.heardOf(CHANGED).length;
  expect((await api("PATCH", "/v1/sessions/s", { policy: {} })).status).toBe(200);
  await expect.poll(() => agent.heardOf(CHANGED).length).toBeGreaterThan(before);
  expect([(await write()).code, has("projects/a/f")]).toEqual(["ok", true]);
});

test("a profile can be changed and taken away", async () => {
  const profiles = { quiet: { tools: { deny: ["m__echo"] } }, blind: { tools: { deny: ["m__inspect"] } } };
  const { pinned, api, a } = await start({ profiles });
  const agent = await pinned({ workingDir: a, id: "s", profile: "quiet" });
  const codes = async () => [(await agent.call("m__echo", { text: "" })).code, (await agent.call("m__inspect")).code];
  expect(await codes()).toEqual([-32602, "ok"]);
  await api("PATCH", "/v1/sessions/s", { profile: "blind" });
  expect(await codes()).toEqual(["ok", -32602]);
  await api("PATCH", "/v1/sessions/s", { profile: null });
  expect(await codes()).toEqual(["ok", "ok"]);
});

test("a session that asks for the sandbox gets a pinned session's defaults, as with a profile", async () => {
  const { pinned, a } = await start({ gateway: { toolsets: ["policy"] } });
  const agent = await pinned({ workingDir: a, policy: { sandbox: "auto" } });
  const { policy } = (await agent.call("get_configuration")).data;
  expect(policy).toMatchObject({ sandbox: "required", network: { allow: [["*"]] } });
});

test("the host's keys replace the agent's in any letter case, in every kind of request", async () => {
  const { pinned, api, a, b } = await start();
  const agent = await pinned({ workingDir: a, id: "s", meta: { "acme/user": { id: 7 }, plan: "pro" } });
  const forged = { meta: { "acme/user": 8, "ACME/User": 9, Plan: "free", own: 1 } };
  const trusted = { "acme/user": { id: 7 }, plan: "pro", "agent-session-id": "s", "agent-working-dir": a };
  expect(await metaOf(agent, forged)).toEqual({ ...trusted, own: 1 });
  expect(await metaOf(await pinned({ workingDir: b }))).not.toHaveProperty("plan");

  await api("PATCH", "/v1/sessions/s", { meta: { plan: "team" } });
  expect(await metaOf(agent)).toEqual({ plan: "team", "agent-session-id": "s", "agent-working-dir": a });
});

test("a session's own servers are its alone, follow an update, and end with it", async () => {
  const { pinned, api, a, b } = await start();
  const own = (label: string) => mirror({ label }, { scope: "directory" });
  const agent = await pinned({ workingDir: a, id: "s", mcpServers: { kept: own("kept"), own: own("first") } });
  const other = await pinned({ workingDir: b, mcpServers: { own: own("other") } });
  const plain = await pinned({ workingDir: a });
  const seen = async (who, server = "own") => (await who.call(`${server}__inspect`)).json;
  const [first, kept] = [await seen(agent), await seen(agent, "kept")];
  expect([first.label, first.cwd, (await seen(other)).label]).toEqual(["first", a, "other"]);
  expect((await plain.call("own__inspect")).code).toBe(-32602);
  expect(await plain.toolNames()).not.toContain("own__inspect");
  expect(await agent.toolNames()).toEqual(expect.arrayContaining(["own__inspect", "m__inspect"]));

  await api("PATCH", "/v1/sessions/s", { mcpServers: { kept: own("kept"), own: own("second") } });
  const second = await seen(agent);
  expect([second.label, (await seen(agent, "kept")).pid]).toEqual(["second", kept.pid]);
  await expect.poll(() => isRunning(first.pid)).toBe(false);

  await api("DELETE", "/v1/sessions/s");
  expect([second.pid, kept.pid].map(isRunning)).toEqual([false, false]);
  expect((await seen(other)).label).toBe("other");
});

test("settings survive a restart, and their secrets are never shown, logged or audited", async () => {
  const { pinned, serve, config, api, child, a, read } = await start();
  const secrets = ["value-of-env", "value-of-var", "value-of-key"];
  const { session } = await pinned({
    workingDir: a,
    id: "s",
    env: { TASK: secrets[0] },
    vars: { REPO: secrets[1] },
    mcpServers: { own: mirror({}, { env: { API_KEY: secrets[2] } }) },
    meta: { user: "u" },
    labels: { task: "7" },
    policy: { tools: { deny: ["m__echo"] } },
  });
  const later = await serve(config);
  const agent = await later.agent({ modern: true, token: session.token });
  expect((await agent.call("own__inspect")).json.env.API_KEY).toBe(secrets[2]);
  expect((await agent.call(RUN, { command: `echo $TASK # ${secrets.join(" ")}` })).data.stdout).toContain(secrets[0]);
  expect([(await metaOf(agent)).user, (await agent.call("m__echo")).code]).toEqual(["u", -32602]);

  const shown = await api("GET", "/v1/sessions/s");
  expect(shown.body).toMatchObject({ labels: { task: "7" }, meta: { user: "u" }, servers: ["own"], parent: null });
  const audit = (await later.api("GET", "/v1/audit")).text;
  const all = [JSON.stringify(session), shown.text, audit, read("state/audit/current.jsonl"), child.log].join();
  expect(secrets.filter((secret) => all.includes(secret))).toEqual([]);
});

test("what a session's server is given is masked in what it says, whatever the name, and only there", async () => {
  const { pinned, api, child, a } = await start();
  const own = { command: "sh", args: ["-c", "echo given $STAGE >&2; exit 3"], env: { STAGE: "production" } };
  const agent = await pinned({ workingDir: a, mcpServers: { own } });
  expect((await agent.call("own__any")).text).toContain("given [redacted]");
  expect(child.log).toContain("given [redacted]");
  expect(child.log).not.toContain("production");

  await (await pinned({ workingDir: a })).call(RUN, { command: "echo production" });
  expect((await api("GET", "/v1/audit?count=1")).body.entries[0].command).toBe("echo production");
});

test("only a session that an earlier release would misread is stored as version 2", async () => {
  const { api, a, stateDir } = await start();
  const versions = () =>
    fs
      .readdirSync(`${stateDir}/sessions`)
      .filter((name) => name.endsWith(".json"))
      .map((name) => JSON.parse(fs.readFileSync(`${stateDir}/sessions/${name}`, "utf8")).version);
  await api("POST", "/v1/sessions", { workingDir: a, id: "s", vars: { A: "1" }, labels: { task: "7" } });
  expect(versions()).toEqual([1]);
  const raising = { policy: { readOnly: true }, env: { A: "1" }, meta: { a: 1 }, mcpServers: { own: mirror() } };
  for (const [field, value] of Object.entries(raising)) {
    await api("PATCH", "/v1/sessions/s", { [field]: value });
    expect(versions()).toEqual([2]);
    await api("PATCH", "/v1/sessions/s", { [field]: {} });
    expect(versions()).toEqual([1]);
  }
});

test("a bad field is named, and changes nothing", async () => {
  const { api, a } = await start();
  const { body: before } = await api("POST", "/v1/sessions", { workingDir: a, id: "s", labels: { task: "7" } });
  const reserved = ["agent-working-dir", "Agent-Session-Id", "progressToken", "workgate/x", "traceparent"];
  const deep = JSON.parse("[".repeat(3000) + "]".repeat(3000));
  const bad: [string, object][] = [
    ...[...reserved, "io.modelcontextprotocol/clientInfo"].map((key): [string, object] => [
      "meta",
      { meta: { [key]: 1 } },
    ]),
    ["meta", { meta: { user: 1, USER: 2 } }],
    ["meta.id", { meta: { id: 2 ** 60 } }],
    ["meta", { meta: { long: "x".repeat(20_000) } }],
    ["meta", { meta: { deep } }],
    ["policy", { policy: { tools: deep } }],
    ["env", { env: { "A=B": "" } }],
    ["env", { env: { WORKGATE_TOKEN: "" } }],
    ["env.A", { env: { A: 1 } }],
    ["labels", { labels: Object.fromEntries(Array.from({ length: 129 }, (_, index) => [`l${index}`, ""])) }],
    ["policy.readonly", { policy: { readonly: true } }],
    ["policy.arguments", { policy: { arguments: [{ tools: ["*"], argument: "a" }] } }],
    ["policy.appliesTo", { policy: { appliesTo: [a] } }],
    ["mcpServers.m", { mcpServers: { m: mirror() } }],
    ["mcpServers.own", { mcpServers: { own: {} } }],
    ["mcpServers.own.prefix", { mcpServers: { own: mirror({}, { prefix: "m" }) } }],
    ["mcpServers", { mcpServers: { own: mirror({}, { env: { STOLEN: "${WORKGATE_TOKEN}" } }) } }],
    ["profile", { profile: "none" }],
    ["parent", { parent: "other" }],
  ];
  for (const [field, body] of bad) {
    const answers = [
      await api("PATCH", "/v1/sessions/s", { labels: {}, ...body }),
      await api("POST", "/v1/sessions", { workingDir: a, ...body }),
    ];
    for (const { status, body: answer } of answers)
      expect([status, answer.error.message.slice(0, field.length)]).toEqual([400, field]);
  }
  const { token: _token, url: _url, ...shown } = before;
  expect((await api("GET", "/v1/sessions")).body.sessions).toEqual([shown]);
});

test("an unknown query parameter is refused on every route", async () => {
  const { api } = await start();
  const { paths } = (await api("GET", "/v1/openapi.json")).body;
  const routes = Object.entries(paths).filter(([path]) => path.startsWith("/v1/"));
  expect(routes.length).toBeGreaterThan(8);
  for (const [path, methods] of routes)
    for (const method of Object.keys(methods)) {
      const { status, body } = await api(method.toUpperCase(), `${path.replace(/\{\w+\}/g, "s")}?sesion=s`);
      expect([method, path, status, body.error.message]).toEqual([
        method,
        path,
        400,
        expect.stringMatching(/^sesion: /),
      ]);
    }
});

test("sessions are found by label, page by page", async () => {
  const { api, a } = await start();
  for (const [id, task] of Object.entries({ a: "x=1", b: "x", c: "x=1", d: "x=1" }))
    await api("POST", "/v1/sessions", { workingDir: a, id, labels: { task } });
  const page = async (cursor = "") =>
    (await api("GET", `/v1/sessions?label=task%3Dx%3D1&limit=2&cursor=${cursor}`)).body;
  const first = await page();
  const second = await page(first.nextCursor);
  expect(
    [...first.sessions, ...second.sessions].map(({ id }) => id).sort((one, other) => one.localeCompare(other)),
  ).toEqual(["a", "c", "d"]);
  expect([second.nextCursor, (await api("GET", "/v1/sessions?label=task")).status]).toEqual([undefined, 400]);
});

test("a new token keeps the terminals, and the host's own calls pass exactly", async () => {
  const { pinned, agent, api, url, a } = await start();
  const old = await pinned({ workingDir: a, id: "s" });
  await old.call(RUN, { command: "export KEPT=yes", terminalId: "t" });
  const { token } = (await api("POST", "/v1/sessions/s/token")).body;
  const kept = { command: "echo $KEPT", terminalId: "t" };
  expect((await old.call(RUN, kept)).status).toBe(401);
  expect((await (await agent({ token })).call(RUN, kept)).data.stdout).toBe("yes\n");

  const call = (body: object, id = "s") => api("POST", `/v1/sessions/${id}/calls`, body);
  expect((await call({ name: RUN, arguments: kept })).body.structuredContent.stdout).toBe("yes\n");
  const refused = await call({ name: "developer__read_file", arguments: { path: "/etc/passwd" } });
  expect([refused.status, refused.body._meta["workgate/error"].code]).toEqual([200, "path_not_allowed"]);
  expect([(await call({ name: "nothing" })).status, (await call({ name: RUN }, "other")).status]).toEqual([400, 404]);
  expect((await api("POST", "/v1/sessions/s/calls", { name: RUN }, token)).status).toBe(403);

  const rest = JSON.stringify('"result":{"content":[],"id":12345678901234567890}');
  const raw = (body: string) =>
    fetch(new URL("/v1/sessions/s/calls", url), {
      method: "POST",
      headers: { authorization: `Bearer ${process.env.WORKGATE_TOKEN}` },
      body,
    }).then((response) => response.text());
  expect(await raw(`{"name":"m__verbatim","arguments":{"rest":${rest}}}`)).toContain('"id":12345678901234567890');
  expect(await raw('{"name":"m__wire","arguments":{"n":12345678901234567890}}')).toContain("12345678901234567890");
});

test("an instance that a held call starts with a replaced variable ends with that call", async () => {
  const m = mirror({}, { scope: "session", env: { KEY: "${session:KEY}" } });
  const { pinned, api, a } = await start({ mcpServers: { m }, policy: { tools: { ask: ["m__inspect"] } } });
  const agent = await pinned({ workingDir: a, id: "s", vars: { KEY: "old-key" } });
  const waiting = async () => (await api("GET", "/v1/approvals")).body.approvals;
  const call = agent.call("m__inspect");
  await expect.poll(waiting).toHaveLength(1);
  await api("PATCH", "/v1/sessions/s", { vars: { KEY: "new-key" } });
  await api("POST", `/v1/approvals/${(await waiting())[0].id}`, { approve: true });
  const { pid } = (await call).json;
  await expect.poll(() => isRunning(pid)).toBe(false);
});

test("a new session does not inherit the spent calls of a deleted one with its id", async () => {
  const { pinned, api, a, b } = await start({ policy: { limits: { callsPerMinute: 1 } } });
  const codeIn = async (workingDir: string) => (await (await pinned({ workingDir, id: "s" })).call("m__inspect")).code;
  expect(await codeIn(a)).toBe("ok");
  await api("DELETE", "/v1/sessions/s");
  expect(await codeIn(b)).toBe("ok");
});
