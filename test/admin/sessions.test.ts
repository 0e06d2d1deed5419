import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { mcpUrlFor } from "../../src/admin/public-url.js";
import { mirror, OWNER_TOKEN } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const settings = { mcpServers: { m: mirror() }, profiles: { reviewer: { tools: { allow: ["m__inspect"] } } } };
const time = expect.stringMatching(/^\d{4}-.*Z$/);

test("a session is shown as it is now, without its token or variables", async () => {
  const { serve, a, b, dir, link } = inProcessWorld();
  const [reported, moved] = [dir("projects/a/one"), dir("projects/a/two")];
  const { api, pinned, url } = await serve(settings);
  const agent = await pinned({ id: "s", workingDir: pathToFileURL(link("alias", a)).href, vars: { KEY: "s3cret" } });
  const info = {
    id: "s",
    pinned: true,
    stored: true,
    profile: null,
    createdAt: time,
    usedAt: time,
    expiresAt: null,
    parent: null,
    labels: {},
    meta: {},
    policy: null,
    servers: [],
    agent: null,
    branch: null,
    connected: false,
    calls: [],
    processes: [],
    ports: [],
  };
  const shown = async () => (await api("GET", "/v1/sessions/s")).body;
  expect(agent.session).toEqual({ ...info, root: a, workingDir: a, url, token: expect.any(String) });

  await agent.directory({ dir: reported });
  expect(await shown()).toEqual({ ...info, root: a, workingDir: reported });
  await agent.call("set_current_directory", { path: moved });
  expect((await api("GET", "/v1/sessions")).body).toEqual({ sessions: [{ ...info, root: a, workingDir: moved }] });

  const changed = await api("PATCH", "/v1/sessions/s", { workingDir: b, ttlSeconds: 600 });
  expect([changed.status, changed.body]).toEqual([200, { ...info, root: b, workingDir: b, expiresAt: time }]);
  expect(await agent.directory()).toBe(b);
  expect((await api("PATCH", "/v1/sessions/s", {})).body.expiresAt).toBe(changed.body.expiresAt);
  expect((await api("PATCH", "/v1/sessions/s", { ttlSeconds: null })).body.expiresAt).toBeNull();

  expect(await api("DELETE", "/v1/sessions/s")).toMatchObject({ status: 204, text: "" });
  for (const method of ["GET", "PATCH", "DELETE"])
    expect((await api(method, "/v1/sessions/s", method === "PATCH" ? {} : undefined)).status).toBe(404);
});

test("a bad request gets a 400 that names the field and quotes no variable", async () => {
  const { serve, a, outside, projects, write } = inProcessWorld();
  const { api } = await serve({ ...settings, workspace: { allowedPaths: [projects] } });
  const many = Object.fromEntries(Array.from({ length: 129 }, (_, index) => [`V${index}`, ""]));
  const cases: [object, RegExp, string?][] = [
    [{ workingDir: undefined }, /^workingDir: this is missing/],
    [{ workingDir: 7 }, /^workingDir: /],
    [{ workingDir: "relative" }, /^workingDir: /, "directory_invalid"],
    [{ workingDir: `${a}/absent` }, /^workingDir: /, "directory_invalid"],
    [{ workingDir: `${a}\0` }, /^workingDir: /, "directory_invalid"],
    [{ workingDir: write("projects/file", "") }, /^workingDir: /, "directory_invalid"],
    [{ workingDir: outside }, /^workingDir: .*allowedPaths/, "directory_not_allowed"],
    [{ ttl: 5 }, /^ttl: unknown key. Did you mean "ttlSeconds"/],
    [{ profile: "reviwer" }, /^profile: .*reviewer/],
    ...["", ".", "..", "a\0", "\ud800", "x".repeat(5000), 7].map((id): [object, RegExp] => [{ id }, /^id: /]),
    ...[0, -1, "60", 1e300].map((ttlSeconds): [object, RegExp] => [{ ttlSeconds }, /^ttlSeconds: /]),
    [{ vars: { KEY: "s3cret\0" } }, /^vars.KEY: .*NUL/],
    [{ vars: { KEY: ["s3cret"] } }, /^vars.KEY: /],
    ...[
      "s3cret",
      ["s3cret"],
      { "KEY=s3cret": "" },
      JSON.parse('{"__proto__":"s3cret"}'),
      many,
      { KEY: "é".repeat(50_000) },
    ].map((vars): [object, RegExp] => [{ vars }, /^vars: /]),
  ];
  for (const [fields, message, code = "invalid_arguments"] of cases) {
    const { status, body, text } = await api("POST", "/v1/sessions", { workingDir: a, ...fields });
    expect([status, body]).toEqual([400, { error: { code, message: expect.stringMatching(message) } }]);
    expect(text).not.toContain("s3cret");
  }
  for (const query of ["limit=0", "limit=1001", "limit=x", "limit=1&limit=2", "cursor=x", "page=2"]) {
    const { status, body } = await api("GET", `/v1/sessions?${query}`);
    expect([status, body.error.message.split(":")[0]]).toEqual([400, query.split("=")[0]]);
  }
  expect((await api("PATCH", "/v1/sessions/s", { parent: "other" })).body.error.message).toMatch(/^parent: unknown/);
  expect((await api("GET", "/v1/sessions")).body.sessions).toEqual([]);
});

test("a body is bounded, must be a JSON object, and needs no content type", async () => {
  const { serve, a } = inProcessWorld();
  const { url } = await serve(settings);
  const post = async (body) => {
    const headers = { authorization: `Bearer ${OWNER_TOKEN}` };
    const response = await fetch(new URL("/v1/sessions", url), { method: "POST", headers, body, duplex: "half" });
    const text = await response.text();
    expect(text).not.toContain("s3cret");
    return response.status;
  };
  const good = JSON.stringify({ workingDir: a });
  const long = good + " ".repeat(3 << 20);
  for (const body of ["", "s3cret", "[]", "null", Buffer.from([0x22, 0xff, 0x22]), "[".repeat(200_000)])
    expect(await post(body)).toBe(400);
  expect([await post(long), await post(new Blob([long]).stream())]).toEqual([413, 413]);
  expect([await post(good), await post(`\ufeff${good}`)]).toEqual([201, 201]);
});

test("any id can be addressed", async () => {
  const { serve, a } = inProcessWorld();
  const { api } = await serve(settings);
  const ids = [
    "a/b",
    "../up",
    "a b+c",
    "100%",
    "%2F",
    "%25",
    "?q#f",
    "line\nbreak",
    "日本語 🙂",
    "__proto__",
    "Case",
    "case",
    "a\\b",
    "...",
  ];
  for (const id of ids) expect((await api("POST", "/v1/sessions", { workingDir: a, id })).status).toBe(201);
  for (const id of ids) {
    const path = `/v1/sessions/${encodeURIComponent(id)}`;
    expect([id, (await api("DELETE", path, undefined, null)).status]).toEqual([id, 401]);
    expect((await api("GET", path)).body.id).toBe(id);
    expect((await api("DELETE", path)).status).toBe(204);
  }
});

test("an id goes to one session, however many ask at once, and never to a name in use", async () => {
  const { serve, a } = inProcessWorld();
  const { api, agent } = await serve(settings);
  const create = async (id: string) => (await api("POST", "/v1/sessions", { workingDir: a, id })).status;
  const statuses = await Promise.all(Array.from({ length: 8 }, () => create("raced")));
  expect(statuses.toSorted((one, other) => one - other)).toEqual([201, ...Array(7).fill(409)]);
  await (await agent({ query: { session: "named", profile: "reviewer" } })).directory({ dir: a });
  expect(await create("named")).toBe(409);
  expect((await api("PATCH", "/v1/sessions/named", { workingDir: a })).status).toBe(409);
  expect([(await api("DELETE", "/v1/sessions/named")).status, await create("named")]).toEqual([204, 201]);
});

test("paging gives each session once, though others are deleted meanwhile", async () => {
  const { serve, a } = inProcessWorld();
  const { api, agent } = await serve(settings);
  const made = Array.from({ length: 7 }, (_, index) => `s${index}`);
  for (const id of made) await api("POST", "/v1/sessions", { workingDir: a, id });
  for (const client of [await agent(), await agent(), await agent()])
    made.push((await client.call("m__inspect")).json.params._meta["agent-session-id"]);
  const pages: string[][] = [];
  for (let cursor = ""; cursor !== undefined; ) {
    const { body } = await api("GET", `/v1/sessions?limit=2&cursor=${cursor}`);
    pages.push(body.sessions.map(({ id }) => id));
    await api("DELETE", `/v1/sessions/${body.sessions[1].id}`);
    cursor = body.nextCursor;
  }
  expect([pages.length, pages.flat().sort()]).toEqual([5, made.sort()]);
});

test("an operator sees where unnamed sessions work, and can end one", async () => {
  const { serve, a, b, received, journal } = inProcessWorld();
  const { api, agent } = await serve({ mcpServers: { m: mirror({ journal }) } });
  const [legacy, stateless] = [await agent({ roots: [a] }), await agent({ modern: true, query: { dir: b } })];
  const held = legacy.call("m__hold");
  await stateless.directory();
  await expect.poll(() => received("tools/call")).toHaveLength(2);
  const { body, text } = await api("GET", "/v1/sessions");
  const [first, second] = [a, b].map((root) => body.sessions.find((session) => session.root === root));
  expect([first, second]).toMatchObject([a, b].map((workingDir) => ({ workingDir, pinned: false, stored: false })));
  expect(text).not.toContain(legacy.headers["mcp-session-id"]);
  expect((await api("POST", "/v1/sessions", { workingDir: a, id: first.id })).status).toBe(409);

  expect((await api("DELETE", `/v1/sessions/${first.id}`)).status).toBe(204);
  expect([(await held).code, (await legacy.call("m__inspect")).code]).toEqual(["session_required", "session_required"]);
  expect((await api("GET", "/v1/sessions")).body.sessions).toMatchObject([{ id: second.id }]);
});

test.each([
  ["http://0.0.0.0:7733", {}, "http://127.0.0.1:7733/mcp"],
  ["http://[::]:7733", {}, "http://[::1]:7733/mcp"],
  ["https://gateway.test", {}, "https://gateway.test/mcp"],
  ["http://gateway.test", { "x-forwarded-proto": "https" }, "https://gateway.test/mcp"],
  [
    "http://localhost:7733",
    { "x-forwarded-host": "a.test, b.test", "x-forwarded-prefix": "/wg/" },
    "http://a.test/wg/mcp",
  ],
  [
    "http://localhost:7733",
    { forwarded: 'for=x;Proto=https;host="a.test:8443", host=b.test' },
    "https://a.test:8443/mcp",
  ],
  ["http://localhost:7733", { "x-forwarded-host": "no good", "x-forwarded-proto": "ftp" }, "http://localhost:7733/mcp"],
])("a host that came by %s with %j is given %s", (origin, headers, expected) => {
  expect(mcpUrlFor(new Request(`${origin}/v1/sessions`, { headers }))).toBe(expected);
});

test("a named session whose profile has left the configuration keeps its name, and can be fetched and deleted", async () => {
  const w = inProcessWorld();
  await (await w.stdio(settings, { args: ["--session", "s", "--profile", "reviewer"] })).directory({ dir: w.a });
  const { api } = await w.serve({ mcpServers: {} });
  expect((await api("GET", "/v1/sessions/s")).body).toMatchObject({ profile: "reviewer", workingDir: w.a });
  expect((await api("POST", "/v1/sessions", { id: "s", workingDir: w.b })).status).toBe(409);
  expect((await api("DELETE", "/v1/sessions/s")).status).toBe(204);
  expect((await api("GET", "/v1/sessions")).body.sessions).toEqual([]);
});
