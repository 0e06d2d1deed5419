import path from "node:path";
import { listsVariable } from "../../../config/inherit-env.js";
import { hasPasswordInUrl, isSecretName } from "../../../config/secrets.js";
import { sessionIdOf } from "../../../context.js";
import { isBaseVariable } from "../../../outbound/environment.js";
import { loadModule } from "../../../platform/headroom.js";
import type { CallContext } from "../../../policy/context.js";
import type { ToolCall } from "../../server.js";

const NEVER = /^(?:WORKGATE_|(?:BASH_ENV|OLDPWD)$)/i;
/** These programs would ask a person for a secret. */
const ASKS_FOR_SECRETS = /^(?:GIT|SSH)_ASKPASS$/i;
const GIT_SETTING = /^GIT_CONFIG_(KEY|VALUE)_(\d+)$/;
/** Bash sets these itself, so a command that names one does not miss it. */
const SET_BY_BASH = /^(?:_|SHLVL)$/;

/** Nobody is at the keyboard. */
const UNATTENDED = {
  PAGER: "cat",
  GIT_PAGER: "cat",
  GH_PAGER: "cat",
  MANPAGER: "cat",
  EDITOR: "true",
  VISUAL: "true",
  GIT_EDITOR: "true",
  GIT_SEQUENCE_EDITOR: "true",
  GIT_TERMINAL_PROMPT: "0",
  GCM_INTERACTIVE: "never",
  DEBIAN_FRONTEND: "noninteractive",
};

export interface Environment {
  readonly env: Readonly<NodeJS.ProcessEnv>;
  /** The gateway's variables that commands lack, and that `inheritEnv` could give them. */
  readonly withheld: readonly string[];
}

let ripgrepFolder: string | undefined;

export async function commandEnvironment(
  call: ToolCall,
  { tempDir, pinned, policy, env: sessionEnv }: CallContext,
  workingDir: string,
  inheritEnv: readonly string[],
): Promise<Environment> {
  const { environment } = call.context;
  const configVariables = call.config.variables;
  const isInherited = (name: string, value: string): boolean => {
    if (isBaseVariable(name) || listsVariable(inheritEnv, name)) return true;
    if (name === "SSH_AUTH_SOCK" && policy.sshAgent) return true;
    if (pinned || configVariables.includes(name)) return false;
    return GIT_SETTING.test(name) || !(isSecretName(name) || ASKS_FOR_SECRETS.test(name) || hasPasswordInUrl(value));
  };
  const offered = Object.entries(environment).filter(([name]) => !NEVER.test(name));
  const inherited = Object.fromEntries(offered.filter(([name, value = ""]) => isInherited(name, value)));
  const env: NodeJS.ProcessEnv = {
    // Or a background command's output would wait in Python's buffer.
    PYTHONUNBUFFERED: "1",
    ...withoutSecretGitSettings(inherited, environment, inheritEnv),
    ...UNATTENDED,
    ...sessionEnv,
    AGENT_SESSION_ID: sessionIdOf(call)?.replaceAll("\0", ""),
    GOOSE_WORKING_DIR: workingDir,
    PWD: workingDir,
    TMPDIR: tempDir,
  };
  // It comes last, so that the user's own rg wins. There is none for some processors.
  ripgrepFolder ??= await loadModule(() => import("@vscode/ripgrep")).then(
    ({ rgPath }) => path.dirname(rgPath),
    () => undefined,
  );
  const pathName = "Path" in env ? "Path" : "PATH";
  env[pathName] &&= [env[pathName], ripgrepFolder].filter(Boolean).join(path.delimiter);
  return { env, withheld: offered.map(([name]) => name).filter((name) => !(name in env) && !SET_BY_BASH.test(name)) };
}

/** Git does not start if one of its numbered settings is missing, so one that holds a secret gives way to a blank one. */
function withoutSecretGitSettings(
  env: NodeJS.ProcessEnv,
  offered: Readonly<NodeJS.ProcessEnv>,
  inheritEnv: readonly string[],
): NodeJS.ProcessEnv {
  for (const name of Object.keys(env)) {
    const [, part, number] = GIT_SETTING.exec(name) ?? [];
    if (part !== "KEY" || listsVariable(inheritEnv, name)) continue;
    const valueName = `GIT_CONFIG_VALUE_${number}`;
    const value = offered[valueName] ?? "";
    const isSecret = /^authorization:/i.test(value) || hasPasswordInUrl(`${env[name]} ${value}`);
    if (!isSecret && env[valueName] === offered[valueName]) continue;
    [env[name], env[valueName]] = ["workgate.withheld", "true"];
  }
  return env;
}
