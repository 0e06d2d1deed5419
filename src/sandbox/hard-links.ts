// pnpm, Bun and uv install a package as hard links into the user's own store. A command that edited such a file in place
// would change the store, and with it every other project. No mount can prevent that and still let packages be installed.
import { randomBytes } from "node:crypto";
import { closeSync, constants, fstatSync, lchownSync, lutimesSync, openSync, renameSync, rmSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { homedir } from "node:os";
import path from "node:path";
import { LruMap } from "toad-cache";
import { pacer } from "../async/time.js";
import { errnoOf } from "../errors.js";
import { entriesIn, foldersIn, stampOf } from "../platform/files.js";
import { type HeldDirectory, holdDirectory } from "../platform/held-directory.js";
import { entryAt, realPathOrSame } from "../platform/real-path.js";
import { projectAround } from "./packages.js";
import type { Site, View } from "./view.js";

const MAX_REMEMBERED_INSTALLS = 4096;

const copies = new LruMap<Promise<void>>(MAX_REMEMBERED_INSTALLS);

/**
 * Gives the session's projects their own copy of each hard-linked package file, once after each install. A folder for
 * which that fails, as on a full disk, is read-only until it succeeds.
 */
export async function copyLinkedPackages(view: View, site: Site): Promise<void> {
  for (const folder of site.findings.packageFolders) {
    if (view.accessTo(folder) !== "write" || !isInOwnProject(folder, site)) continue;
    const key = `${folder}\0${lastInstallIn(folder)}`;
    const copying = copies.get(key) ?? copyLinkedFiles(folder, view);
    copies.set(key, copying);
    await copying.catch(() => {
      copies.delete(key);
      view.protect(folder);
    });
  }
}

/** A root such as the home directory holds many projects, and copying all their packages could fill the disk. */
function isInOwnProject(folder: string, { root, context }: Site): boolean {
  const home = realPathOrSame(homedir());
  const project = projectAround(folder, home);
  return [root, context.workingDir ?? root, ...context.otherRoots].some(
    (own) => own === path.dirname(folder) || (project !== undefined && project === projectAround(`${own}/x`, home)),
  );
}

/** A text that changes whenever packages are installed in a `node_modules` or a virtual environment. */
function lastInstallIn(folder: string): string {
  if (path.basename(folder) === "node_modules") return stampOf(path.join(folder, ".modules.yaml")) || stampOf(folder);
  return foldersIn(path.join(folder, "lib"))
    .map((python) => stampOf(path.join(python, "site-packages")))
    .join();
}

async function copyLinkedFiles(top: string, view: View): Promise<void> {
  const letOthersRun = pacer();
  const pending = [top];
  for (const folder of pending) {
    // A running command could swap the folder for a link to a place outside the sandbox.
    const held = holdDirectory(folder);
    try {
      for (const entry of entriesIn(held.at("."))) {
        const place = path.join(folder, entry.name);
        if (entry.isDirectory()) pending.push(place);
        else if (entry.isFile() && (entryAt(held.at(entry.name))?.nlink ?? 0) > 1 && view.accessTo(place) === "write")
          await replaceWithCopy(held, entry.name);
      }
    } finally {
      held.close();
    }
    await letOthersRun();
  }
}

async function replaceWithCopy(folder: HeldDirectory, name: string): Promise<void> {
  const draft = folder.at(`.workgate-${randomBytes(6).toString("hex")}.tmp`);
  const source = openSync(folder.at(name), constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const stats = fstatSync(source);
    if (!stats.isFile()) return;
    await copyFile(`/dev/fd/${source}`, draft, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
    // Python's bytecode and build tools' caches go by the time of the last change.
    lutimesSync(draft, stats.atimeMs / 1000, stats.mtimeMs / 1000);
    if (process.getuid?.() === 0) lchownSync(draft, stats.uid, stats.gid);
    if (entryAt(folder.at(name))?.ino === stats.ino) renameSync(draft, folder.at(name));
  } catch (error) {
    // An installer is at work here. Its files are copied before the next command.
    if (errnoOf(error) !== "ENOENT") throw error;
  } finally {
    closeSync(source);
    rmSync(draft, { force: true });
  }
}
