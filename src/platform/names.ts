import { lstatSync } from "node:fs";

/** The form in which two names are equal if any disk could take one for the other. */
export function foldName(name: string): string {
  // Upper case first, so that "ſ" folds to "s" as it does on APFS. HFS+ skips the invisible characters.
  return name
    .normalize("NFC")
    .replace(/[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g, "")
    .toUpperCase()
    .toLowerCase();
}

/** Whether the disk that holds an existing directory may ignore letter case. */
export function ignoresCase(directory: string): boolean {
  if (process.platform === "darwin" || process.platform === "win32") return true;
  const respelt = directory.replace(/[a-z](?=[^a-z]*$)/i, (letter) =>
    letter < "a" ? letter.toLowerCase() : letter.toUpperCase(),
  );
  try {
    const twin = respelt === directory ? undefined : lstatSync(respelt, { throwIfNoEntry: false });
    return twin !== undefined && twin.ino === lstatSync(directory).ino;
  } catch {
    return false;
  }
}

/** Windows drops a trailing dot or space from a name, and takes what follows a colon for a stream of the file. */
export function hasAliasedName(absolutePath: string): boolean {
  return process.platform === "win32" && /[. ](?:\\|$)|(?<!^[a-z]):/i.test(absolutePath);
}
