import path from "node:path";
import { runGit } from "../../git/run.js";
import { contentAtHead, repositoryOf, trackedAmong } from "../../git/tracked.js";
import { contentOf, exists, stampOf, statsOf } from "../../platform/files.js";
import { filesWithKeptExclusions, keepExclusions, keptExclusions } from "../../policy/kept-exclusions.js";
import { printable } from "../../telemetry/printable.js";
import type { CommandWatch } from "../command-watch.js";
import { shownIn } from "../set-aside.js";
import type { Site, View } from "../view.js";
import { ignoreFilesOf } from "./guard.js";

/** A disk's clock can be this far behind. */
const CLOCK_TICK_MS = 10;
const MAX_NAMED_FILES = 10;

/**
 * A tracked ignore file is writable, so that git can update it. A pattern that a command removes stays in force, unless
 * git brought the change from an earlier commit. The file itself is left alone, since the user may be the one who edits it.
 */
export async function watchIgnoreFiles(site: Site, view: View): Promise<CommandWatch> {
  const { stateDir } = site.context;
  const startedAt = Date.now();
  const watched = [...new Set([...ignoreFilesOf(site), ...filesWithKeptExclusions(stateDir)])]
    .filter((file) => view.accessTo(file) === "write")
    .map((file) => ({ file, stamp: stampOf(file), content: contentOf(file), kept: keptExclusions(stateDir, file) }));
  const tracked = await trackedAmong(watched.flatMap(({ file, content }) => (content ? file : [])));
  const seen = new Set(ignoreFilesOf(site).filter(exists));
  return {
    async collect() {
      const files = ignoreFilesOf({ ...site, findings: await site.findings.again() });
      const added = files.filter((file) => !seen.has(file) && exists(file) && view.accessTo(file) === "write");
      const notes: string[] = [];
      const changedSettings: string[] = [];
      for (const file of added) {
        seen.add(file);
        if (!(await cameFromHistory(file, contentOf(file), startedAt))) changedSettings.push(file);
      }
      if (changedSettings.length > 0) notes.push(noteOnNew(changedSettings, site.root));
      for (const known of watched) {
        const { file, content: old } = known;
        const [stamp, content] = [stampOf(file), contentOf(file)];
        if (stamp === known.stamp) continue;
        const isGitsDoing = async (): Promise<boolean> =>
          tracked.has(file) && cameFromHistory(file, content, startedAt);
        if (old && mayExcludeLess(old, content) && !(await isGitsDoing())) {
          known.kept = [...known.kept, old];
          notes.push(
            `${printable(path.relative(site.root, file))} lost patterns while a command ran. They stay in force until the ` +
              "user saves that file while nothing of this session's is running.",
          );
        }
        Object.assign(known, { stamp, content });
        if (known.kept.length > 0) await keepExclusions(stateDir, file, stamp, known.kept);
      }
      return { notes, facts: { changedSettings } };
    },
  };
}

/** It stays, since the user may have written it meanwhile, and to set it aside would then show what they meant to hide. */
function noteOnNew(files: readonly string[], root: string): string {
  const names = files.slice(0, MAX_NAMED_FILES).map((file) => shownIn(root, file));
  const more = files.length > names.length ? ` and ${files.length - names.length} more` : "";
  return `A new ignore file appeared while a command ran: ${names.join(", ")}${more}. File tools leave out what it names, until the user deletes it.`;
}

/** Whether the new text may exclude less. Only the adding of patterns is sure not to. */
function mayExcludeLess(old: Buffer, now: Buffer | undefined): boolean {
  const patternsIn = (text: Buffer | undefined): string[] =>
    (text?.toString("latin1").split(/\r?\n/) ?? []).filter((line) => line !== "" && !line.startsWith("#"));
  const missing = patternsIn(old);
  for (const line of patternsIn(now)) {
    if (line === missing[0]) missing.shift();
    else if (line.includes("!")) return true;
  }
  return missing.length > 0;
}

/** Whether HEAD holds the file as it is now, from a commit that is older than the command. */
async function cameFromHistory(file: string, content: Buffer | undefined, startedAt: number): Promise<boolean> {
  const repository = repositoryOf(file);
  const committed = await contentAtHead(file);
  if (repository === undefined || (content && committed ? !content.equals(committed) : content !== committed))
    return false;
  const newest = async (...paths: string[]): Promise<string> =>
    (await runGit("rev-list", ["-1", "--timestamp", "HEAD", "--", ...paths], { repository }))?.toString().trim() ?? "";
  const [seconds, id = ""] = ((await newest(path.relative(repository.top, file))) || (await newest())).split(" ");
  if (id === "") return false;
  if ((Number(seconds) + 1) * 1000 <= startedAt) return true;
  // A commit's date has no fraction of a second, but the file that holds a new commit has.
  const stored = statsOf(path.join(repository.common, "objects", id.slice(0, 2), id.slice(2)));
  return stored !== undefined && Number(stored.mtimeMs) < startedAt - CLOCK_TICK_MS;
}
