import type { AuditFacts } from "../telemetry/audit-entry.js";

const MAX_UNAUDITED_HOSTS = 1000;
/** Further hosts wait for the next audit line. */
const MAX_HOSTS_IN_LINE = 100;

/** The hosts that any of a session's programs asked for, kept until an audit line has had them. */
export class HostLog {
  readonly #unaudited = { hosts: new Set<string>(), refusedHosts: new Set<string>() };

  add(list: "hosts" | "refusedHosts", host: string): void {
    const hosts = this.#unaudited[list];
    hosts.add(hosts.size < MAX_UNAUDITED_HOSTS || hosts.has(host) ? host : "(and more)");
  }

  takeFacts(): AuditFacts | undefined {
    const [hosts, refusedHosts] = [take(this.#unaudited.hosts), take(this.#unaudited.refusedHosts)];
    return hosts || refusedHosts ? { hosts, refusedHosts } : undefined;
  }
}

function take(hosts: Set<string>): string[] | undefined {
  const taken = [...hosts].slice(0, MAX_HOSTS_IN_LINE);
  for (const host of taken) hosts.delete(host);
  return taken.length > 0 ? taken : undefined;
}
