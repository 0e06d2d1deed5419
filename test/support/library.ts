// Runs the built package as a host does: in the test's process, or from a program of another package.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { onTestFinished, vi } from "vitest";
import type { createGateway, GatewayConfig, GatewayOptions } from "../../src/index.js";
import { world } from "./gateway.js";

export const PACKAGE = fileURLToPath(new URL("../..", import.meta.url));

export function hostWorld() {
  const place = world();
  for (const [name, value] of Object.entries(place.env)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  place.link("host/node_modules/workgate", PACKAGE);

  async function open(config: GatewayConfig, options?: GatewayOptions) {
    const built: { createGateway: typeof createGateway } = await import(`${PACKAGE}dist/index.js`);
    const gateway = await built.createGateway(config, options);
    onTestFinished(() => gateway.close());
    return gateway;
  }

  let programs = 0;
  /** Runs a module that can import `workgate`, after a line of shell such as a `ulimit`. */
  async function runHost(source: string, before = ":") {
    const file = place.write(`host/main${++programs}.mjs`, source);
    const child = spawn("sh", ["-c", `${before}; exec "$0" "$1"`, process.execPath, file], {
      cwd: place.home,
      env: place.env,
    });
    onTestFinished(() => void child.kill("SIGKILL"));
    const output = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"] as const) child[name].on("data", (chunk) => (output[name] += chunk));
    const [status] = await once(child, "close");
    return { status, ...output };
  }

  return { ...place, open, runHost };
}

/** What the mirror server named `m` sees of a library session's call. */
export async function inspect(session) {
  const result = await session.callTool("m__inspect");
  if (result.isError) throw new Error(result.content[0].text);
  const seen = JSON.parse(result.content[0].text);
  return { ...seen, directory: seen.params._meta["agent-working-dir"] };
}
