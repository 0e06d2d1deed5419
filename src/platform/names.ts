import fs from "node:fs";
import path from "node:path";

const SAMPLED_NAMES = 32;

/** The form in which two names are equal if any disk could take one for the other. */
export function foldName(name: string): string {
  if (/^[ -~]*$/.test(name)) return name.toLowerCase();
  // Upper case first, so that "ſ" folds to "s" as it does on APFS. HFS+ skips the invisible characters.
  return name
    .normalize("NFC")
    .replace(/[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g, "")
    .toUpperCase()
    .toLowerCase();
}

/**
 * Whether names in a folder may also answer to another letter case. On Linux that varies by disk and even by folder, and inode
 * numbers cannot tell, since some disks give each spelling its own. An empty or unreadable folder gives no sign of it.
 */
export function ignoresCase(folder: string): boolean {
  if (process.platform === "darwin" || process.platform === "win32") return true;
  try {
    const names = someNamesIn(folder);
    const twins = names.map(respell).filter((twin) => !names.includes(twin));
    // A name may have been removed since it was listed, so one twin is enough.
    return twins.some((twin) => fs.lstatSync(path.join(folder, twin), { throwIfNoEntry: false }) !== undefined);
  } catch {
    return false;
  }
}

function someNamesIn(folder: string): string[] {
  const names: string[] = [];
  const listing = fs.opendirSync(folder);
  try {
    for (let entry = listing.readSync(); entry && names.length < SAMPLED_NAMES; entry = listing.readSync())
      if (/[a-z]/i.test(entry.name)) names.push(entry.name);
  } finally {
    listing.closeSync();
  }
  return names;
}

/** Changes the last letter alone, since real pairs such as Makefile and makefile differ in the first. */
function respell(name: string): string {
  return name.replace(/[a-z](?=[^a-z]*$)/i, (letter) => (letter < "a" ? letter.toLowerCase() : letter.toUpperCase()));
}

/** Windows drops a trailing dot or space from a name, and takes what follows a colon for a stream of the file. */
export function hasAliasedName(absolutePath: string): boolean {
  return process.platform === "win32" && /[. ](?:\\|$)|(?<!^[a-z]):/i.test(absolutePath);
}
