import path from "node:path";
import { z } from "zod";
import { entryAt } from "../../../policy/real-path.js";
import { encode, requireEncodable, withEnding } from "../../disk/encoding.js";
import { pathFailure } from "../../disk/io-failure.js";
import { makeDirectory, tokenOf, versionOf, withFile } from "../../disk/open.js";
import { inTurn } from "../../disk/turns.js";
import { appendToFile, backUp, replaceFile } from "../../disk/write.js";
import type { CallContext } from "../../server.js";
import { defineTool } from "../../tool.js";
import { changed, requireVersion, type Safeguards, safeguardInput } from "./change.js";
import { Locator } from "./locate.js";
import { counted } from "./splices.js";
import { type Style, styleOf } from "./style.js";

interface Request extends Safeguards {
  readonly content: string;
  readonly mode?: "overwrite" | "append" | undefined;
  readonly createDirectories?: boolean | undefined;
}

interface Written {
  readonly verb: string;
  readonly bytes: Buffer;
  readonly versionToken: string | undefined;
  readonly backup?: string | undefined;
  readonly note?: string;
}

export const writeFile = defineTool({
  name: "write_file",
  description:
    "Create a file, with its parent directories, or overwrite or append to one. To change a part, use replace_in_file.",
  effect: "destroys",
  input: {
    path: z.string(),
    content: z.string(),
    mode: z.enum(["overwrite", "append"]).optional(),
    createDirectories: z.boolean().optional(),
    ...safeguardInput,
  },
  async run(input, context: CallContext) {
    const { signal } = context;
    const locator = new Locator(context);
    const real = locator.resolve(input.path, "write");
    if (input.path.endsWith("/"))
      throw pathFailure("invalid_arguments", real, "is written as a directory. Name a file");
    const written = await inTurn([real], signal, () => (entryAt(real) ? change : create)(real, input, signal));
    const { verb, bytes, versionToken, backup, note = "" } = written;
    const data = { path: locator.shown(real), bytesWritten: bytes.length, versionToken };
    return changed(locator, `${verb} ${data.path} (${counted(bytes.length, "byte")}).${note}`, data, backup);
  },
});

async function create(real: string, request: Request, signal: AbortSignal): Promise<Written> {
  await requireVersion(undefined, request.versionToken, signal);
  const bytes = inStyle(request.content, undefined);
  const parent = path.dirname(real);
  if (request.createDirectories !== false) await makeDirectory(parent);
  else if (!entryAt(parent)) throw pathFailure("not_found", parent, "does not exist, and createDirectories is false");
  await replaceFile(real, bytes, undefined);
  return { verb: "Created", bytes, versionToken: await versionOf([bytes]) };
}

async function change(real: string, request: Request, signal: AbortSignal): Promise<Written> {
  const { stats, style, text, backup } = await withFile(real, async (file) => {
    await requireVersion(file, request.versionToken, signal);
    const style = await styleOf(file, signal);
    const hasOwnMark = request.mode !== "append" && Boolean(style?.mark.length);
    const text = inStyle(hasOwnMark ? request.content.replace(/^\ufeff/, "") : request.content, style);
    return { stats: file.stats, style, text, backup: request.createBackup ? await backUp(file, signal) : undefined };
  });
  const kept = endingOf(style) !== "\n" && /(?<!\r)\n/.test(request.content);
  const note = kept ? ` It keeps its ${style?.lineEndings.toUpperCase()} line endings.` : "";
  if (request.mode === "append") {
    await appendToFile(real, text);
    const versionToken = await withFile(real, (file) => tokenOf(file, signal));
    return { verb: "Appended to", bytes: text, versionToken, backup, note };
  }
  const bytes = style ? Buffer.concat([style.mark, text]) : text;
  await replaceFile(real, bytes, stats);
  return { verb: "Overwrote", bytes, versionToken: await versionOf([bytes]), backup, note };
}

function inStyle(content: string, style: Style | undefined): Buffer {
  const encoding = style?.encoding ?? "utf-8";
  requireEncodable(content, encoding);
  return encode(withEnding(content, endingOf(style)), encoding);
}

function endingOf(style: Style | undefined): string {
  if (style?.lineEndings === "cr") return "\r";
  return style?.lineEndings === "crlf" ? "\r\n" : "\n";
}
