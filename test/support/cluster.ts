// A real redis-server, and nodes that share nothing else, behind a round-robin proxy.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import type { AddressInfo, Server } from "node:net";
import { expect, onTestFinished, vi } from "vitest";
import { createGateway } from "../../src/index.js";
import { type AgentOptions, WebAgent } from "./agent.js";
import { developer, mirror, OWNER_TOKEN, world } from "./gateway.js";
import { sandboxIfPossible } from "./needs.js";
import { reservedPort } from "./ports.js";

async function listen(server: Server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}

/** With its append-only file on. `flagsFor` gives the flags that say how it listens. */
export async function startRedis(dir: string, flagsFor = (port: string) => ["--port", port]) {
  const port = await reservedPort();
  const flags = ["--bind", "127.0.0.1", "--appendonly", "yes", "--appendfsync", "always", "--dir", dir];
  const redis = {
    port,
    url: `redis://127.0.0.1:${port}`,
    child: undefined,
    async start() {
      let output = "";
      redis.child = spawn("redis-server", [...flags, ...flagsFor(String(port))]);
      redis.child.stdout.on("data", (chunk) => (output += chunk));
      await expect.poll(() => output).toContain("Ready to accept");
    },
    async crash() {
      if (redis.child.kill("SIGKILL")) await once(redis.child, "exit");
    },
    command: (...words: string[]) =>
      spawnSync("redis-cli", ["-p", String(port), ...words], { encoding: "utf8" }).stdout.trim(),
  };
  onTestFinished(() => redis.crash());
  await redis.start();
  return redis;
}

/** Takes turns among `ports`, whether or not they answer, and sends nothing twice. */
async function startProxy(ports: number[]) {
  let turn = 0;
  const proxy = http.createServer((request, response) => {
    const { method, url: path, headers } = request;
    const target = { host: "127.0.0.1", port: ports[turn++ % ports.length], method, path, headers, agent: false };
    const onward = http.request(target, (answer) =>
      answer.on("error", () => response.destroy()).pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(onward.on("error", () => response.destroy()));
    response.on("close", () => onward.destroy());
  });
  onTestFinished(() => proxy.close().closeAllConnections());
  return `http://127.0.0.1:${await listen(proxy)}/mcp`;
}

/** `m` is a mirror server for each session. */
export async function cluster(count = 2, settings: { policy?: object; [key: string]: unknown } = {}) {
  const w = world();
  const redis = await startRedis(w.dir("redis"));
  const mcpServers = {
    developer,
    m: mirror({}, { scope: "session" }),
    shared: mirror({ journal: w.journal }, { concurrency: 1 }),
  };
  const shared = {
    mcpServers,
    workspace: { allowedPaths: [w.projects] },
    cluster: { redisUrl: redis.url },
    ...settings,
    policy: { ...sandboxIfPossible(), ...settings.policy },
  };
  const config = w.config(shared);
  const nodes = await Promise.all(
    Array.from({ length: count }, (_, index) =>
      w.serve(config, { env: { WORKGATE_STATE_DIR: w.at(`state-${index}`) } }),
    ),
  );
  const url = await startProxy(nodes.map((node) => Number(new URL(node.url).port)));
  /** An agent that goes through the proxy. */
  const agent = (options: AgentOptions = {}, query = "") => {
    const made = new WebAgent(url + query, { token: OWNER_TOKEN, ...options });
    onTestFinished(() => made.sockets.destroy());
    return made.start();
  };
  /** One more node, in this process. */
  async function library() {
    vi.stubEnv("WORKGATE_TOKEN", OWNER_TOKEN).stubEnv("WORKGATE_STATE_DIR", w.at("library"));
    const gateway = await createGateway(shared as never);
    onTestFinished(() => gateway.close().finally(() => vi.unstubAllEnvs()));
    return gateway;
  }
  return { ...w, redis, nodes, agent, library };
}

export const pidOf = async (agent: WebAgent, options = {}): Promise<number> =>
  (await agent.call("m__inspect", {}, options)).json.pid;
