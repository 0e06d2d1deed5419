import path from "node:path";
import { z } from "zod";
import { contentOf } from "../../../platform/files.js";
import { entryAt } from "../../../platform/real-path.js";
import {
  encode,
  type Encoding,
  encodingNamed,
  isUtf16,
  mixedEncodingNote,
  refuseSubstitutes,
  UTF_8,
  withEnding,
} from "../../disk/encoding.js";
import { badPath, pathFailure } from "../../disk/io-failure.js";
import { makeDirectory, versionOf, withFile } from "../../disk/open.js";
import { appendToFile, hardLinkNote, replaceFile } from "../../disk/write.js";
import type { InputOf } from "../../tool.js";
import { defineFileTool, type FileAccess } from "./access.js";
import { changeAnswer, editInput, replaceContent, requireVersion, withSafeguards } from "./change.js";
import { guardedChange } from "./guarded-change.js";
import { counted } from "./splices.js";
import { type Style, styleOf } from "./style.js";

const writeInput = {
  path: z.string(),
  content: z.string(),
  mode: z.enum(["overwrite", "append"]).optional(),
  createDirectories: z.boolean().optional(),
  ...editInput,
};

type Request = InputOf<typeof writeInput>;

interface Written {
  readonly verb: string;
  readonly bytes: Buffer;
  readonly backup?: string | undefined;
  readonly note?: string;
}

export const writeFile = defineFileTool({
  name: "write_file",
  description:
    "Create a file, with its parent directories, or overwrite or append to one. To change a part, use replace_in_file.",
  effect: "destroys",
  input: writeInput,
  async run(input, access) {
    const real = access.resolve(input.path, "write");
    if (input.path.endsWith("/")) throw badPath(real, "is written as a directory. Name a file");
    const encoding = await encodingNamed(input.encoding);
    return guardedChange(access, [real], async (guard) => {
      await guard([{ real, given: input.path, content: () => contentAfter(real, input, encoding) }]);
      const { verb, bytes, backup, note = "" } = await (entryAt(real) ? change : create)(real, input, encoding, access);
      const versionToken =
        input.mode === "append" ? await withFile(real, (file) => file.token(), access.call) : versionOf(bytes);
      const data = { path: access.shown(real), bytesWritten: bytes.length, versionToken };
      return changeAnswer(access, `${verb} ${data.path} (${counted(bytes.length, "byte")}).${note}`, data, backup);
    });
  },
});

/** What an agent or editor would read there. That is unknown if the text is written in another encoding than theirs. */
function contentAfter(real: string, { mode, content }: Request, encoding: Encoding): Buffer | undefined {
  const kept = mode === "append" && entryAt(real) ? contentOf(real) : Buffer.alloc(0);
  return kept && encoding === UTF_8 ? Buffer.concat([kept, Buffer.from(content)]) : undefined;
}

async function create(real: string, request: Request, encoding: Encoding): Promise<Written> {
  await requireVersion(undefined, request.versionToken);
  const bytes = bytesInStyle({ ...request, mode: "overwrite" }, encoding, undefined);
  const parent = path.dirname(real);
  if (request.createDirectories !== false) await makeDirectory(parent);
  else if (!entryAt(parent)) throw pathFailure("not_found", parent, "does not exist, and createDirectories is false");
  await replaceFile(real, bytes, undefined);
  return { verb: "Created", bytes };
}

async function change(real: string, request: Request, named: Encoding, access: FileAccess): Promise<Written> {
  const { stats, style, bytes, backup } = await withSafeguards(access, real, request, async (file) => {
    const style = await styleOf(file, named);
    return { style, bytes: bytesInStyle(request, named, style) };
  });
  const kept = endingOf(style) !== "\n" && /(?<!\r)\n/.test(request.content);
  const note = kept ? ` It keeps its ${style?.lineEndings.toUpperCase()} line endings.` : "";
  if (request.mode === "append") {
    await appendToFile(real, bytes);
    return {
      verb: "Appended to",
      bytes,
      backup,
      note: note + (style ? mixedEncodingNote(style, request.content) : ""),
    };
  }
  await replaceContent(access, real, bytes, stats);
  const converted =
    style?.isValid === false && !request.encoding ? ` It had invalid bytes, and is now ${style.encoding.name}.` : "";
  return { verb: "Overwrote", bytes, backup, note: note + converted + hardLinkNote(stats) };
}

/** The bytes to append, or to replace the file with. Overwriting it in a named encoding converts it, whatever its mark says. */
function bytesInStyle({ content, mode, encoding: label }: Request, named: Encoding, style: Style | undefined): Buffer {
  const text = withEnding(content, endingOf(style));
  if (mode === "append") return encode(text, style?.encoding ?? named);
  if (style) refuseSubstitutes(text, style);
  const keepsMark = style?.mark.length && (label === undefined || named === style.encoding);
  const encoding = keepsMark ? style.encoding : named;
  // Without a byte-order mark, UTF-16 would pass for binary.
  return encode(keepsMark || isUtf16(encoding) ? text.replace(/^\ufeff?/, "\ufeff") : text, encoding);
}

function endingOf(style: Style | undefined): string {
  if (style?.lineEndings === "cr") return "\r";
  return style?.lineEndings === "crlf" ? "\r\n" : "\n";
}
