import path from "node:path";
import { z } from "zod";
import { foldName } from "../../../platform/names.js";
import { isInside } from "../../../platform/paths.js";
import { entryAt } from "../../../platform/real-path.js";
import { badPath } from "../../disk/io-failure.js";
import { makeDirectory, statEntry, withFile } from "../../disk/open.js";
import { defineFileTool, type FileAccess } from "./access.js";
import { changeAnswer, safeguardInput, type Safeguards, withSafeguards } from "./change.js";
import { guardedChange } from "./guarded-change.js";
import { checkEntry, moveTree, removeTree } from "./tree.js";
import { entriesOf, type Entry, typeOf } from "./walk.js";

export const createDirectory = defineFileTool({
  name: "create_directory",
  description: "Create a directory and its parents.",
  effect: "adds",
  input: { path: z.string().min(1) },
  async run(input, access) {
    const real = access.resolve(`${input.path}/`, "write");
    const created = await makeDirectory(real);
    const shown = access.shown(real);
    return { text: created ? `Created ${shown}.` : `${shown} exists already.`, data: { path: shown, created } };
  },
});

export const move = defineFileTool({
  name: "move",
  description: "Move or rename a file or directory. destinationPath is its whole new path, and must not exist.",
  effect: "destroys",
  input: { sourcePath: z.string(), destinationPath: z.string(), ...safeguardInput },
  async run(input, access) {
    const real = access.resolveEntry(input.sourcePath);
    const found = access.resolveEntry(input.destinationPath);
    // Where the disk ignores letter case or normalisation, a new spelling of the name finds the source itself.
    const respelt = path.join(path.dirname(real), path.basename(input.destinationPath));
    const isRespelling = found === real && respelt !== real && foldName(respelt) === foldName(real);
    const destination = isRespelling ? respelt : found;
    return guardedChange(access, [real, destination], async (guard) => {
      const source = { real, type: typeOf(await statEntry(real)) };
      access.checkChange(destination, source.type === "directory");
      if (!isRespelling && entryAt(destination))
        throw badPath(destination, "exists, and move does not overwrite. Give a new path, or delete it first");
      if (isInside(real, destination)) throw badPath(real, "cannot move into itself");
      if (source.type !== "directory" && input.destinationPath.endsWith("/")) {
        throw badPath(destination, "is written as a directory. Add the file's name");
      }
      await guard(await checkEntry(access, source, destination));
      const backup = await safeguard(source, input, access);
      await makeDirectory(path.dirname(destination));
      await moveTree(source, destination, access.call);
      const versionToken = await withFile(destination, (file) => file.token(), access.call).catch(() => undefined);
      const data = { sourcePath: access.shown(real), destinationPath: access.shown(destination), versionToken };
      return changeAnswer(access, `Moved ${data.sourcePath} to ${data.destinationPath}.`, data, backup);
    });
  },
});

export const deleteEntry = defineFileTool({
  name: "delete",
  description: "Delete a file, a link or an empty directory; with recursive, a directory and all that it holds.",
  effect: "destroys",
  input: { path: z.string(), recursive: z.boolean().optional(), ...safeguardInput },
  async run(input, access) {
    const real = access.resolveEntry(input.path);
    return guardedChange(access, [real], async (guard) => {
      const entry = { real, type: typeOf(await statEntry(real)) };
      if (entry.type === "directory" && !input.recursive && (await entriesOf(real)).length > 0)
        throw badPath(real, "is not empty. Set recursive to delete it with its contents");
      await guard(await checkEntry(access, entry));
      const backup = await safeguard(entry, input, access);
      await removeTree(entry, access.call.signal);
      const shown = access.shown(real);
      return changeAnswer(access, `Deleted ${shown}.`, { path: shown }, backup);
    });
  },
});

/** Checks the version and makes the backup, where either was asked for. Gives the backup's path. */
async function safeguard({ real, type }: Entry, asked: Safeguards, access: FileAccess): Promise<string | undefined> {
  if (asked.versionToken === undefined && !asked.createBackup) return undefined;
  if (type === "directory") throw badPath(real, "is a directory, and versionToken and createBackup are for files");
  // The version that a read of a link gave is its target's.
  const target = access.resolve(real, asked.createBackup ? "write" : "read");
  return (await withSafeguards(access, target, asked, async () => ({}))).backup;
}
