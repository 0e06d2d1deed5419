import { createInterface } from "node:readline/promises";
import { structuredPatch } from "diff";
import { loadConfig } from "../config/load.js";
import { suggestion } from "../config/spelling.js";
import { definitionOf } from "../outbound/pins.js";
import { UsageError } from "../errors.js";
import { printable } from "../telemetry/printable.js";
import { print, printableLines } from "./output.js";
import { probeServer, withQuietGateway } from "./probe.js";
import type { Invocation } from "./usage.js";

const DIFF_TIMEOUT_MS = 2000;

/** Shows how a server's tools differ from their pins, and accepts what it showed. On a terminal it asks first. */
export async function pin(given: Invocation): Promise<number> {
  const config = loadConfig(given.text("config"));
  const [name = ""] = given.operands;
  const configured = config.servers.find((server) => server.name === name);
  const names = config.servers.map((server) => server.name);
  if (!configured) throw new UsageError(`there is no server '${name}'. ${suggestion(name, names)}`);
  if (!configured.pin) throw new UsageError(`server '${name}' is not pinned. Add "pin": true to its entry first.`);

  const { server, listing, problem } = await withQuietGateway({ ...config, servers: [configured] }, async (gateway) => {
    const [only] = gateway.services.catalogue.servers;
    if (!only) throw new TypeError("The server is missing from its own gateway.");
    return probeServer(gateway, only, true);
  });
  if (!listing || !server.pins) throw new Error(problem ?? `Server '${name}' could not be listed.`);
  const pinned = server.pins.current();
  const before = (tool: string): string | undefined => (pinned === "damaged" ? undefined : pinned.get(tool));
  const changed = listing.tools.filter((tool) => before(tool.name) !== definitionOf(tool));
  if (pinned === "damaged") print("The pin file is damaged, so every tool is shown whole.\n");
  for (const tool of changed) print(`${printable(tool.name)}\n${difference(before(tool.name), definitionOf(tool))}\n`);
  if (changed.length > 0 && !(await confirmed())) return 1;
  await server.pins.accept(listing);
  return print(
    changed.length === 0
      ? `All ${listing.tools.length} tools of ${name} match their pins.\n`
      : `Accepted: ${changed.map((tool) => printable(tool.name)).join(", ")}.\n`,
  );
}

function difference(before: string | undefined, after: string): string {
  const [old = "", now = ""] = [before, after].map((text) => text && `${JSON.stringify(JSON.parse(text), null, 2)}\n`);
  const patch = structuredPatch("", "", old, now, "", "", { timeout: DIFF_TIMEOUT_MS });
  const allAdded = now.trimEnd().replace(/^/gm, "+").split("\n");
  return printableLines(patch?.hunks.flatMap((hunk) => hunk.lines) ?? allAdded);
}

async function confirmed(): Promise<boolean> {
  if (!process.stdin.isTTY || !process.stdout.isTTY) return true;
  const terminal = createInterface({ input: process.stdin, output: process.stdout });
  const answer = await terminal.question("Accept these definitions? [y/N] ").catch(() => "");
  terminal.close();
  return /^y(es)?$/i.test(answer.trim());
}
