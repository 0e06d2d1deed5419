// Reads files in whose place a command may have put anything: a pipe, a huge file or a loop of links. No read blocks.
import fs from "node:fs";
import path from "node:path";
import { holdDirectory, NO_FOLLOW } from "./held-directory.js";
import { type DiskView, dependOnContent, dependOnIdentity, dependOnName, noteReadError } from "./remembered.js";
import { textOf } from "./text.js";

const MAX_FILE_BYTES = 4 << 20;
const MAX_SETTINGS_BYTES = 256 << 10;

/** Where the system call for it is barred, Node gives the time of the last change as that of birth, even for /proc. */
const knowsBirths = !statsOf("/proc/version")?.birthtimeNs;

/** What `work` returns, or `undefined` if it throws. It is for a file that may change or vanish at any moment. */
export function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    noteReadError(error);
    return undefined;
  }
}

export function succeeds(work: () => unknown): boolean {
  return attempt(() => [work()]) !== undefined;
}

/** The content of a regular file of at most `maxBytes`. `flags` are added to those with which it is opened. */
export function contentOf(file: string, { maxBytes = MAX_FILE_BYTES, flags = 0 } = {}): Buffer | undefined {
  dependOnContent(file);
  return readRegular(file, maxBytes, flags);
}

function readRegular(file: string, maxBytes: number, flags: number): Buffer | undefined {
  if (!fs.existsSync(file)) return undefined;
  const descriptor = attempt(() => fs.openSync(file, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK | flags));
  if (descriptor === undefined) return undefined;
  const content = attempt(() => {
    const stats = fs.fstatSync(descriptor);
    return stats.isFile() && stats.size <= maxBytes ? fs.readFileSync(descriptor) : undefined;
  });
  fs.closeSync(descriptor);
  return content;
}

/** The text of a small regular file. */
export function smallText(file: string, maxBytes = MAX_SETTINGS_BYTES): string | undefined {
  const bytes = contentOf(file, { maxBytes });
  return bytes && textOf(bytes);
}

/** Like `contentOf`, but follows no link. Use it for content that a session will get to see. */
export function contentAtRealPath(real: string): Buffer | undefined {
  dependOnContent(real);
  return attempt(() => inFolderOf(real, (entry) => readRegular(entry, MAX_FILE_BYTES, NO_FOLLOW)));
}

/** Calls `use` while the entry's folder is held open, so that a command cannot swap it for a link. Errors are thrown. */
export function inFolderOf<T>(real: string, use: (entry: string) => T): T {
  const folder = holdDirectory(path.dirname(real));
  try {
    return use(folder.at(path.basename(real)));
  } finally {
    folder.close();
  }
}

/** What is at a path, without following a last link. */
export function statsOf(place: string): fs.BigIntStats | undefined {
  dependOnContent(place);
  return attempt(() => fs.lstatSync(place, { bigint: true, throwIfNoEntry: false }));
}

/** A text that changes when another file or folder takes this name. */
export function identityOf(place: string): string | undefined {
  dependOnIdentity(place);
  const stats = attempt(() => fs.lstatSync(place, { bigint: true, throwIfNoEntry: false }));
  // Disks reuse a number at once, so the time of birth counts too.
  return stats && `${stats.dev}:${stats.ino}:${knowsBirths || stats.isFile() ? stats.birthtimeNs : ""}`;
}

/** A text that changes whenever what `file` leads to is written or replaced. It is empty if nothing is there. */
export function stampOf(file: string): string {
  dependOnContent(file);
  const stats = attempt(() => fs.statSync(file, { bigint: true, throwIfNoEntry: false }));
  return stats ? `${stats.ino}:${stats.size}:${stats.mtimeNs}:${stats.ctimeNs}` : "";
}

/** Whether a path leads somewhere. */
export function exists(place: string): boolean {
  dependOnName(place);
  return fs.existsSync(place);
}

export function isFolder(place: string): boolean {
  dependOnName(place);
  return fs.existsSync(`${place}${path.sep}.`);
}

/** Whether a folder has an entry of this name that leads somewhere. */
export function hasEntry(folder: string, name: string, disk?: DiskView): boolean {
  const entry = folder + path.sep + name;
  dependOnName(entry);
  if (disk && !disk.stats(entry)) return false;
  return fs.existsSync(entry);
}

export function entriesIn(directory: string): fs.Dirent[] {
  dependOnContent(directory);
  return (fs.existsSync(directory) && attempt(() => fs.readdirSync(directory, { withFileTypes: true }))) || [];
}

/** The paths of the folders in a folder, links left out. */
export function foldersIn(directory: string): string[] {
  return entriesIn(directory).flatMap((entry) => (entry.isDirectory() ? path.join(directory, entry.name) : []));
}
