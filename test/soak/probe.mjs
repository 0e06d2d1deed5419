// Loaded into the gateway under test, to say what it holds once its garbage has been collected.
import fs from "node:fs";

process.on("message", () => {
  globalThis.gc();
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
