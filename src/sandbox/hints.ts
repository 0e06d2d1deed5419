import path from "node:path";
import type { Policy } from "../policy/policy.js";
import type { View } from "./view.js";

/** The second is all that git says of a push to a remote that it cannot write. */
const REFUSED_WRITE = /read-only file system|unable to create temporary object directory/i;
const REFUSED_REPLACEMENT = /device or resource busy|resource busy or locked/i;
const GIT_CONTROL = /config file|\.git\/(?:config|hooks|worktrees)/;
const NO_NETWORK =
  /network is unreachable|ENETUNREACH|EAI_AGAIN|ENOTFOUND|ECONNREFUSED|could not resolve|name resolution|(?:failed to|couldn't) connect/i;
const NO_SSH = /permission denied \(publickey|your authentication agent|host key verification failed/i;
const NO_PRIVILEGES = /no new privileges|connect to the docker (?:daemon|api)|failed to connect to (?:system )?bus/i;
const MISSING = /no such file or directory|cannot find module|does not (?:exist|appear to be a git repository)/i;
const ABSOLUTE_PATH = /(?<![\w./])\/[^\s'"`:,()‘’]+/g;

/** Explains output that shows the sandbox at work, and names the setting that decides. */
export function refusalHint(output: string, view: View, policy: Policy): string | undefined {
  const lines = output.split("\n");
  const refused = lines.find((line) => REFUSED_WRITE.test(line) || REFUSED_REPLACEMENT.test(line));
  if (refused !== undefined) {
    if (policy.readOnly) return "The sandbox refused a write: this session is read-only (policy.readOnly).";
    if (GIT_CONTROL.test(refused)) {
      return "The sandbox keeps git's hooks, configuration and worktree records read-only (policy.sandbox). Use `git -c name=value` for a setting, or ask the user.";
    }
    return REFUSED_WRITE.test(refused)
      ? "The sandbox refused a write. Commands can write to the session's root and $TMPDIR, less ignore files and secrets. The user can open more with policy.paths.writable."
      : "The sandbox (policy.sandbox) keeps ignore files, git's configuration and policy.exclude.secrets in place, with the folders that hold them.";
  }
  if (!policy.network && NO_NETWORK.test(output)) return "The sandbox has no network: policy.network is false.";
  if (!policy.sshAgent && NO_SSH.test(output)) {
    return "The sandbox hides SSH keys and the SSH agent. The user can pass the agent in with policy.sshAgent.";
  }
  if (NO_PRIVILEGES.test(output)) {
    return "The sandbox (policy.sandbox) allows no sudo, and hides container and system sockets. Ask the user to run this.";
  }
  const hidden = lines
    .filter((line) => MISSING.test(line))
    .flatMap((line) => line.match(ABSOLUTE_PATH) ?? [])
    .map((named) => path.normalize(named))
    .find((place) => view.accessTo(place) === "hidden" && view.ruleAbove(place)?.kind === "emptyFolder");
  if (hidden === undefined) return undefined;
  return `The sandbox hides ${hidden}, whether or not it exists. The user can open a place with policy.paths.readable.`;
}
