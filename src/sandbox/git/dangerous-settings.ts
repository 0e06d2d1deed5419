import { runsNothing, statusMayUse } from "../../git/harmless-settings.js";
import { followPointers, resolveFrom } from "../../git/repository.js";
import type { Setting } from "../../git/settings.js";
import { realPathOrSame } from "../../platform/real-path.js";
import { cannotBeFollowed, type ControlFile } from "./control-files.js";

/** What `git init` and `git clone` write. A command may not change these in the user's repository, but they run nothing. */
const LAYOUT_KEY = /^(core\.(bare|sharedrepository)|extensions\.\w+)$/;

/** Whether a setting that appeared in a file during a command has to go. `all` are that file's settings. */
export function isDangerous(
  setting: Setting,
  all: readonly Setting[],
  { kind, real = "", top, gitDirectory }: ControlFile,
  canWrite: (real: string) => boolean,
): boolean {
  const { key, value } = setting;
  if (runsNothing(setting) || LAYOUT_KEY.test(key)) return false;
  // The hook in such a folder is examined by itself. Only git can expand `%(prefix)` and `~user`.
  if (key === "core.hookspath") return /^(%|~[^/])/.test(value) || cannotBeFollowed(top ?? gitDirectory, value);
  if (key === "core.worktree") {
    // A submodule names its own checkout here. In another folder, git would enter repositories that nothing has examined.
    const tree = realPathOrSame(resolveFrom(gitDirectory, value));
    if (top !== undefined) return tree !== top;
    return followPointers(tree)?.own !== gitDirectory && !(canWrite(tree) && gitDirectory.includes("/modules/"));
  }
  const isPartial = all.some((each) => /\.(promisor|partialclone)$/.test(each.key));
  // A read-only file was most likely changed by the user, so only what `git status` would run is taken out.
  if (!canWrite(real)) return statusMayUse(key, isPartial);
  // Git may have checked these out, as it does a bare repository among a project's test data.
  const isBare = top === undefined && !/\/(\.git|modules|worktrees)(\/|$)/.test(gitDirectory);
  return kind === "include" || isBare ? statusMayUse(key, true) : true;
}
