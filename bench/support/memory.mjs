import { once } from "node:events";
import { createInterface } from "node:readline";

/** The options of `start` for a gateway whose memory `memoryOf` can read. */
export const WATCHED = { nodeFlags: ["--expose-gc", "--import", new URL("memory-probe.mjs", import.meta.url).href] };

/** After a full garbage collection. */
export async function memoryOf({ child }) {
  const lines = createInterface({ input: child.stdout });
  child.kill("SIGUSR2");
  const { heapUsed, external, rss } = JSON.parse((await once(lines, "line"))[0]);
  lines.close();
  return { heap: heapUsed + external, rss };
}
