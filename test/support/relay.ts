// What the tests of the relay have in common.
import { expect } from "vitest";
import type { AgentOptions, RequestOptions, TestAgent } from "./agent.js";
import { mirror, type world } from "./gateway.js";

type World = ReturnType<typeof world>;

export const META = "io.modelcontextprotocol/";
export const ERAS = ["legacy", "modern"] as const;
/** Every way in which an agent can come, for `test.each`. */
export const WAYS = ERAS.flatMap((era) =>
  ["stdio", "HTTP"].map((transport) => ({ era, transport, modern: era === "modern" })),
);

/** A mirror server of each era, named after it. */
export function bothEras(settings = {}, entry = {}) {
  return Object.fromEntries(ERAS.map((era) => [era, mirror({ era, label: era, ...settings }, entry)]));
}

export async function arrive(w: World, { transport, modern }: (typeof WAYS)[number], config, options?: AgentOptions) {
  const all = { modern, ...options };
  return transport === "stdio" ? w.stdio(config, all) : (await w.serve(config)).agent(all);
}

/** What the mirror server `server` sees of a call, and of its own process. */
export async function inspect(agent: TestAgent, options?: RequestOptions, server = "m") {
  return (await agent.call(`${server}__inspect`, {}, options)).json;
}

/** Waits until the mirror servers have received `count` messages with this method, and gives them. */
export async function arrived(w: World, method: string, count = 1) {
  await expect.poll(() => w.received(method).length).toBe(count);
  return w.received(method);
}

/** Makes an agent hear what is said between calls, in its era's way. Gives a function that stops it. */
export async function tuneIn(agent, uris: string[] = []) {
  if (!agent.options.modern) {
    await agent.openStream?.();
    for (const uri of uris) expect((await agent.request("resources/subscribe", { uri })).code).toBe("ok");
    return () => Promise.all(uris.map((uri) => agent.request("resources/unsubscribe", { uri })));
  }
  const changes = { toolsListChanged: true, promptsListChanged: true, resourcesListChanged: true };
  const closing = new AbortController();
  const notifications = { ...changes, resourceSubscriptions: uris };
  void agent.request("subscriptions/listen", { notifications }, { id: "tuned", signal: closing.signal });
  await expect.poll(() => agent.heardOf("notifications/subscriptions/acknowledged")).toHaveLength(1);
  return async () => (agent.child ? agent.notify("notifications/cancelled", { requestId: "tuned" }) : closing.abort());
}
