import { fileURLToPath } from "node:url";
import { stringify as toToml } from "smol-toml";
import { stringify as toYaml } from "yaml";

export const MAIN_SCRIPT = fileURLToPath(new URL("../../cli/main.js", import.meta.url));

export type Agent =
  | "Claude Code"
  | "Claude Desktop"
  | "Cursor"
  | "VS Code"
  | "Gemini CLI"
  | "Codex"
  | "opencode"
  | "opencode 2"
  | "Goose";

/** How an agent is to start workgate. */
export interface Start {
  readonly command: string;
  readonly args: readonly string[];
  /** Variables with their values. None is a secret. */
  readonly env: Readonly<Record<string, string>>;
  /** Variables for the agent to pass on. */
  readonly variables: readonly { readonly name: string; readonly hasDefault: boolean }[];
  /** The agent's own placeholders for those of them that it asks its user for. */
  readonly inputs: ReadonlyMap<string, string>;
}

/** The entry for workgate, in the format of the agent's own file. */
export function agentEntry(agent: Agent, start: Start): string {
  const { command, args, variables, inputs } = start;
  const names = variables.map(({ name }) => name);
  const env = (spell: (name: string, hasDefault: boolean) => string): Record<string, string> => ({
    ...start.env,
    ...Object.fromEntries(variables.map(({ name, hasDefault }) => [name, spell(name, hasDefault)])),
  });
  const inEditor = (name: string): string => inputs.get(name) ?? `\${env:${name}}`;
  const inShell = (name: string, hasDefault: boolean): string => `\${${name}${hasDefault ? ":-" : ""}}`;
  const json = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;
  switch (agent) {
    case "Claude Code":
    case "Gemini CLI":
      return json({ mcpServers: { workgate: { command, args, env: env(inShell) } } });
    case "Claude Desktop":
      return json({ mcpServers: { workgate: { command, args, env: env((name) => `<the value of ${name}>`) } } });
    case "Cursor":
      return json({ mcpServers: { workgate: { command, args, env: env(inEditor) } } });
    case "VS Code":
      return json({ servers: { workgate: { type: "stdio", command, args, env: env(inEditor) } } });
    case "opencode":
    case "opencode 2": {
      const workgate = { type: "local", command: [command, ...args], environment: env((name) => `{env:${name}}`) };
      return json({ mcp: agent === "opencode" ? { workgate } : { servers: { workgate } } });
    }
    case "Codex":
      return toToml({ mcp_servers: { workgate: { command, args, env_vars: names, env: start.env } } });
    case "Goose": {
      const workgate = { enabled: true, name: "workgate", type: "stdio", ...gooseStart(start), env_keys: names };
      return toYaml({ extensions: { workgate: { ...workgate, timeout: 300 } } }, { lineWidth: 0 });
    }
  }
}

/** Goose drops PATH from an extension's `envs`, so env(1) sets it. */
function gooseStart({ command, args, env: { PATH, ...envs } }: Start): object {
  if (PATH === undefined || process.platform === "win32") return { cmd: command, args, envs };
  return { cmd: "/usr/bin/env", args: [`PATH=${PATH}`, command, ...args], envs };
}
