import { mkdtempSync, writeFileSync } from "node:fs";
import path from "node:path";

/** Writes a configuration with `server` alone, named `only` and unprefixed, and a state directory of its own. */
export function configure(scratch, server) {
  const file = path.join(mkdtempSync(path.join(scratch, "gateway-")), "gateway.config.json");
  const mcpServers = { only: { ...server, prefix: "" } };
  writeFileSync(file, JSON.stringify({ mcpServers, gateway: { toolsets: [] }, stateDir: "state" }));
  return file;
}
