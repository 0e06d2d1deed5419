import { z } from "zod";
import { type OpenFile, statEntry, withFile } from "../../disk/open.js";
import { defineFileTool, onOneLine } from "./access.js";
import { indentationOf, styleOf } from "./style.js";
import { typeOf } from "./walk.js";

export const getFileInfo = defineFileTool({
  name: "get_file_info",
  description:
    "Get a file's or directory's size, times and mode, and a text file's encoding, line endings and indentation.",
  effect: "reads",
  input: { path: z.string() },
  async run({ path }, access) {
    const real = access.resolve(path, "read");
    const stats = await statEntry(real);
    const content = await withFile(real, describeContent, access.call).catch(() => {
      // A directory, a pipe or an unreadable file still has a size and a mode.
      access.call.signal.throwIfAborted();
      return {};
    });
    const data = {
      path: access.shown(real),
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

async function describeContent(file: OpenFile): Promise<Record<string, unknown>> {
  const style = await styleOf(file);
  if (!style) return { encoding: "binary", versionToken: await file.token() };
  const { mark, encoding, isValid, lineEndings, sample, totalLines, versionToken } = style;
  return {
    byteOrderMark: mark.length > 0,
    encoding: encoding.name,
    ...(!isValid && { invalidBytes: true }),
    lineEndings,
    indentation: indentationOf(sample),
    totalLines,
    versionToken,
  };
}
