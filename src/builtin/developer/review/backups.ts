import path from "node:path";
import { z } from "zod";
import { BACKUP_SUFFIX } from "../../../policy/exclusions.js";
import { entryAt } from "../../../platform/real-path.js";
import { throws } from "../../disk/encoding.js";
import { statEntry } from "../../disk/open.js";
import { Page } from "../../disk/page.js";
import { defineFileTool, onOneLine } from "../files/access.js";
import { counted } from "../files/splices.js";
import { removeTree } from "../files/tree.js";
import { walk } from "../files/walk.js";

const DEFAULT_HOURS = 24;

export const cleanupBackups = defineFileTool({
  name: "cleanup_backups",
  description: "Delete the backups that createBackup made, of one file or anywhere below a directory.",
  effect: "destroys",
  input: {
    path: z.string().optional(),
    olderThanHours: z.number().min(0).optional().describe(`${DEFAULT_HOURS} by default`),
  },
  async run({ path: given, olderThanHours = DEFAULT_HOURS }, access) {
    const target = access.resolve(given || ".", "write");
    const isDirectory = entryAt(target)?.isDirectory() ?? false;
    const [top, depth] = isDirectory ? [target, Number.POSITIVE_INFINITY] : [path.dirname(target), 1];
    const cutoff = olderThanHours === 0 ? Number.POSITIVE_INFINITY : Date.now() - olderThanHours * 3_600_000;
    const page = new Page<string>({}, access.call.pageLimit);
    let count = 0;
    for await (const entry of walk(top, access, { depth })) {
      const { real, type } = entry;
      const named = timeInName(real);
      if (type !== "file" || Number.isNaN(named) || throws(() => access.checkChange(real, false))) continue;
      if (!isDirectory && real.replace(BACKUP_SUFFIX, "") !== target) continue;
      // A copy or a checkout renews a file's time, and a name can be a few seconds ahead.
      if (Math.min(named, (await statEntry(real)).mtimeMs) > cutoff) continue;
      await removeTree(entry);
      page.add(access.shown(real));
      count++;
    }
    return {
      text: [
        `Deleted ${counted(count, "backup")} older than ${counted(olderThanHours, "hour")}.`,
        ...page.items.map(onOneLine),
      ].join("\n"),
      data: { count, deleted: page.items },
    };
  },
});

/** `NaN` unless the name is a backup's. */
function timeInName(real: string): number {
  const digits = BACKUP_SUFFIX.exec(real)?.[1] ?? "";
  return Date.parse(digits.replace(/(....)(..)(..)(..)(..)(..)/, "$1-$2-$3T$4:$5:$6Z"));
}
