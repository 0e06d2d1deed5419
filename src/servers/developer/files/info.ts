import { z } from "zod";
import { type OpenFile, statEntry, tokenOf, withFile } from "../../disk/open.js";
import type { CallContext } from "../../server.js";
import { defineTool } from "../../tool.js";
import { Locator, onOneLine } from "./locate.js";
import { styleOf } from "./style.js";
import { typeOf } from "./walk.js";

export const getFileInfo = defineTool({
  name: "get_file_info",
  description:
    "Get a file's or directory's size, times and mode, and a text file's encoding, line endings and indentation.",
  effect: "reads",
  input: { path: z.string() },
  async run({ path }, context: CallContext) {
    const locator = new Locator(context);
    const real = locator.resolve(path, "read");
    const stats = await statEntry(real);
    const content = await withFile(real, (file) => describeContent(file, context.signal)).catch(() => {
      // A directory, a pipe or an unreadable file still has a size and a mode.
      context.signal.throwIfAborted();
      return {};
    });
    const data = {
      path: locator.shown(real),
      type: typeOf(stats),
      size: stats.size,
      mode: (stats.mode & 0o7777).toString(8).padStart(3, "0"),
      modified: stats.mtime.toISOString(),
      accessed: stats.atime.toISOString(),
      ...(stats.birthtimeMs > 0 && { created: stats.birthtime.toISOString() }),
      ...content,
    };
    const lines = Object.entries<unknown>(data).filter(([, value]) => value !== undefined);
    return { text: lines.map(([key, value]) => `${key}: ${onOneLine(String(value))}`).join("\n"), data };
  },
});

async function describeContent(file: OpenFile, signal: AbortSignal): Promise<Record<string, unknown>> {
  const style = await styleOf(file, signal);
  if (!style) return { encoding: "binary", versionToken: await tokenOf(file, signal) };
  const { mark, ...rest } = style;
  return { byteOrderMark: mark.length > 0, ...rest };
}
