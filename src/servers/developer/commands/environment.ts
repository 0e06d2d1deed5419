import { sessionIdOf } from "../../../context.js";
import type { Confinement } from "../../../policy/confinement.js";
import { matchesGlob } from "../../../policy/glob.js";
import type { CallContext } from "../../server.js";

const NEVER = /^(?:WORKGATE_|(?:BASH_ENV|OLDPWD)$)/i;
/** What looks like a secret, and the programs that would ask a person for one. */
const ONLY_IF_LISTED = /TOKEN|SECRET|KEY|PASSWORD|CREDENTIAL|^(?:GIT|SSH)_ASKPASS$/i;
const GIT_SETTING = /^GIT_CONFIG_KEY_\d+$/;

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

export function commandEnvironment(
  context: CallContext,
  { tempDir }: Confinement,
  workingDir: string,
  inheritEnv: readonly string[],
): NodeJS.ProcessEnv {
  const isListed = (name: string): boolean => inheritEnv.some((pattern) => matchesGlob(pattern, name));
  const inherited = Object.entries(context.grant.environment).filter(
    ([name]) => !NEVER.test(name) && (!ONLY_IF_LISTED.test(name) || GIT_SETTING.test(name) || isListed(name)),
  );
  return {
    // Or a background command's output would wait in Python's buffer.
    PYTHONUNBUFFERED: "1",
    ...Object.fromEntries(inherited),
    ...UNATTENDED,
    AGENT_SESSION_ID: sessionIdOf(context)?.replaceAll("\0", ""),
    GOOSE_WORKING_DIR: workingDir,
    PWD: workingDir,
    TMPDIR: tempDir,
  };
}
