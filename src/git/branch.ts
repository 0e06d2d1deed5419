import path from "node:path";
import { smallText } from "../platform/files.js";
import { checkoutAround, followPointers } from "./repository.js";

const MAX_HEAD_BYTES = 1024;

/** The branch of the checkout around a folder, or the start of its commit's id if it is on none. No program is run. */
export function branchOf(folder: string): string | undefined {
  const top = checkoutAround(folder);
  const repository = top === undefined ? undefined : followPointers(top);
  return repository && headOf(repository.own);
}

/** The same for a checkout's own git directory. */
export function headOf(gitDirectory: string): string | undefined {
  const head = smallText(path.join(gitDirectory, "HEAD"), MAX_HEAD_BYTES) ?? "";
  // A repository that keeps its references in tables has only a placeholder here.
  return /^ref: refs\/heads\/(?!\.invalid)(.+)/.exec(head)?.[1] ?? /^[\da-f]{7}(?=[\da-f]{33})/.exec(head)?.[0];
}
