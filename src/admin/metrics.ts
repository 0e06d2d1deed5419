import type { Services } from "../pipeline/services.js";
import { loadModule } from "../platform/headroom.js";
import { BUCKETS_MS, type Metrics } from "../telemetry/metrics.js";
import { VERSION } from "../version.js";

const INSTANCE_STATES = ["running", "starting", "failed"];

interface Sample {
  readonly value: number;
  readonly labels: Readonly<Record<string, string>>;
  readonly metricName?: string;
}

/** Prometheus's text format. Each scrape has a registry of its own, so gateways in one process never share one. */
export async function scrape(services: Services): Promise<Response> {
  const { AggregatorRegistry } = await loadModule(() => import("prom-client"));
  // A cluster's queue may be out of reach, and that is when the other numbers are wanted most.
  const waiting = await services.approvals?.list().catch(() => undefined);
  const { metrics, sessions } = services;
  const { user, system } = process.cpuUsage();
  const only = (value: number | undefined, labels = {}): Sample[] => (value === undefined ? [] : [{ value, labels }]);
  const families = [
    family("calls_total", "counter", "Tool calls that have ended.", callsOf(metrics)),
    family("call_duration_seconds", "histogram", "How long tool calls took, waits included.", durationsOf(metrics)),
    family("calls_in_flight", "gauge", "Tool calls that are running or waiting.", only(metrics.inFlight)),
    family("sessions", "gauge", "Sessions that this process is serving.", only(sessions.live.size)),
    family("instances", "gauge", "Processes of each server, or connections to it.", instancesOf(services)),
    family("approvals_waiting", "gauge", "Calls in the approval queue.", only(waiting?.length)),
    family("cpu_seconds_total", "counter", "CPU time of this process.", only((user + system) / 1e6)),
    family("resident_memory_bytes", "gauge", "Resident memory of this process.", only(process.memoryUsage.rss())),
    family("build_info", "gauge", "The version of workgate.", only(1, { version: VERSION })),
  ];
  // This is prom-client's one way to take numbers that were counted elsewhere.
  const registry = AggregatorRegistry.aggregate([families]);
  return new Response(await registry.metrics(), { headers: { "content-type": registry.contentType } });
}

function family(name: string, type: string, help: string, values: Sample[]): object {
  return { name: `workgate_${name}`, type, help, values, aggregator: "sum" };
}

function callsOf({ servers }: Metrics): Sample[] {
  return [...servers].flatMap(([server, { tools }]) =>
    [...tools].flatMap(([tool, outcomes]) =>
      [...outcomes].map(([outcome, { decision, calls }]) => ({
        value: calls,
        labels: { server, tool, decision, outcome },
      })),
    ),
  );
}

function durationsOf({ servers }: Metrics): Sample[] {
  return [...servers].flatMap(([server, { buckets, totalMs }]) => {
    const sample = (suffix: string, value: number, labels = {}): Sample => ({
      metricName: `workgate_call_duration_seconds_${suffix}`,
      value,
      labels: { server, ...labels },
    });
    let calls = 0;
    const bounds = [...BUCKETS_MS.map((ms) => String(ms / 1000)), "+Inf"];
    const below = bounds.map((le, index) => sample("bucket", (calls += buckets[index] as number), { le }));
    return [...below, sample("sum", totalMs / 1000), sample("count", calls)];
  });
}

function instancesOf({ catalogue }: Services): Sample[] {
  return catalogue.servers.flatMap(({ config, pool }) =>
    INSTANCE_STATES.map((state) => ({
      value: [...pool.instances.values()].filter((instance) => instance.state === state).length,
      labels: { server: config.name, state },
    })),
  );
}
