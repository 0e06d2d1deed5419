// Keeps commands from giving the user's agents and editors something to run.
import path from "node:path";
import { LruMap } from "toad-cache";
import { errnoOf, messageOf } from "../errors.js";
import { contentAtHead, trackedAmong } from "../git/tracked.js";
import { contentOf, stampOf, statsOf } from "../platform/files.js";
import { loadModule } from "../platform/headroom.js";
import { isInside } from "../platform/paths.js";
import { realPathIfThere } from "../platform/real-path.js";
import { Remembered } from "../platform/remembered.js";
import { isApproved } from "../policy/project-settings-approvals.js";
import { settingsIn, settingsKindOf } from "../policy/project-settings.js";
import { printable } from "../telemetry/printable.js";
import type { CommandWatch, Observations } from "./command-watch.js";
import type { SandboxService } from "./service.js";
import { setAside, shownIn } from "./set-aside.js";
import { nearbyFolders, type Site, type View } from "./view.js";

/** Each is a mount. Those beyond are still judged after every command. */
const MAX_PROTECTED_FILES = 64;
const MAX_REMEMBERED_FILES = 4096;
const MAX_NAMED_FILES = 10;
const ASIDE_ADVICE = " Use write_file, which asks a person. If the user wrote it meanwhile, they can rename it back.";

/** Each settings file, with a text that changes when it does. */
type Snapshot = ReadonlyMap<string, string>;

const snapshots = new Remembered<Snapshot>(256);

/** A file that git does not track is read-only. One that a command makes is judged when the command's call returns. */
export class ProjectSettingsGuard implements SandboxService {
  /** Harmless files that this session's commands made. They stay writable, so that a scaffold can be removed again. */
  readonly #own = new LruMap<string>(MAX_REMEMBERED_FILES);
  readonly #verdicts = new LruMap<boolean>(MAX_REMEMBERED_FILES);

  async prepare(view: View, site: Site): Promise<void> {
    const candidates: string[] = [];
    for (const [file, stamp] of snapshot(site)) {
      const real = realPathIfThere(file);
      if (real === undefined || this.#own.get(file) === stamp || !statsOf(real)?.isFile()) continue;
      if (settingsKindOf(file) === "settings" || (await this.#runsPrograms(file, stamp))) candidates.push(real);
    }
    const tracked = await trackedAmong(candidates);
    for (const real of candidates.filter((each) => !tracked.has(each)).slice(0, MAX_PROTECTED_FILES))
      view.protect(real);
  }

  watch(site: Site, view: View): CommandWatch {
    let before = snapshot(site);
    return {
      collect: async () => {
        const earlier = before;
        before = snapshot(site, await site.findings.again());
        return this.#judge(earlier, before, site, view);
      },
    };
  }

  async #judge(before: Snapshot, now: Snapshot, { root }: Site, view: View): Promise<Observations> {
    const changed: string[] = [];
    const renamed = new Map<string, string>();
    const failures: string[] = [];
    // A link sorts before what is reached through it, which is gone once the link is set aside.
    for (const file of [...new Set([...before.keys(), ...now.keys()])].sort()) {
      const stamp = now.get(file);
      if (stamp === before.get(file) || (stamp !== undefined && !statsOf(file))) continue;
      const entry = path.join(realPathIfThere(path.dirname(file)) ?? path.dirname(file), path.basename(file));
      // What the sandbox cannot write was changed by someone else.
      if (view.accessTo(entry) !== "write" || isApproved(entry)) continue;
      const runs = stamp !== undefined && (await this.#runsPrograms(file, stamp));
      if (!runs && stamp !== undefined && (!before.has(file) || this.#own.get(file))) this.#own.set(file, stamp);
      if (!runs && settingsKindOf(file) === "prompt") continue;
      try {
        if (!runs || isCopy(file, root, before) || (await contentAtHead(entry))) changed.push(entry);
        else renamed.set(entry, setAside(entry));
      } catch (error) {
        // One failure must not spare the other files.
        if (errnoOf(error) !== "ENOENT") failures.push(`${shownIn(root, entry)} (${messageOf(error)})`);
      }
    }
    const renames = [...renamed].map(
      ([file, name]) => `${shownIn(root, file)} is now ${printable(path.basename(name))}`,
    );
    const names = changed.map((file) => shownIn(root, file));
    const notes = [
      ...noteOn("Settings from which an agent or editor runs programs have changed", names),
      ...noteOn("Set aside, since an agent or editor would run it outside the sandbox", renames, ASIDE_ADVICE),
      ...noteOn("Tell the user that an agent or editor may run this, since it could not be set aside", failures),
    ];
    return { notes, facts: { changedSettings: changed, setAside: [...renamed.keys()] } };
  }

  async #runsPrograms(file: string, stamp: string): Promise<boolean> {
    // A link or a second name would let the content change later under an ordinary name.
    if (!isPlainFile(file)) return true;
    const key = `${file}\0${stamp}`;
    const judge = async (): Promise<boolean> =>
      (await loadModule(() => import("../policy/project-settings-content.js"))).runsPrograms(file, contentOf(file));
    const runs = this.#verdicts.get(key) ?? (await judge());
    this.#verdicts.set(key, runs);
    return runs;
  }
}

/** The folders in which an agent is most likely started are listed directly, however large the tree is. */
function snapshot(site: Site, { projectSettings } = site.findings): Snapshot {
  const folders = [...nearbyFolders(site), ...site.context.otherRoots];
  return snapshots.get(JSON.stringify([folders, projectSettings]), () => {
    const files = new Set([...folders.flatMap(settingsIn), ...projectSettings]);
    return new Map([...files].map((file) => [file, entryStamp(file)] as const).filter(([, stamp]) => stamp));
  });
}

function entryStamp(file: string): string {
  const stats = statsOf(file);
  if (stats === undefined) return "";
  const isLinkToFile = stats.isSymbolicLink() && statsOf(realPathIfThere(file) ?? "")?.isFile();
  return `${stats.ino}:${stats.size}:${stats.ctimeNs}${isLinkToFile ? `>${stampOf(file)}` : ""}`;
}

function isPlainFile(file: string): boolean {
  const stats = statsOf(file);
  return stats !== undefined && stats.isFile() && stats.nlink === 1n;
}

/** Claude Code copies the root's local settings into each new worktree, under the same name. Such a copy runs nothing new. */
function isCopy(file: string, root: string, before: Snapshot): boolean {
  const content = isPlainFile(file) ? contentOf(file) : undefined;
  const isOriginal = ([other, stamp]: [string, string]): boolean =>
    isInside(root, other) && file.endsWith(other.slice(root.length)) && entryStamp(other) === stamp;
  return content !== undefined && [...before].filter(isOriginal).some(([other]) => contentOf(other)?.equals(content));
}

function noteOn(opening: string, items: readonly string[], advice = ""): string[] {
  const more = items.length > MAX_NAMED_FILES ? ` and ${items.length - MAX_NAMED_FILES} more` : "";
  return items.length === 0 ? [] : [`${opening}: ${items.slice(0, MAX_NAMED_FILES).join(", ")}${more}.${advice}`];
}
