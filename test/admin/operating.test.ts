import { expect, test } from "vitest";
import { z } from "zod";
import { mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const asking = { mcpServers: { m: mirror() }, policy: { tools: { ask: ["m__wire"] } } };

test("a held call is shown exactly, and decided once", async () => {
  const { serve, a } = inProcessWorld();
  const { api, pinned } = await serve(asking);
  const agent = await pinned({ workingDir: a, id: "s" });
  const exact = '{"big":9007199254740993,"price":1.10}';
  for (const approve of [true, false]) {
    const held = agent.call("m__wire", { x: 0 }, { rewrite: (text) => text.replace('{"x":0}', exact) });
    await expect.poll(async () => (await api("GET", "/v1/approvals")).text).toContain(`"arguments":${exact}`);
    const [approval] = (await api("GET", "/v1/approvals")).body.approvals;
    const decide = async (body) => (await api("POST", `/v1/approvals/${approval.id}`, body)).status;
    expect(approval).toMatchObject({ session: "s", tool: "m__wire", workingDir: a });
    expect([await decide({}), await decide({ approve: "false" })]).toEqual([400, 400]);
    expect([await decide({ approve }), await decide({ approve })]).toEqual([200, 404]);
    expect((await held).code).toBe(approve ? "ok" : "approval_denied");
  }
  expect((await api("GET", "/v1/approvals")).body).toEqual({ approvals: [] });
});

test("arguments with invisible characters stay the same JSON value", async () => {
  const { serve, a } = inProcessWorld();
  const { api, pinned } = await serve(asking);
  const input = { text: 'a\u202eb\u007f\u0085\u2028\u{e0041}\\u0041"\n\t\u001b[2J 🙂' };
  void (await pinned({ workingDir: a, id: "s" })).call("m__wire", input);
  await expect.poll(async () => (await api("GET", "/v1/approvals")).body.approvals[0]?.arguments).toEqual(input);
  await api("DELETE", "/v1/sessions/s");
  expect((await api("GET", "/v1/approvals")).body.approvals).toEqual([]);
});

test("servers are shown with their state, instances and last error", async () => {
  const { serve, a, b } = inProcessWorld();
  const broken = { command: process.execPath, args: ["-e", "console.error('no licence'); process.exit(3)"] };
  const { api, agent } = await serve({
    mcpServers: { m: mirror({}, { scope: "directory" }), broken, unset: mirror({}, { env: { KEY: "${NOT_SET}" } }) },
  });
  const servers = async () => (await api("GET", "/v1/servers")).body.servers;
  expect((await servers())[0]).toMatchObject({ state: "stopped", instances: 0, tools: null });
  const client = await agent({ modern: true });
  const tools = (await client.toolNames({ dir: a })).filter((name) => name.startsWith("m__")).length;
  for (const dir of [a, b]) await client.directory({ dir });
  await expect.poll(servers).toMatchObject([
    { name: "m", scope: "directory", state: "running", instances: 2, tools, lastError: null },
    { name: "broken", state: "failed", instances: 0, lastError: expect.stringContaining("no licence") },
    { name: "unset", state: "unavailable", lastError: expect.stringContaining("NOT_SET") },
  ]);
});

test("the audit gives the latest calls, of all sessions or of one", async () => {
  const { serve, a, b } = inProcessWorld();
  const { api, pinned } = await serve(asking);
  const [one, two] = [await pinned({ workingDir: a, id: 'o"ne' }), await pinned({ workingDir: b, id: "two" })];
  await one.directory();
  await one.call("m__echo", {}, { dir: b });
  await two.directory();
  const read = async (query: string) =>
    (await api("GET", `/v1/audit?${query}`)).body.entries.map(({ session, decision }) => `${session} ${decision}`);
  expect(await read("")).toEqual(['o"ne allow', 'o"ne deny', "two allow"]);
  expect(await read("count=2")).toEqual(['o"ne deny', "two allow"]);
  expect(await read("count=1&session=o%22ne")).toEqual(['o"ne deny']);
  expect(await read("session=tw")).toEqual([]);
  expect((await api("GET", "/v1/audit?count=-1")).status).toBe(400);
});

test("the OpenAPI description matches what is sent and answered", async () => {
  const { serve, a } = inProcessWorld();
  const { api, pinned } = await serve(asking);
  const { paths } = (await api("GET", "/v1/openapi.json")).body;
  const schemaOf = ({ content }) => content["application/json"].schema;
  const request = { workingDir: a, id: "s", ttlSeconds: 60, vars: { KEY: "value" } };
  const agent = await pinned(request);
  await agent.directory();
  void agent.call("m__wire");
  await expect.poll(async () => (await api("GET", "/v1/approvals")).body.approvals).toHaveLength(1);

  const { requestBody, responses } = paths["/v1/sessions"].post;
  expect(schemaOf(requestBody)).toMatchObject({ required: ["workingDir"], additionalProperties: false });
  expect(z.fromJSONSchema(schemaOf(requestBody)).parse(request)).toEqual(request);
  expect(Object.keys(schemaOf(responses[201]).properties).sort()).toEqual(Object.keys(agent.session).sort());
  expect(Object.keys(responses).join()).toBe("201,400,401,403,409,413,429,503");
  expect(paths["/v1/sessions"].get.parameters[0]).toMatchObject({
    name: "limit",
    schema: { type: "integer", maximum: 1000 },
  });
  for (const path of ["/v1/sessions", "/v1/sessions/{id}", "/v1/approvals", "/v1/servers", "/v1/audit", "/readyz"]) {
    const { body } = await api("GET", path.replace("{id}", "s"));
    expect(z.fromJSONSchema(schemaOf(paths[path].get.responses[200])).parse(body)).toEqual(body);
  }
  await api("DELETE", "/v1/sessions/s");
});
