// Loaded into the gateways under test, to say what each holds once its garbage has been collected.
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import v8 from "node:v8";
import vm from "node:vm";

async function report() {
  v8.setFlagsFromString("--expose-gc");
  globalThis.gc ??= vm.runInNewContext("gc");
  // Buffers are given back some time after the collection that finds them dead.
  for (let round = 0; round < 4; round++) await sleep(100, globalThis.gc());
  const { heapUsed, external, rss } = process.memoryUsage();
  // V8 goes on optimising rarely used functions for many minutes, so its code is counted apart from the gateway's data.
  const { code_and_metadata_size: optimised, bytecode_and_metadata_size: bytecode } = v8.getHeapCodeStatistics();
  const mebibytes = (bytes) => Math.round((10 * bytes) / 2 ** 20) / 10;
  const held = {
    descriptors: fs.readdirSync("/dev/fd").length,
    heapMiB: mebibytes(heapUsed + external - optimised - bytecode),
    codeMiB: mebibytes(optimised + bytecode),
    residentMiB: mebibytes(rss),
    peakMiB: mebibytes(process.resourceUsage().maxRSS * 1024),
  };
  fs.writeFileSync(`${process.env.HOME}/held`, JSON.stringify(held));
}

// `connect` hands the variable on to the gateway that it starts, and there it stops.
if (process.argv[2] !== "connect") {
  delete process.env.NODE_OPTIONS;
  process.on("SIGUSR2", report);
}
