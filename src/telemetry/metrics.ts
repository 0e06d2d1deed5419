import type { AuditEntry } from "./audit-entry.js";

/** Upper bounds of the duration histogram, from a relayed call to a long build. */
export const BUCKETS_MS = [1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10_000, 30_000, 60_000, 300_000];
const MAX_SERVERS = 200;
const MAX_TOOLS = 1000;
/** The label for whatever has none of its own. No exposed name has brackets. */
const OTHER = "(other)";

interface Count {
  readonly decision: AuditEntry["decision"];
  calls: number;
}

interface ServerTally {
  /** By tool, then by outcome. */
  readonly tools: Map<string, Map<string, Count>>;
  /** Not cumulative. The last is for calls beyond every bound. */
  readonly buckets: Float64Array;
  totalMs: number;
}

/** Plain numbers, since every call pays for them and most gateways are never scraped. */
export class Metrics {
  readonly servers = new Map<string, ServerTally>();
  private running = 0;
  private tools = 0;

  get inFlight(): number {
    return this.running;
  }

  callBegan(): void {
    this.running++;
  }

  callEnded(): void {
    this.running--;
  }

  /** `tool` is absent for a name that no list contains: an agent can make up any number of those. */
  count(server: string, tool: string | undefined, { code, decision, durationMs }: AuditEntry): void {
    const tally = this.servers.get(server) ?? this.addServer(server);
    const outcomes = tally.tools.get(tool ?? OTHER) ?? this.addTool(tally, tool ?? OTHER);
    const count = outcomes.get(code ?? "ok");
    if (count) count.calls++;
    else outcomes.set(code ?? "ok", { decision, calls: 1 });
    let bucket = 0;
    while (bucket < BUCKETS_MS.length && durationMs > (BUCKETS_MS[bucket] as number)) bucket++;
    (tally.buckets[bucket] as number)++;
    tally.totalMs += durationMs;
  }

  private addServer(name: string): ServerTally {
    const label = this.servers.size < MAX_SERVERS ? name : OTHER;
    const tally = this.servers.get(label) ?? {
      tools: new Map(),
      buckets: new Float64Array(BUCKETS_MS.length + 1),
      totalMs: 0,
    };
    this.servers.set(label, tally);
    return tally;
  }

  private addTool({ tools }: ServerTally, name: string): Map<string, Count> {
    const label = this.tools++ < MAX_TOOLS ? name : OTHER;
    const outcomes = tools.get(label) ?? new Map<string, Count>();
    tools.set(label, outcomes);
    return outcomes;
  }
}
