import { once } from "node:events";
import fs from "node:fs";
import type { AddressInfo } from "node:net";
import tls from "node:tls";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { createGateway } from "../../dist/index.js";
import { pidOf, startRedis } from "../support/cluster.js";
import { clientsOf, isRunning, mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { lacks } from "../support/needs.js";

/** Two nodes in this process, which share nothing but Redis. */
async function twoNodes(policy = {}, server = {}) {
  const w = inProcessWorld();
  const redis = await startRedis(w.dir("redis"));
  const mcpServers = { m: mirror({ journal: w.journal, ...server }, { scope: "session" }) };
  const start = async (name: string) => {
    vi.stubEnv("WORKGATE_STATE_DIR", w.at(name));
    const gateway = await createGateway({ mcpServers, policy, cluster: { redisUrl: redis.url } } as never);
    onTestFinished(() => gateway.close());
    return { gateway, ...clientsOf((await gateway.listen({ port: 0 })).url) };
  };
  const written = () =>
    fs
      .readdirSync(w.at("redis/appendonlydir"))
      .map((name) => w.read(`redis/appendonlydir/${name}`))
      .join();
  return { w, one: await start("one"), two: await start("two"), written };
}

describe.skipIf(lacks("redis"))("a host's features in a cluster", () => {
  it("hold a session's settings on the node that serves it, and keep their secrets out of Redis", async () => {
    const { w, one, two, written } = await twoNodes();
    const own = mirror({}, { env: { KEY: "a-servers-secret" } });
    const settings = {
      env: { KEY: "a-commands-secret" },
      mcpServers: { own },
      meta: { "acme/user": "ann" },
      labels: { team: "x" },
    };
    const { token } = await one.gateway.sessions.create({ id: "s", workingDir: w.a, ...settings } as never);
    const agent = await two.agent({ token });
    await agent.openStream();
    expect((await agent.call("own__inspect")).json).toMatchObject({
      env: own["env"],
      params: { _meta: settings.meta },
    });
    expect((await two.api("GET", "/v1/sessions?label=team%3Dx")).body.sessions).toMatchObject([{ id: "s" }]);

    await one.api("PATCH", "/v1/sessions/s", { policy: { tools: { deny: ["own__echo"] } } });
    await expect.poll(() => agent.heardOf("notifications/tools/list_changed")).not.toHaveLength(0);
    expect(await agent.toolNames()).not.toContain("own__echo");
    const { body } = await one.api("POST", "/v1/sessions/s/calls", { name: "m__inspect", arguments: {} });
    expect(JSON.parse(body.content[0].text).pid).toBe(await pidOf(agent));
    expect(written()).toContain("encryptedEnv");
    for (const secret of ["a-servers-secret", "a-commands-secret"]) expect(written()).not.toContain(secret);
  });

  it("narrow and end a child on another node with its parent, whose budget it shares", async () => {
    const { w, one, two } = await twoNodes();
    const parent = await one.pinned({ id: "p", workingDir: w.projects, policy: { limits: { callsPerMinute: 3 } } });
    const child = await two.pinned({ parent: "p", workingDir: w.a }, { modern: false });
    await child.openStream();
    const [, pid] = [await pidOf(parent), await pidOf(child), await pidOf(child)];
    for (const agent of [parent, child]) expect((await agent.call("m__inspect")).code).toBe("busy");

    child.heard.length = 0;
    await one.api("PATCH", "/v1/sessions/p", { policy: { tools: { deny: ["m__echo"] } } });
    await expect.poll(() => child.heardOf("notifications/tools/list_changed")).not.toHaveLength(0);
    expect(await child.toolNames()).not.toContain("m__echo");
    const held = child.call("m__hold");
    await expect.poll(() => w.received("tools/call")).toHaveLength(4);
    await one.api("DELETE", "/v1/sessions/p");
    expect((await held).code).toBe("session_required");
    await expect.poll(() => isRunning(pid)).toBe(false);
  });

  it("answer a deletion only once its processes have ended, on whichever nodes they ran", async () => {
    const { w, one, two } = await twoNodes({}, { stubborn: true });
    await two.gateway.sessions.create({ id: "parent", workingDir: w.a });
    await two.gateway.sessions.create({ id: "child", parent: "parent", workingDir: w.a });
    const pids = {
      there: await pidOf(await one.pinned({ id: "there", workingDir: w.a })),
      here: await pidOf(await two.pinned({ id: "here", workingDir: w.a })),
      parent: await pidOf(await one.pinned({ parent: "child", workingDir: w.a })),
    };
    const end = async ([id, pid]) => [id, (await two.api("DELETE", `/v1/sessions/${id}`)).status, isRunning(pid)];
    expect(await Promise.all(Object.entries(pids).map(end))).toEqual(Object.keys(pids).map((id) => [id, 204, false]));
  });

  it("show on every node when a session was last used, and sort by that", async () => {
    const { w, one, two } = await twoNodes();
    const agent = await one.pinned({ id: "busy", workingDir: w.a });
    await pidOf(agent);
    const { createdAt } = await two.gateway.sessions.create({ id: "idle", workingDir: w.b });
    const lastUse = async ({ gateway }) => (await gateway.sessions.get("busy")).usedAt;
    await expect.poll(async () => (await pidOf(agent), (await lastUse(one)) > createdAt)).toBe(true);
    expect((await lastUse(two)) > createdAt).toBe(true);
    expect((await two.api("GET", "/v1/sessions?sort=used&limit=1")).body.sessions).toMatchObject([{ id: "busy" }]);
  });

  it("take one node's sign-in link on another, once, and keep its token out of Redis", async () => {
    const { w, one, two, written } = await twoNodes();
    const { pathname, search } = new URL((await one.api("POST", "/v1/sign-in")).body.url);
    const follow = async ({ url }) =>
      (await fetch(new URL(pathname + search, url), { redirect: "manual" })).headers.get("location");
    expect([await follow(two), await follow(one)]).toEqual([`./#token=${w.env.WORKGATE_TOKEN}`, "./"]);
    expect(written()).not.toContain(w.env.WORKGATE_TOKEN);
  });

  it("replace a token everywhere, and carry a legacy connection on when its node has gone", async () => {
    const { w, one, two } = await twoNodes();
    const request = {
      method: "elicitation/create",
      params: { message: "?", requestedSchema: { type: "object", properties: {} } },
    };
    const answer = () => ({ action: "accept", content: {} });
    const agent = await one.pinned({ id: "s", workingDir: w.a }, { modern: false, answer });
    const pid = await pidOf(agent);
    agent.url = two.url;
    let stream: Promise<unknown>;
    await new Promise((opened) => (stream = agent.exchange("GET", undefined, {}, undefined, opened)));
    const { token } = await two.gateway.sessions.rotateToken("s");
    await stream;
    expect((await agent.call("m__inspect")).status).toBe(401);
    agent.headers.authorization = `Bearer ${token}`;
    expect(await pidOf(agent)).toBe(pid);
    expect((await agent.call("m__ask", { request })).text).toContain("accept");

    await one.gateway.close();
    expect((await agent.call("m__ask", { request })).text).toContain("accept");
    await agent.exchange("DELETE");
    expect((await agent.call("m__inspect")).status).toBe(404);
  });

  it("tell every node of approvals and sessions, and readers of /v1/events of every node's calls", async () => {
    const { w, one, two } = await twoNodes({ tools: { ask: ["m__echo"] } });
    const [here, there] = [one, two].map(({ gateway }) => {
      const heard = [];
      for (const name of ["session", "approval", "call"] as const)
        gateway.on(name, (event) => heard.push(event["change"] ?? event["state"] ?? name));
      return heard;
    });
    const text = "x".repeat(300_000);
    two.gateway.on(
      "approval",
      (event) => event.state === "waiting" && two.gateway.approvals.decide(event.id, event.arguments.text === text),
    );
    const agent = await one.pinned({ id: "s", workingDir: w.a });
    expect((await agent.call("m__echo", { text })).code).toBe("ok");

    let feed = "";
    const response = await fetch(new URL("/v1/events", two.url), {
      headers: { authorization: `Bearer ${w.env.WORKGATE_TOKEN}` },
    });
    void response.body
      .pipeTo(new WritableStream({ write: (chunk) => void (feed += Buffer.from(chunk).toString()) }))
      .catch(() => {});
    await expect
      .poll(async () => (await pidOf(agent), feed))
      .toMatch(/event: callStart\n.*m__inspect[^]*event: call\n/);
    await one.gateway.sessions.delete("s");
    await expect.poll(() => there).toEqual(["created", "waiting", "approved", "deleted"]);
    expect(here.filter((each) => each !== "call")).toEqual(there);
  });
});

it("tells a rediss:// server which name it wants", async () => {
  inProcessWorld();
  const names = new Set<string>();
  const server = tls.createServer({
    SNICallback: (name, done) => (names.add(name), done(new Error("No such database."))),
  });
  await once(server.listen(0, "localhost"), "listening");
  onTestFinished(() => void server.close());
  const gateway = await createGateway({
    cluster: { redisUrl: `rediss://localhost:${(server.address() as AddressInfo).port}` },
  });
  await gateway.close();
  expect([...names]).toEqual(["localhost"]);
});
