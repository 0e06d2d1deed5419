// Loaded into a gateway with `--expose-gc --import`. On SIGUSR2 it collects garbage and prints what memory remains.
process.on("SIGUSR2", () => {
  globalThis.gc();
  globalThis.gc();
  process.stdout.write(`${JSON.stringify(process.memoryUsage())}\n`);
});
