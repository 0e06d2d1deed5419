// What the metrics add to each tool call. Run it after a build.
import { Metrics } from "../dist/telemetry/metrics.js";

const CALLS = 5_000_000;
const calls = Array.from({ length: 1024 }, (_, index) => ({
  server: `server${index % 5}`,
  tool: `server${index % 5}__tool${index % 50}`,
  entry: { decision: "allow", code: index % 16 === 0 ? "tool_error" : null, durationMs: 2 ** (index % 14) / 4 },
}));

export default function counting(report) {
  const metrics = new Metrics();
  const before = process.cpuUsage();
  for (let index = 0; index < CALLS; index++) {
    const { server, tool, entry } = calls[index % calls.length];
    // A call's name is cut fresh from its request, so its hash is never known already.
    metrics.count(server, `"${tool}"`.slice(1, -1), entry);
  }
  const { user, system } = process.cpuUsage(before);
  report.samples("CPU that the metrics add to a call", "ns", { counting: [((user + system) * 1000) / CALLS] });
}
