// Loaded into the gateway under test, to say what it holds once its garbage has been collected.
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

process.on("message", async () => {
  // Buffers are given back some time after the collection that finds them dead.
  for (let round = 0; round < 4; round++) await sleep(100, globalThis.gc());
  const { heapUsed, external, rss } = process.memoryUsage();
  const mebibytes = (bytes) => Math.round((10 * bytes) / 2 ** 20) / 10;
  process.send({
    descriptors: fs.readdirSync("/dev/fd").length,
    heapMiB: mebibytes(heapUsed + external),
    residentMiB: mebibytes(rss),
    peakMiB: mebibytes(process.resourceUsage().maxRSS * 1024),
  });
});
process.channel?.unref();
