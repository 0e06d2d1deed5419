import { execFileSync } from "node:child_process";
import { expect } from "vitest";
import type { PolicySettings } from "../../src/policy/policy.js";
import { shellSession } from "../support/commands.js";

/** A sandboxed session, and the user's own shell beside it. Remotes lie in `out`, which both can write. */
export function gitSession(policy: PolicySettings = {}) {
  const session = shellSession({ sandbox: "required", ...policy });
  session.write(
    "home/.gitconfig",
    '[user]\nname = n\nemail = n@example.com\n[init]\ndefaultBranch = main\n[protocol "file"]\nallow = always\n',
  );
  const out = session.dir("out");
  const { confinement } = session;
  Object.assign(confinement, { policy: { ...confinement.policy, paths: { readable: [out], writable: [out] } } });
  /** Runs a script outside the sandbox. `start` makes a repository on the branch main, also with an old git. */
  const user = (script: string, cwd = session.root) => {
    const start = 'start() { git init -q "$@" && git -C "${1:-.}" symbolic-ref HEAD refs/heads/main; }';
    return execFileSync("bash", ["--norc", "-ec", `${start}\n${script}`], { cwd, stdio: "pipe" })
      .toString()
      .trim();
  };
  return { ...session, out, user, ok: succeeding(session.run) };
}

/** Runs a command that must succeed without a complaint or a note, and gives its output. */
export function succeeding(run: ReturnType<typeof shellSession>["run"]) {
  return async (command: string) => {
    const { success, stdout, stderr, notes, text } = await run(command);
    expect({ success, notes, complaint: /^(error|fatal|warning).*/m.exec(stderr)?.[0] }, `${command}\n${text}`).toEqual(
      { success: true },
    );
    return (stdout as string).trim();
  };
}
