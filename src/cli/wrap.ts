import { existsSync } from "node:fs";
import path from "node:path";
import type { Config, ServerConfig, Template } from "../config/config.js";
import { loadConfig, resolveConfig } from "../config/load.js";
import { secretsInArguments } from "../config/secrets.js";
import { UsageError } from "../errors.js";
import { launchOrigin } from "./launch-origin.js";
import { serveOnStdio } from "./stdio.js";
import type { Invocation } from "./usage.js";

const SCOPES = ["directory", "session", "shared"];
const PLACEHOLDER = /\$\{(workingDir|root|sessionId)\}/;

/** It uses no configuration unless `--config` names one, and then only that file's workspace, policy and limits. */
export function wrap(given: Invocation): Promise<number> {
  const scope = given.text("scope") ?? "directory";
  if (!SCOPES.includes(scope)) throw new UsageError(`--scope is '${scope}'. Use one of ${SCOPES.join(", ")}.`);
  const origin = launchOrigin(given);
  const cwd = origin.launch?.cwd ?? path.sep;
  const [program = "", ...args] = given.operands;
  const entry = { command: "server", scope, prefix: "", inheritEnv: ["*"], ...(scope === "shared" && { cwd: "." }) };
  const plain = resolveConfig({ mcpServers: { server: entry } }, { baseDir: cwd });
  const base = plain.servers[0] as ServerConfig;
  // The shell has done its expanding already, so only our own placeholders are filled in.
  const command =
    /[\\/]/.test(program) && !PLACEHOLDER.test(program) && existsSync(path.resolve(cwd, program))
      ? path.resolve(cwd, program)
      : program;
  const launch = {
    ...base.launch,
    cwdIsImplied: true,
    command: templateOf(command, scope),
    args: args.map((argument) => templateOf(argument, scope)),
  };
  const server = { ...base, name: path.basename(program), launch };
  const load = (file: string | undefined): Config => {
    const config = file === undefined ? plain : loadConfig(file);
    const secrets = [...config.secrets, ...secretsInArguments(args)];
    return { ...config, secrets, servers: [server], gateway: { toolsets: [], toolSearch: false } };
  };
  return serveOnStdio(load(given.text("config")), origin, given.has("config") ? load : undefined, true);
}

function templateOf(text: string, scope: string): Template {
  return text.split(PLACEHOLDER).map((part, index) => {
    if (index % 2 === 0) return part;
    if (scope === "shared" || (part === "sessionId" && scope !== "session")) {
      throw new UsageError(
        `\${${part}} cannot be filled in under --scope ${scope}, where one process serves many. Use a narrower scope.`,
      );
    }
    return { placeholder: part as "workingDir" | "root" | "sessionId" };
  });
}
