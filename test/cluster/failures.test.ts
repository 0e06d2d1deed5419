import { execFileSync } from "node:child_process";
import { basename, dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { cluster, pidOf, startRedis } from "../support/cluster.js";
import { isRunning, mirror, world } from "../support/gateway.js";
import { lacks } from "../support/needs.js";

type Cluster = Awaited<ReturnType<typeof cluster>>;
const readiness = async ({ api }: Cluster["nodes"][0]) => (await api("GET", "/readyz")).status;

/** Six sessions, two on each node, that move and call without a break. Each call says where it may run. */
async function load(c: Cluster) {
  let [running, calls] = [true, 0];
  const successes = [0, 0, 0, 0, 0, 0];
  /** A call that got no answer may run late, in a directory of its session's that is newer than the call. */
  const unanswered = new Map<number, string>();
  const isMisplaced = ({ _meta: { "agent-working-dir": directory }, arguments: { places, serial } }) =>
    !places.includes(directory) &&
    !(dirname(directory) === unanswered.get(serial) && Number(basename(directory)) > serial);
  const work = async (index: number) => {
    const root = c.dir(`projects/${index}`);
    const first = await c.nodes[index % 3].pinned({ workingDir: root });
    await first.call("shared__echo", { places: [root], serial: ++calls });
    const agent = await c.agent({ modern: true, token: first.session.token });
    const patiently = () => ({ signal: AbortSignal.timeout(1500) });
    // A move that was not acknowledged may take effect at any later time, so each has a directory of its own.
    const doubtful: string[] = [];
    let place = root;
    while (running) {
      const path = c.dir(`${root}/${++calls}`);
      if ((await agent.call("set_current_directory", { path }, patiently())).code === "ok") place = path;
      else doubtful.push(path);
      for (let count = 0; count < 2; count++) {
        const input = { text: "", places: [place, ...doubtful], serial: ++calls };
        if ((await agent.call("shared__echo", input, patiently())).code === "ok") successes[index]++;
        else unanswered.set(input.serial, root);
      }
      await sleep(20);
    }
  };
  const workers = Promise.all(successes.map((_, index) => work(index)));
  onTestFinished(() => void (running = false));
  const everySessionWorks = async () => {
    successes.fill(0);
    await expect.poll(() => Math.min(...successes), { timeout: 30_000 }).toBeGreaterThan(3);
  };
  await everySessionWorks();
  return async function afterwards() {
    await everySessionWorks();
    running = false;
    await workers;
    const ran = c.received("tools/call").map(({ params }) => params);
    expect(ran.filter(isMisplaced)).toEqual([]);
    expect(new Set(ran.map((call) => call.arguments.serial)).size).toBe(ran.length);
  };
}

describe.skipIf(lacks("redis"))("a cluster", () => {
  it("under load, carries on without a node that is killed, and fails the calls that were on it", async () => {
    const c = await cluster(3);
    const afterwards = await load(c);
    const legacy = await c.nodes[0].pinned({ workingDir: c.a }, { modern: false });
    legacy.url = c.nodes[1].url;
    const progress = { method: "notifications/progress", times: 10_000, everyMs: 20 };
    const calls = [legacy.call("m__hold"), legacy.call("m__notify", progress, { meta: { progressToken: 1 } })];
    await expect.poll(() => legacy.heard.length).toBeGreaterThan(2);
    await c.nodes[0].child.crash();
    for (const call of calls) expect((await call).text).toContain("may or may not");
    // New requests wait for the lease to run out. A pinned session's legacy connection then carries on.
    const modern = await c.nodes[2].agent({ modern: true, token: legacy.session.token });
    const [directory, { status }] = await Promise.all([modern.directory(), legacy.call("m__inspect")]);
    expect([directory, status]).toEqual([c.a, 200]);
    await afterwards();
  });

  it("runs a call where Claude Code's hook told a node that has since left", async () => {
    const c = await cluster(2);
    const agent = await c.nodes[0].pinned({ workingDir: c.a });
    const cwd = c.dir("projects/a/sub");
    await agent.call("workgate_caller", { toolUseId: "1", cwd });
    c.nodes[0].child.kill("SIGTERM");
    await expect.poll(() => c.nodes[0].child.exitCode).toBe(0);
    agent.url = c.nodes[1].url;
    expect(await agent.directory({ meta: { "claudecode/toolUseId": "1" } })).toBe(cwd);
  });

  it("tells a call that was held on a lost node that it did not run, and an approved one that it may have", async () => {
    const c = await cluster(2, { policy: { tools: { ask: ["shared__hold"] } } });
    const [lost, other] = c.nodes;
    const agent = await lost.pinned({ workingDir: c.a }, { modern: false });
    await pidOf(agent);
    agent.url = other.url;
    const approvals = async () => (await other.api("GET", "/v1/approvals")).body.approvals;
    const approved = agent.call("shared__hold");
    await expect.poll(approvals).toHaveLength(1);
    await other.api("POST", `/v1/approvals/${(await approvals())[0].id}`, { approve: true });
    await expect.poll(() => c.received("tools/call")).toHaveLength(1);
    const held = agent.call("shared__hold");
    await expect.poll(approvals).toHaveLength(1);
    await agent.request("tools/list");
    await lost.child.crash();
    expect([(await approved).text, (await held).text]).toEqual([
      expect.stringContaining("may or may not"),
      expect.stringContaining("did not run"),
    ]);
  });

  it("under load, lets a node that was paused past its lease start nothing, and end what it ran", async () => {
    const c = await cluster(3, { policy: { tools: { ask: ["developer__write_file"] } } });
    const afterwards = await load(c);
    const [paused, other] = c.nodes;
    const agent = await paused.pinned({ workingDir: c.a });
    const pid = await pidOf(agent);
    const run = (command: string) => agent.call("developer__execute_command", { command, terminalId: "t" });
    const calls = [run("touch began; until [ -e go ]; do sleep 0.1; done")];
    await expect.poll(() => c.has("projects/a/began")).toBe(true);
    calls.push(run("touch queued"), agent.call("developer__write_file", { path: "approved", content: "" }));
    const waiting = async () => (await other.api("GET", "/v1/approvals")).body.approvals;
    await expect.poll(waiting).toHaveLength(1);

    paused.child.kill("SIGSTOP");
    onTestFinished(() => void paused.child.kill("SIGCONT"));
    await other.api("POST", `/v1/approvals/${(await waiting())[0].id}`, { approve: true });
    c.write("projects/a/go", "");
    const successor = await other.agent({ modern: true, token: agent.session.token });
    expect((await successor.call("developer__execute_command", { command: "touch sent" })).status).toBe(503);
    const nextPid = await pidOf(successor);
    paused.child.kill("SIGCONT");

    expect((await Promise.all(calls)).slice(1).map(({ code }) => code)).toEqual([
      "server_unavailable",
      "server_unavailable",
    ]);
    await expect.poll(() => isRunning(pid)).toBe(false);
    expect(await pidOf(agent)).toBe(nextPid);
    await afterwards();
    expect(["queued", "approved", "sent"].filter((name) => c.has(`projects/a/${name}`))).toEqual([]);
  });

  it("under load, refuses while Redis is down or silent, and recovers with nothing lost", async () => {
    const c = await cluster(3);
    const afterwards = await load(c);
    const agent = await c.nodes[0].pinned({ workingDir: c.a });
    const { redis } = c;
    for (const [stop, resume] of [
      [() => redis.crash(), () => redis.start()],
      [() => redis.child.kill("SIGSTOP"), () => redis.child.kill("SIGCONT")],
    ]) {
      await stop();
      expect(await Promise.all(c.nodes.map(readiness))).toEqual([503, 503, 503]);
      expect((await agent.call("m__inspect")).status).toBe(503);
      expect((await c.nodes[1].api("POST", "/v1/sessions", { id: "never", workingDir: c.a })).status).toBe(503);
      await resume();
      await expect.poll(() => Promise.all(c.nodes.map(readiness))).toEqual([200, 200, 200]);
      expect(await agent.directory()).toBe(c.a);
    }
    expect((await c.nodes[1].api("GET", "/v1/sessions/never")).status).toBe(404);
    await afterwards();
  });

  it("delivers no call whose turn comes after the lease has run out, before any timer has noticed", async () => {
    const c = await cluster(0);
    const session = await (await c.library()).sessions.create({ workingDir: c.a });
    await session.callTool("shared__inspect");
    const now = performance.now.bind(performance);
    const onProgress = () => void vi.spyOn(performance, "now").mockImplementation(() => now() + 6000);
    onTestFinished(() => void vi.restoreAllMocks());
    const first = session.callTool(
      "shared__notify",
      { method: "notifications/progress", everyMs: 100 },
      { onProgress },
    );
    const [, queued] = await Promise.all([first, session.callTool("shared__echo")]);
    expect(queued._meta["workgate/error"].code).toBe("server_unavailable");
    expect(c.received("tools/call").map(({ params }) => params.name)).toEqual(["inspect", "notify"]);
  });

  it("ends a node's sessions when Redis has forgotten a claim, as after a failover", async () => {
    const c = await cluster(1);
    const agent = await c.nodes[0].pinned({ workingDir: c.a });
    const pid = await pidOf(agent);
    c.redis.command("HINCRBY", c.redis.command("KEYS", "workgate:1:node:*"), "claims", "-1");
    await expect.poll(() => isRunning(pid)).toBe(false);
    expect(await agent.directory()).toBe(c.a);
  });

  it("has a node that shuts down hand over its resting sessions while its calls finish", async () => {
    const c = await cluster();
    const [leaving, staying] = c.nodes;
    const [resting, busy] = [await leaving.pinned({ workingDir: c.a }), await leaving.pinned({ workingDir: c.b })];
    const pids = [await pidOf(resting), await pidOf(busy)];
    resting.url = busy.url = staying.url;
    const call = busy.call("developer__execute_command", {
      command: "touch began; until [ -e go ]; do sleep 0.1; done",
    });
    await expect.poll(() => c.has("projects/b/began")).toBe(true);
    leaving.child.kill("SIGTERM");
    await expect.poll(() => readiness(leaving)).toBe(503);
    const later = pidOf(busy);
    expect(await pidOf(resting)).not.toBe(pids[0]);
    expect(pids.map(isRunning)).toEqual([false, true]);
    c.write("projects/b/go", "");
    expect((await call).code).toBe("ok");
    expect(await later).not.toBe(pids[1]);
    expect(await leaving.child.exited).toBe(0);
    expect(c.redis.command("KEYS", "workgate:1:node:*").split("\n")).toHaveLength(1);
  });

  it("lets go of an idle session, whose legacy connection then follows it to another node", async () => {
    const c = await cluster(2, { limits: { idleSessionSeconds: 2 } });
    const legacy = await c.nodes[0].agent({ query: { dir: c.a, session: "n" } });
    const claims = async () => (await legacy.request("ping"), c.redis.command("HLEN", "workgate:1:owners"));
    expect(await claims()).toBe("1");
    await expect.poll(claims, { interval: 200, timeout: 30_000 }).toBe("0");
    const modern = await c.nodes[1].agent({ modern: true, query: { dir: c.a, session: "n" } });
    expect(await pidOf(modern)).toBe(await pidOf(legacy));
  });

  it("uses TLS and a password, and refuses to start with a wrong password or another owner token", async () => {
    const w = world();
    const [key, certificate] = [w.at("key.pem"), w.at("certificate.pem")];
    const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=redis -addext subjectAltName=IP:127.0.0.1".split(" ");
    execFileSync("openssl", [...request, "-keyout", key, "-out", certificate], { stdio: "ignore" });
    const secure = `--port 0 --tls-auth-clients no --requirepass pass@word --tls-key-file ${key} --tls-cert-file ${certificate}`;
    const redis = await startRedis(w.dir("redis"), (port) => [...secure.split(" "), "--tls-port", port]);
    const config = (password: string) =>
      w.config({
        mcpServers: { m: mirror() },
        cluster: { redisUrl: `rediss://:${password}@127.0.0.1:${redis.port}/2` },
      });
    const env = { NODE_EXTRA_CA_CERTS: certificate };
    const node = await w.serve(config("pass%40word"), { env });
    expect(await (await node.pinned({ workingDir: w.a })).directory()).toBe(w.a);

    const distrustful = await w.serve(config("pass%40word"));
    expect(await readiness(distrustful)).toBe(503);
    expect(distrustful.child.log).toContain("certificate");
    for (const [password, WORKGATE_TOKEN, complaint] of [
      ["not-the-one", w.env.WORKGATE_TOKEN, "password in cluster.redisUrl"],
      ["pass%40word", "another-owner-token", "the same WORKGATE_TOKEN"],
    ]) {
      const { status, stderr } = await w.run(["serve", "--port", "0", "--config", config(password)], {
        env: { ...env, WORKGATE_TOKEN },
      });
      expect([status, stderr.includes(password)]).toEqual([2, false]);
      expect(stderr).toContain(complaint);
    }
  });
});

it("a lone gateway does not load the Redis client", async () => {
  const w = world();
  const { child } = await w.serve({ mcpServers: {} }, { env: { NODE_DEBUG: "esm" } });
  expect(child.log).toContain("serve.js");
  expect(child.log).not.toMatch(/node_modules\/@?redis|dist\/.*cluster\.js/);
});
