import path from "node:path";
import { z } from "zod";
import { foldName } from "../../../platform/names.js";
import { isInside } from "../../../platform/paths.js";
import { entryAt } from "../../../policy/real-path.js";
import { pathFailure } from "../../disk/io-failure.js";
import { makeDirectory, statEntry, tokenOf, withFile } from "../../disk/open.js";
import { inTurn } from "../../disk/turns.js";
import { backUp } from "../../disk/write.js";
import type { CallContext } from "../../server.js";
import { defineTool } from "../../tool.js";
import { changed, requireVersion, type Safeguards, safeguardInput } from "./change.js";
import { Locator } from "./locate.js";
import { checkTree, moveTree, removeTree } from "./tree.js";
import { type Entry, entriesOf, typeOf } from "./walk.js";

export const createDirectory = defineTool({
  name: "create_directory",
  description: "Create a directory and its parents.",
  effect: "adds",
  input: { path: z.string().min(1) },
  async run(input, context: CallContext) {
    const locator = new Locator(context);
    const real = locator.resolve(`${input.path}/`, "write");
    const created = await makeDirectory(real);
    const shown = locator.shown(real);
    return { text: created ? `Created ${shown}.` : `${shown} exists already.`, data: { path: shown, created } };
  },
});

export const move = defineTool({
  name: "move",
  description: "Move or rename a file or directory. destinationPath is its whole new path, and must not exist.",
  effect: "destroys",
  input: { sourcePath: z.string(), destinationPath: z.string(), ...safeguardInput },
  run(input, context: CallContext) {
    const { signal } = context;
    const locator = new Locator(context);
    const real = locator.resolveEntry(input.sourcePath);
    const found = locator.resolveEntry(input.destinationPath);
    // Where the disk ignores letter case or normalisation, a new spelling of the name finds the source itself.
    const respelt = path.join(path.dirname(real), path.basename(input.destinationPath));
    const isRespelling = found === real && respelt !== real && foldName(respelt) === foldName(real);
    const destination = isRespelling ? respelt : found;
    return inTurn([real, destination], signal, async () => {
      const source = { real, type: typeOf(await statEntry(real)) };
      locator.checkChange(destination, source.type === "directory");
      if (!isRespelling && entryAt(destination)) {
        throw pathFailure(
          "invalid_arguments",
          destination,
          "exists, and move does not overwrite. Give a new path, or delete it first",
        );
      }
      if (isInside(real, destination)) throw pathFailure("invalid_arguments", real, "cannot move into itself");
      if (source.type === "directory") await checkTree(locator, real, destination, signal);
      else if (input.destinationPath.endsWith("/")) {
        throw pathFailure("invalid_arguments", destination, "is written as a directory. Add the file's name");
      }
      const backup = await safeguard(source, input, locator, signal);
      await makeDirectory(path.dirname(destination));
      await moveTree(source, destination, signal);
      const versionToken = await withFile(destination, (file) => tokenOf(file, signal)).catch(() => undefined);
      const data = { sourcePath: locator.shown(real), destinationPath: locator.shown(destination), versionToken };
      return changed(locator, `Moved ${data.sourcePath} to ${data.destinationPath}.`, data, backup);
    });
  },
});

export const deleteEntry = defineTool({
  name: "delete",
  description: "Delete a file, a link or an empty directory; with recursive, a directory and all that it holds.",
  effect: "destroys",
  input: { path: z.string(), recursive: z.boolean().optional(), ...safeguardInput },
  run(input, context: CallContext) {
    const { signal } = context;
    const locator = new Locator(context);
    const real = locator.resolveEntry(input.path);
    return inTurn([real], signal, async () => {
      const entry = { real, type: typeOf(await statEntry(real)) };
      if (entry.type === "directory") {
        if (input.recursive) await checkTree(locator, real, undefined, signal);
        else if ((await entriesOf(real)).length > 0) {
          throw pathFailure("invalid_arguments", real, "is not empty. Set recursive to delete it with its contents");
        }
      }
      const backup = await safeguard(entry, input, locator, signal);
      await removeTree(entry, signal);
      const shown = locator.shown(real);
      return changed(locator, `Deleted ${shown}.`, { path: shown }, backup);
    });
  },
});

/** Checks the version and makes the backup, where either was asked for. Gives the backup's path. */
async function safeguard(
  entry: Entry,
  asked: Safeguards,
  locator: Locator,
  signal: AbortSignal,
): Promise<string | undefined> {
  if (asked.versionToken === undefined && !asked.createBackup) return undefined;
  if (entry.type === "directory") {
    throw pathFailure(
      "invalid_arguments",
      entry.real,
      "is a directory, and versionToken and createBackup are for files",
    );
  }
  // The version that a read of a link gave is its target's.
  return withFile(locator.resolve(entry.real, asked.createBackup ? "write" : "read"), async (file) => {
    await requireVersion(file, asked.versionToken, signal);
    return asked.createBackup ? backUp(file, signal) : undefined;
  });
}
