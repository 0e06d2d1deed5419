import fs from "node:fs";
import path from "node:path";
import { errnoOf } from "../../errors.js";
import type { Repository } from "../../git/repository.js";
import { runGit } from "../../git/run.js";
import { contentOf, entriesIn, inFolderOf, statsOf } from "../../platform/files.js";
import { ensureTempDir } from "../../platform/temp.js";

const JOURNAL = /^(workgate-marks-\w+)\.(skip-worktree|assume-unchanged)$/;

/** Takes away the marks that the sandbox's git had put in an index when it was killed. inside/masks.sh lists them. */
export async function clearLeftoverMarks(repository: Repository, scratch: string): Promise<void> {
  for (const { name } of entriesIn(repository.own)) {
    const [, stem, mark] = JOURNAL.exec(name) ?? [];
    const [journal, pipe] = [path.join(repository.own, name), path.join(repository.own, `${stem}.alive`)];
    if (stem === undefined || isHeldOpen(pipe) || !statsOf(path.join(repository.own, "index"))?.isFile()) continue;
    // With no file to compare, git has no reason to run a filter.
    const empty = { ...repository, top: path.join(scratch, "empty") };
    ensureTempDir(empty.top);
    const listed = new Set(contentOf(journal)?.toString("latin1").split("\0"));
    const entries = await runGit("ls-files", ["-zv"], { repository: empty });
    const marked = (entries?.toString("latin1").split("\0") ?? []).filter(
      (entry) => /^[hSs]/.test(entry) && listed.has(entry.slice(2)),
    );
    const input = Buffer.from(marked.map((entry) => `${entry.slice(2)}\0`).join(""), "latin1");
    const isDone =
      entries && (await runGit("update-index", [`--no-${mark}`, "-z", "--stdin"], { repository: empty, input }));
    if (isDone) for (const file of [journal, pipe]) inFolderOf(file, (entry) => fs.rmSync(entry, { force: true }));
  }
}

function isHeldOpen(pipe: string): boolean {
  if (!statsOf(pipe)?.isFIFO()) return false;
  try {
    fs.closeSync(fs.openSync(pipe, fs.constants.O_WRONLY | fs.constants.O_NONBLOCK | fs.constants.O_NOFOLLOW));
    return true;
  } catch (error) {
    return errnoOf(error) !== "ENXIO";
  }
}
