import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

export const MAIN = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
export const HELLO = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "bench", version: "1" } };

/** Starts `workgate` with these arguments, as an agent on stdio would, and greets it. Any failed request throws. */
export async function piped(args, options, script = MAIN) {
  const child = spawn(process.execPath, [script, ...args], options);
  const closed = once(child, "close");
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  let lastId = 0;
  async function request(method, params) {
    send({ id: ++lastId, method, params });
    for (;;) {
      const { value } = await lines.next();
      const { id, result, error } = JSON.parse(value);
      if (error || result?.isError) throw new Error(value.slice(0, 500));
      if (id === lastId) return result;
    }
  }
  child.stderr.resume();
  const hello = await request("initialize", HELLO);
  send({ method: "notifications/initialized" });
  return {
    hello,
    request,
    call: async (tool, input) =>
      (await request("tools/call", { name: `developer__${tool}`, arguments: input })).structuredContent,
    /** `VmRSS`, or its peak `VmHWM`. It needs Linux. */
    mebibytes: (field) =>
      Number(new RegExp(`${field}:\\s+(\\d+)`).exec(fs.readFileSync(`/proc/${child.pid}/status`, "utf8"))[1]) / 1024,
    close: () => (child.stdin.end(), closed),
  };
}
