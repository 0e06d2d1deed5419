import fs from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import type { Config } from "../config/config.js";
import { type Agent, agentEntry, MAIN_SCRIPT, type Start } from "../config/import/agent-entry.js";
import { type Imported, importConfig } from "../config/import/import.js";
import { parseConfig } from "../config/load.js";
import { configPlace } from "../config/locate.js";
import { errnoOf, messageOf, UsageError } from "../errors.js";
import { expandHome } from "../platform/paths.js";
import { realPathOrSame } from "../policy/real-path.js";
import { printable } from "../telemetry/printable.js";
import { fillListCache } from "./check.js";

const SCHEMA = JSON.stringify(new URL("../../gateway.schema.json", import.meta.url));
const STARTER = `// workgate's configuration. Saved changes apply within two seconds; \`workgate check\` tries them out.
{
  "$schema": ${SCHEMA},
  "mcpServers": {
    // Add servers as you would for an agent:
    // "fs": { "command": "mcp-server-filesystem", "args": ["\${workingDir}"] },
    // "tracker": { "url": "https://example.com/mcp", "headers": { "Authorization": "Bearer \${TRACKER_TOKEN}" } },
    "developer": { "builtin": "developer" },
    "memory": { "builtin": "memory" }
  },
  "workspace": {
    // Without this, a session works in the directory that its agent reports, and cannot leave it.
    // "allowedPaths": ["~/src"]
  },
  "policy": {
    // "commands": { "deny": ["sudo"], "ask": ["git push"] }
  }
}
`;
/** Agents pass on few variables, and without these workgate would look for its state in another place. */
const PLACES = ["WORKGATE_STATE_DIR", "XDG_STATE_HOME", "XDG_CONFIG_HOME"];

/** Writes a configuration. Only the entry for the agent goes to stdout. */
export async function init(options: { from?: string; out?: string; config?: string }): Promise<number> {
  if (options.from === "" || options.out === "") throw new UsageError("--from and --out each take a file's path.");
  const { file } = configPlace(options.out ?? options.config);
  const from = options.from && path.resolve(expandHome(options.from));
  const imported = from === undefined ? undefined : importConfig(from);
  const text = imported ? importedText(imported) : STARTER;
  const config = parseConfig(text, file);
  writeNew(file, text);

  const names = config.servers.map(({ name }) => name).join(", ") || "no enabled server";
  say(`Wrote ${file}, with ${names}.`, ...(imported?.notes ?? []).map((note) => `  - ${note}`));
  const agent = imported?.agent;
  say(
    "",
    agent ? `Put this in ${from}, in place of the servers that were imported:` : "Put this in your agent's settings:",
    "",
  );
  process.stdout.write(agentEntry(agent ?? "Claude Code", startOf(config, text, agent, imported?.inputs)));
  if (agent === "Claude Desktop") say("", "Claude Desktop reports no directory, so set --dir to the one to work in.");
  // The file is written, so a server that does not start is no failure of this command.
  const unlisted = await fillListCache(config).catch(() => []);
  if (unlisted.length > 0) say("", `These did not start: ${unlisted.join(", ")}. \`workgate check\` says why.`);
  return 0;
}

function say(...lines: string[]): void {
  process.stderr.write(lines.map((line) => `${printable(line)}\n`).join(""));
}

function importedText({ config, agent, notes }: Imported): string {
  const comments = [`Imported from ${agent ?? "CTX"}.`, ...notes].map((note) => `// ${printable(note)}\n`);
  return `${comments.join("")}{\n  "$schema": ${SCHEMA},${JSON.stringify(config, null, 2).slice(1)}\n`;
}

/** The file is private, since servers' entries hold credentials sooner or later. */
function writeNew(file: string, text: string): void {
  let descriptor: number | undefined;
  try {
    fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
    descriptor = fs.openSync(file, "wx", 0o600);
    fs.writeFileSync(descriptor, text);
  } catch (error) {
    if (descriptor !== undefined) fs.rmSync(file, { force: true });
    const exists = errnoOf(error) === "EEXIST" && (error as NodeJS.ErrnoException).syscall === "open";
    const reason = exists ? "it exists, and init never overwrites" : messageOf(error);
    throw new UsageError(`Cannot write ${file}: ${reason}. Name another file with --out.`);
  } finally {
    if (descriptor !== undefined) fs.closeSync(descriptor);
  }
}

function startOf(config: Config, text: string, agent: Agent | undefined, inputs: Start["inputs"] = new Map()): Start {
  // npm and npx add folders of their own to the PATH, which do not outlast them.
  const folders = (process.env.PATH ?? "")
    .split(path.delimiter)
    .filter((folder) => path.isAbsolute(folder) && !/node_modules[/\\]\.bin|node-gyp-bin/.test(folder));
  const env: Record<string, string> = { PATH: [...new Set(folders)].join(path.delimiter) };
  for (const name of PLACES) {
    const value = process.env[name];
    if (value) env[name] = path.resolve(expandHome(value));
  }
  const names = new Set([...config.variables, ...config.servers.flatMap(({ inheritEnv }) => inheritEnv)]);
  const variables = [...names]
    .filter((name) => !Object.hasOwn(env, name))
    .map((name) => ({ name, hasDefault: !text.includes(`\${${name}}`) }));
  const directory = agent === "Claude Desktop" ? ["--dir", likelyProject()] : [];
  const args = [MAIN_SCRIPT, "stdio", "--config", config.file ?? "", ...directory];
  return { command: lastingNode(folders), args, env, variables, inputs };
}

/** Homebrew deletes a version's folder when it upgrades, and keeps the link on the PATH. */
function lastingNode(folders: readonly string[]): string {
  const links = process.execPath.includes("/Cellar/") ? folders.map((folder) => path.join(folder, "node")) : [];
  return links.find((link) => realPathOrSame(link) === process.execPath) ?? process.execPath;
}

function likelyProject(): string {
  const here = process.cwd();
  return here === realPathOrSame(homedir()) || here === path.dirname(here) ? "<the directory to work in>" : here;
}
