import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";

test("reads the environments of many processes with few descriptors to spare", () => {
  const dist = (file: string) => JSON.stringify(new URL(`../../dist/platform/${file}`, import.meta.url).href);
  const script = `import { spawn } from "node:child_process";
    import { releaseDescriptors, takeDescriptors } from ${dist("headroom.js")};
    import { readProcessTable } from ${dist("process-table.js")};
    const env = { PATH: process.env.PATH, MARK: "of-" + process.pid + "." };
    const children = Array.from({ length: 40 }, () => spawn("sleep", ["60"], { env, stdio: "ignore" }));
    releaseDescriptors(takeDescriptors(Infinity).slice(0, 12));
    const table = await readProcessTable();
    for (const child of children) child.kill();
    console.log(table.filter(({ environment }) => environment.includes("MARK=" + env.MARK)).length);`;
  const node = [process.execPath, "--input-type=module", "-e", script];
  const { stdout } = spawnSync("sh", ["-c", 'ulimit -n 100; exec "$@"', "sh", ...node], { encoding: "utf8" });
  expect(stdout).toBe("40\n");
});
