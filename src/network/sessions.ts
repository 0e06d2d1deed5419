// How the rest of the gateway finds a session's own network. It loads none of the code that serves one.
import { loadModule } from "../platform/headroom.js";
import { formatTarget } from "../policy/network.js";
import type { AuditFacts } from "../telemetry/audit-entry.js";

export interface PublishedPort {
  /** Where the session's program listens, on the session's own loopback. */
  readonly port: number;
  /** Where this machine reaches it. */
  readonly url: string;
}

interface KnownNetwork {
  readonly published: {
    list(): Promise<PublishedPort[]>;
    machinePortOf(port: number): Promise<number | undefined>;
  };
  takeFacts(): AuditFacts | undefined;
}

/** The key is the session's temporary directory, which no two sessions in a process share. */
export const sessionNetworks = new Map<string, KnownNetwork>();

/** What a session listens on now. One that has no loopback of its own is known by the ids of its processes. */
export async function publishedPorts(tempDir: string, pids: readonly number[] = []): Promise<PublishedPort[]> {
  const own = sessionNetworks.get(tempDir)?.published;
  if (own || pids.length === 0) return own?.list() ?? [];
  const listeners = await (await loadModule(() => import("./listeners.js"))).listenersAmong(pids);
  const urls = new Map(listeners.map((each) => [each.port, new URL(`http://${formatTarget(each)}`).origin]));
  return [...urls].map(([port, url]) => ({ port, url })).sort((one, other) => one.port - other.port);
}
