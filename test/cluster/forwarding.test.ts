import fs from "node:fs";
import { describe, expect, it, vi } from "vitest";
import { cluster, pidOf } from "../support/cluster.js";
import { isRunning, OWNER_TOKEN } from "../support/gateway.js";
import { lacks } from "../support/needs.js";

const ELICIT = {
  method: "elicitation/create",
  params: { message: "?", requestedSchema: { type: "object", properties: {} } },
};
const accept = () => ({ action: "accept", content: {} });
const thrice = async <T>(work: () => Promise<T>) => [await work(), await work(), await work()];

describe.skipIf(lacks("redis"))("nodes behind a round-robin proxy", () => {
  it("keep one instance for a session of each kind, and put its server's questions to the agent", async () => {
    const c = await cluster(3, { profiles: { other: {} } });
    const { token } = (await c.nodes[0].api("POST", "/v1/sessions", { workingDir: c.a })).body;
    const pids = new Set();
    for (const [options, query] of [
      [{ modern: true, token }, ""],
      [{ token }, ""],
      [{ modern: true }, `?dir=${c.a}&session=n`],
      [{}, `?dir=${c.a}&session=n`],
      [{ roots: [c.a] }, "?session=n&profile=other"],
      [{ modern: true }, `?dir=${c.a}`],
      [{ modern: true, roots: [c.a] }, ""],
      [{ roots: [c.a] }, ""],
    ] as const) {
      const agent = await c.agent({ ...options, answer: accept }, query);
      // A legacy connection's later URLs need not repeat its first.
      if (agent.hello) agent.url = agent.url.split("?")[0];
      for (const pid of await thrice(() => pidOf(agent))) pids.add(pid);
      expect((await agent.call("m__ask", { request: ELICIT })).json.result.action).toBe("accept");
      expect(await agent.directory()).toBe(c.a);
    }
    expect(pids.size).toBe(6);
  });

  it("relay results exactly, progress and cancellation, and check Host and Origin once", async () => {
    const c = await cluster(2, { http: { allowedHosts: ["gate.test"], allowedOrigins: ["https://page.test"] } });
    const { session } = await c.nodes[0].pinned({ workingDir: c.a }, { modern: false });
    for (const [index, modern] of [true, false].entries()) {
      const agent = await c.nodes[1].agent({ modern, token: session.token });
      Object.assign(agent.headers, { host: "gate.test", origin: "https://page.test" });
      const rest = '"result":{"content":[],"odd":[9007199254740993,1.10,"☃"]}';
      expect((await agent.call("shared__verbatim", { rest })).wire).toContain('[9007199254740993,1.10,"☃"]');
      expect((await agent.call("shared__large", { length: 5_000_000 })).text).toHaveLength(5_000_000);
      await agent.call(
        "shared__notify",
        { method: "notifications/progress", times: 3 },
        { meta: { progressToken: 7 } },
      );
      expect(agent.heardOf("notifications/progress").map(({ progress }) => progress)).toEqual([1, 2, 3]);

      const stop = new AbortController();
      void agent.call("shared__hold", {}, { id: "held", signal: stop.signal });
      await expect.poll(() => c.received("tools/call").at(-1).params.name).toBe("hold");
      if (modern) stop.abort();
      else await agent.notify("notifications/cancelled", { requestId: "held" });
      await expect.poll(() => c.received("notifications/cancelled")).toHaveLength(index + 1);
      expect((await agent.call("shared__echo", {}, { headers: { host: "elsewhere.test" } })).status).toBe(403);
      expect((await agent.call("shared__echo", {}, { headers: { "workgate-node": "0.0" } })).status).toBe(403);
    }
  });

  it("serve a legacy connection that names another node's session", async () => {
    const c = await cluster(3);
    const named = { session: "theirs" };
    await (await c.nodes[0].agent({ modern: true })).request("tools/list", {}, named);
    const roots = [c.a];
    const agent = await c.nodes[1].agent({ roots, answer: accept });
    agent.url = (await c.agent({ modern: true })).url;
    await agent.openStream();
    const [pid, ...others] = await thrice(() => pidOf(agent, named));
    expect(others).toEqual([pid, pid]);
    expect(await pidOf(await c.nodes[0].agent({ modern: true, roots }), named)).toBe(pid);
    expect((await agent.call("m__ask", { request: ELICIT }, named)).json.result.action).toBe("accept");
    await agent.request("resources/subscribe", { uri: "note:today" }, named);
    await agent.call("m__add", { name: "fresh" }, named);
    await expect.poll(() => agent.heardOf("notifications/tools/list_changed")).not.toHaveLength(0);

    roots[0] = c.b;
    await agent.notify("notifications/roots/list_changed");
    expect(await agent.directory(named)).toBe(c.b);
    const stranger = await c.nodes[0].pinned({ workingDir: c.a });
    stranger.options.modern = false;
    const headers = { "mcp-session-id": agent.headers["mcp-session-id"] };
    await pidOf(await c.nodes[0].agent({ modern: true, token: stranger.session.token }));
    expect((await stranger.call("m__inspect", {}, { headers })).status).toBe(404);

    const ends = [() => agent.notify("notifications/cancelled", { requestId: 1 }), () => agent.exchange("DELETE")];
    for (const [index, end] of ends.entries()) {
      void agent.call("shared__hold", {}, { ...named, id: 1 });
      await expect.poll(() => c.received("tools/call")).toHaveLength(index + 1);
      await end();
      await expect.poll(() => c.received("notifications/cancelled")).toHaveLength(index + 1);
    }
    expect((await thrice(() => agent.call("m__inspect", {}, named))).map(({ status }) => status)).toEqual([
      404, 404, 404,
    ]);
  });

  it("notice on any node a stateless session's directory swapped for a link", async () => {
    const c = await cluster();
    const [one, other] = await Promise.all(c.nodes.map((node) => node.agent({ modern: true })));
    await one.directory({ dir: c.a });
    fs.rmdirSync(c.a);
    c.link(c.a, c.b);
    expect((await other.call("m__inspect", {}, { dir: c.a })).code).toBe("directory_invalid");
  });

  it("hold to one limit on sessions", async () => {
    const c = await cluster(2, { limits: { sessions: 2 } });
    const create = async (node: number, id: string) =>
      (await c.nodes[node].api("POST", "/v1/sessions", { id, workingDir: c.a })).status;
    expect([await create(0, "x"), await create(1, "y"), await create(0, "z")]).toEqual([201, 201, 429]);
    await c.nodes[1].api("DELETE", "/v1/sessions/x");
    expect(await create(0, "z")).toBe(201);
  });

  it("share approvals and projects, end a deleted session's work, and keep secrets out of Redis", async () => {
    const c = await cluster(2, { policy: { tools: { ask: ["m__echo"] } }, workspace: { projectCommands: ["mkdir"] } });
    const agent = await c.nodes[0].pinned({ id: "s", workingDir: c.a, vars: { KEY: "a-customers-key" } });
    const { api } = c.nodes[1];
    const waiting = async () => (await api("GET", "/v1/approvals")).body.approvals;
    for (const approve of [true, false]) {
      const held = agent.call("m__echo", { text: "a-files-content" });
      await expect.poll(waiting).toMatchObject([{ session: "s", arguments: { text: "a-files-content" } }]);
      const route = `/v1/approvals/${(await waiting())[0].id}`;
      expect((await api("POST", route, { approve })).status).toBeLessThan(300);
      expect((await api("POST", route, { approve: !approve })).status).toBe(404);
      expect((await held).code).toBe(approve ? "ok" : "approval_denied");
    }
    await agent.call("developer__execute_command", { command: "mkdir app" });
    const neighbour = await c.nodes[1].pinned({ workingDir: c.a });
    expect((await neighbour.call("get_current_directory")).data.projects).toMatchObject([{ name: "app" }]);

    const [pid, held] = [await pidOf(agent), agent.call("m__echo")];
    await expect.poll(waiting).toHaveLength(1);
    await api("DELETE", "/v1/sessions/s");
    expect((await held).code).toBe("session_required");
    expect(await waiting()).toEqual([]);
    await expect.poll(() => isRunning(pid)).toBe(false);
    const written = fs.readdirSync(c.at("redis/appendonlydir")).map((name) => c.read(`redis/appendonlydir/${name}`));
    expect(written.join()).toContain("encryptedVars");
    for (const secret of ["a-customers-key", "a-files-content", agent.session.token, OWNER_TOKEN])
      expect(written.join()).not.toContain(secret);
  });

  it("take a library's calls to the owner, and leave no lease when it closes", async () => {
    const c = await cluster(1);
    const gateway = await c.library();
    const agent = await c.nodes[0].pinned({ workingDir: c.a });
    const [pid, session] = [await pidOf(agent), await gateway.sessions.resume(agent.session.token)];
    expect(JSON.parse((await session.callTool("m__inspect")).content[0].text).pid).toBe(pid);
    await expect(session.callTool("absent")).rejects.toMatchObject({ code: -32602 });
    const [onProgress, stop] = [vi.fn(), new AbortController()];
    await session.callTool("m__notify", { method: "notifications/progress" }, { onProgress });
    expect(onProgress.mock.calls).toEqual([[{ progress: 1 }]]);
    const held = session.callTool("shared__hold", {}, { signal: stop.signal });
    await expect.poll(() => c.received("tools/call")).toHaveLength(1);
    stop.abort(new Error("enough"));
    await expect(held).rejects.toThrow("enough");
    await expect.poll(() => c.received("notifications/cancelled")).toHaveLength(1);

    const own = await gateway.sessions.create({ workingDir: c.b });
    await own.listTools();
    const remote = await c.nodes[0].agent({ modern: true, token: own.token });
    expect((await remote.call("m__inspect")).text).toContain("cluster.nodeUrl");
    await gateway.listen({ port: 0 });
    expect(await remote.directory()).toBe(c.b);
    await gateway.close();
    expect(c.redis.command("KEYS", "workgate:1:node:*").split("\n")).toHaveLength(1);
  });
});
