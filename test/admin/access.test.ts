import { expect, test } from "vitest";
import { mirror, OWNER_TOKEN, world } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const settings = { mcpServers: { m: mirror() } };
const failure = (code: string) => ({ error: { code, message: expect.any(String) } });

test("every described route but the probes is the owner's alone, and none may be cached", async () => {
  const { serve, a } = inProcessWorld();
  const { api, pinned } = await serve(settings);
  const { token, id } = (await pinned({ workingDir: a })).session;
  const open = [];
  for (const [path, operations] of Object.entries((await api("GET", "/v1/openapi.json")).body.paths)) {
    for (const [name, { security }] of Object.entries(operations)) {
      const send = (bearer) => api(name.toUpperCase(), path.replace("{id}", id), undefined, bearer);
      const [none, wrong, session] = [await send(null), await send(`${OWNER_TOKEN}x`), await send(token)];
      for (const { headers } of [none, wrong, session]) expect(headers.get("cache-control")).toBe("no-store");
      if (security) open.push([path, none.status]);
      if (security) continue;
      expect([path, none.status, wrong.status, session.status]).toEqual([path, 401, 401, 403]);
      expect([none.body, session.body]).toEqual([failure("unauthorized"), failure("forbidden")]);
      expect(none.headers.get("www-authenticate")).toBe("Bearer");
    }
  }
  expect(open).toEqual([
    ["/healthz", 200],
    ["/readyz", 200],
  ]);
  expect((await api("GET", `/v1/sessions/${id}`)).status).toBe(200);
});

test("an unknown route or method is a 404 in the same form", async () => {
  const { api } = await inProcessWorld().serve(settings);
  for (const [method, path] of [
    ["GET", "/v1/nothing"],
    ["PUT", "/v1/sessions"],
    ["GET", "/v1/sessions/a/b"],
    ["GET", "/v1/sessions/%E0%A4%A"],
    ["DELETE", "/v1/sessions/"],
  ]) {
    const { status, body, headers } = await api(method, path);
    expect([path, status, body, headers.get("cache-control")]).toEqual([path, 404, failure("not_found"), "no-store"]);
  }
});

test("--no-auth opens none of the API, and makes no pinned session", async () => {
  const { serve, a } = inProcessWorld();
  const { api } = await serve(settings, { args: ["--no-auth"] });
  expect((await api("GET", "/v1/sessions", undefined, null)).status).toBe(401);
  expect(await api("POST", "/v1/sessions", { workingDir: a })).toMatchObject({
    status: 403,
    body: failure("forbidden"),
  });
  expect((await api("GET", "/v1/sessions")).body).toEqual({ sessions: [] });
});

test("while it drains, the gateway is alive but not ready, and a held call can still be approved", async () => {
  const { serve, a } = world();
  const { api, pinned, child } = await serve({ ...settings, policy: { tools: { ask: ["m__echo"] } } });
  const held = (await pinned({ workingDir: a })).call("m__echo", { text: "late" });
  await expect.poll(async () => (await api("GET", "/v1/approvals")).body.approvals).toHaveLength(1);
  child.kill("SIGTERM");
  await expect.poll(() => api("GET", "/readyz")).toMatchObject({ status: 503, body: failure("server_unavailable") });
  expect((await api("GET", "/healthz")).status).toBe(200);
  expect((await api("POST", "/v1/sessions", { workingDir: a })).status).toBe(503);
  const [{ id }] = (await api("GET", "/v1/approvals")).body.approvals;
  await api("POST", `/v1/approvals/${id}`, { approve: true });
  expect([(await held).text, await child.exited]).toEqual(["late", 0]);
});
