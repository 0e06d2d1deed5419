import path from "node:path";
import { headOf } from "../../git/branch.js";
import { runsNothing } from "../../git/harmless-settings.js";
import type { Repository } from "../../git/repository.js";
import {
  type Change,
  changesBetween,
  isTrue,
  parseSettings,
  partsOf,
  type Setting,
  valuesOf,
} from "../../git/settings.js";
import { updateConfig, withChanges } from "../../git/update-config.js";
import { contentOf } from "../../platform/files.js";

const MAX_CHANGED_SETTINGS = 500;
const PER_WORKTREE = "extensions.worktreeconfig";
/** These say how the repository is stored, and so cannot be one worktree's own. */
const FORMAT_KEY = /^(extensions\.|core\.repositoryformatversion$)/;

/** What git in the sandbox did to a copy of a repository's configuration. */
export interface ConfigEdit {
  readonly repository: Repository;
  readonly before: Buffer;
  readonly after: Buffer;
  /** Only check whether the change would be accepted. */
  readonly isTrial: boolean;
  /** For a pinned session, the git directories of the other checkouts, whose settings it must not change. */
  readonly siblings: readonly string[];
}

/** Makes the same changes to the real configuration, or throws the reason and makes none. */
export async function applyConfigEdit(edit: ConfigEdit, scratch: string): Promise<void> {
  const { repository, siblings } = edit;
  const file = path.join(repository.common, "config");
  const [before = [], after = [], current = []] = await Promise.all(
    [edit.before, edit.after, contentOf(file)].map(settingsIn),
  );
  const asked = changesBetween(before, after);
  // When git turns on settings for each worktree, it moves these keys to `config.worktree`. That is done below instead.
  const isMoved = ({ key, to }: Change): boolean =>
    /^core\.(bare|worktree)$/.test(key) && to.length === 0 && asked.some((change) => change.key === PER_WORKTREE);
  // The session wrote `before` too, so what a key holds now is taken from the real file.
  const changes = asked
    .filter((change) => !isMoved(change))
    .map((change) => ({ ...change, from: valuesOf(current, change.key) }));
  if (changes.length > MAX_CHANGED_SETTINGS)
    throw new Error(`one command can change at most ${MAX_CHANGED_SETTINGS} settings`);
  changes.forEach(checkRunsNothing);
  const hasSiblings = siblings.length > 0;
  const theirBranches = siblings.flatMap((sibling) => headOf(sibling) ?? []);
  const own = hasSiblings ? changes.filter((change) => isKeptFromSiblings(change, theirBranches)) : [];
  if (edit.isTrial) return;

  const shared = changes.filter((change) => !own.includes(change));
  const write = (target: string, list: Change[]): Promise<void> =>
    updateConfig(target, (content) => withChanges(content, list, scratch));
  const turnsOn = own.length > 0 || shared.some(({ key, to }) => key === PER_WORKTREE && isTrue(to.at(-1)));
  if (turnsOn && !isTrue(valuesOf(current, PER_WORKTREE).at(-1))) {
    const moved = current.filter(({ key, value }) => key === "core.worktree" || (key === "core.bare" && isTrue(value)));
    const kept = moved.map(({ key, value }) => ({ key, from: [], to: [value] }));
    if (kept.length > 0) await write(path.join(repository.common, "config.worktree"), kept);
    shared.push({ key: PER_WORKTREE, from: [], to: ["true"] }, ...kept.map((each) => ({ ...each, to: [] })));
  }
  if (shared.length > 0) {
    // If the file has not changed meanwhile, git's own text is used, in which a renamed section keeps its place.
    const isWhole = (content: Buffer): boolean =>
      !hasSiblings && !turnsOn && changes.length === asked.length && content.equals(edit.before);
    await updateConfig(file, (content) => (isWhole(content) ? edit.after : withChanges(content, shared, scratch)));
  }
  if (own.length > 0) await write(path.join(repository.own, "config.worktree"), own);
}

async function settingsIn(content: Buffer | undefined): Promise<Setting[]> {
  const settings = content && (await parseSettings(content));
  if (settings === undefined) throw new Error("git cannot read the configuration");
  return settings;
}

function checkRunsNothing({ key, from, to }: Change): void {
  if ([...from, ...to].every((value) => runsNothing({ key, value }))) return;
  throw new Error(
    `${key} was not changed. The sandbox (policy.sandbox) takes only settings that are known to run no program, since ` +
      "the user's own git obeys them too. Use `git -c NAME=VALUE` for one command, or ask the user",
  );
}

/** Whether a pinned session's change goes to its own worktree's settings. Throws if it could not work there. */
function isKeptFromSiblings({ key, from, to }: Change, theirBranches: readonly string[]): boolean {
  const { section, subsection } = partsOf(key);
  if (key === PER_WORKTREE && isTrue(to.at(-1))) return false;
  if (key === "core.repositoryformatversion" && to.join() === "1") return false;
  const isBranch = section === "branch" && subsection !== undefined;
  if (isBranch && !theirBranches.includes(subsection)) return false;
  // Git adds up a remote's values from both files, so a worktree cannot replace them.
  const addsUp = (section === "remote" && subsection !== undefined) || section === "url";
  if (!isBranch && !FORMAT_KEY.test(key) && to.length > 0 && !(addsUp && from.length > 0)) return true;
  throw new Error(`${key} was not changed. Other worktrees share it, and this session is pinned to its own`);
}
