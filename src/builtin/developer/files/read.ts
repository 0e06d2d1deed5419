import { z } from "zod";
import { Failure } from "../../../errors.js";
import { type Encoding, encodingNamed, HEAD_BYTES, requireText } from "../../disk/encoding.js";
import { pathFailure } from "../../disk/io-failure.js";
import { type OpenFile, versionOf } from "../../disk/open.js";
import { PAGE_BYTES, PAGE_ITEMS } from "../../disk/page.js";
import { type Answer, asFailure, failureResult } from "../../tool.js";
import { defineFileTool, onOneLine } from "./access.js";
import { encodingInput } from "./change.js";
import { scanText, type TextPage } from "./scan.js";
import { pastTheEnd } from "./splices.js";

const MAX_PATHS = 50;
/** Files read together share one page, and each is sure of this much of it, or of an equal part of a small page. */
const MIN_SHARE_BYTES = 1000;
const MIN_SHARE_LINES = 20;
/** What a file's heading and closing notes take of its share, beside its path. */
const FRAME = { bytes: 120, lines: 4 };
/** For all the images of one call. Models take no more. */
const MAX_IMAGE_BYTES = 5 << 20;

const IMAGE_SIGNATURES: readonly [string, RegExp][] = [
  ["image/png", /^\x89PNG\r\n\x1a\n/],
  ["image/jpeg", /^\xff\xd8\xff/],
  ["image/gif", /^GIF8[79]a.{0,7}[\0-\x08\x80-\xff]/s],
  ["image/webp", /^RIFF.{4}WEBPVP8/s],
];

interface ReadOptions {
  readonly encoding: Encoding;
  readonly startLine?: number | undefined;
  readonly maxLines?: number | undefined;
  readonly aroundLine?: number | undefined;
}

/** What one call may still return. */
interface Allowance {
  text: number;
  lines: number;
  images: number;
}

export const readFile = defineFileTool({
  name: "read_file",
  description:
    "Read a text file, 500 lines at a time by default, or an image. Give path, or paths for several. The line numbers shown are not part of the file.",
  effect: "reads",
  input: {
    path: z.string().optional(),
    paths: z.array(z.string()).min(1).max(MAX_PATHS).optional(),
    startLine: z.int().min(1).optional(),
    maxLines: z.int().min(1).optional(),
    aroundLine: z.int().min(1).optional().describe("Centre the page on this line"),
    encoding: encodingInput,
  },
  async run({ path, paths, encoding: label, ...range }, access) {
    if (range.startLine !== undefined && range.aroundLine !== undefined) {
      throw new Failure("invalid_arguments", "Give startLine or aroundLine, not both.");
    }
    const { call } = access;
    const options = { ...range, encoding: await encodingNamed(label) };
    const allowance = {
      text: Math.min(PAGE_BYTES, call.pageLimit.bytes),
      lines: call.pageLimit.lines,
      images: MAX_IMAGE_BYTES,
    };
    const read = (given: string): Promise<Answer> =>
      access.read(given, (file) => readOne(file, access.shown(file.real), options, allowance));
    if (path !== undefined && paths === undefined) return read(path);
    if (path !== undefined || paths === undefined) throw new Failure("invalid_arguments", "Give either path or paths.");

    const answers: Answer[] = [];
    const frames = paths.length * FRAME.bytes + Buffer.byteLength(paths.join(""));
    const share = Math.max(1, Math.min(MIN_SHARE_BYTES, Math.floor((allowance.text - frames) / paths.length)));
    allowance.text = Math.max(0, allowance.text - frames - paths.length * share);
    allowance.lines -= paths.length * (MIN_SHARE_LINES + FRAME.lines);
    for (const given of paths) {
      allowance.text += share;
      allowance.lines += MIN_SHARE_LINES;
      try {
        const answer = await read(given);
        answers.push({ ...answer, data: { success: true, ...answer.data } });
      } catch (error) {
        call.signal.throwIfAborted();
        const failure = asFailure(error);
        const data = { path: given, ...failureResult(failure, true).structuredContent };
        answers.push({ text: `[${onOneLine(given)}: ${failure.message}]`, data });
      }
    }
    return {
      text: answers.map(({ text }) => text).join("\n\n"),
      data: { files: answers.map(({ data }) => data) },
      blocks: answers.flatMap(({ blocks = [] }) => blocks),
    };
  },
});

async function readOne(file: OpenFile, path: string, range: ReadOptions, allowance: Allowance): Promise<Answer> {
  const head = await file.read(0, HEAD_BYTES);
  const start = head.toString("latin1", 0, 16);
  const mimeType = IMAGE_SIGNATURES.find(([, signature]) => signature.test(start))?.[0];
  if (mimeType !== undefined) return readImage(file, path, mimeType, allowance);

  const format = requireText(file.real, head, range.encoding);
  const { aroundLine } = range;
  const maxLines = Math.min(range.maxLines ?? PAGE_ITEMS, allowance.lines);
  const wantedLine = aroundLine ?? range.startLine ?? 1;
  const scan = (from: number): Promise<TextPage> =>
    scanText(file, format, { startLine: from, maxLines, maxBytes: allowance.text });
  let startLine = aroundLine === undefined ? wantedLine : Math.max(1, aroundLine - Math.floor(maxLines / 2));
  let page = await scan(startLine);
  if (page.endLine < wantedLine && page.hasMore) {
    // Long lines filled the page before the line that it is about.
    startLine = wantedLine;
    page = await scan(startLine);
  }
  if (wantedLine > Math.max(1, page.linesSeen)) throw pastTheEnd(wantedLine, page.linesSeen);

  const { content, endLine, hasMore, truncated, isValid, versionToken } = page;
  const lines = content.split(
    format.endsLinesWithCr ? "\r" : content.includes("\r") ? /\r?\n/ : "\n",
    endLine - startLine + 1,
  );
  const numbered = lines.map((line, index) => `${startLine + index}\t${line}`);
  if (!isValid) {
    const remedy = "If it is in another encoding, give encoding.";
    numbered.push(`[Some bytes of this file are not valid ${format.encoding.name}, and show as \ufffd. ${remedy}]`);
  }
  const body = numbered.join("\n");
  allowance.text = Math.max(0, allowance.text - Buffer.byteLength(body));
  allowance.lines -= numbered.length;
  const whole = versionToken && { totalLines: page.linesSeen, versionToken };
  return {
    text: [heading(path, startLine, page), ...(body ? [body] : []), ...ending(page)].join("\n"),
    data: {
      path,
      content,
      startLine,
      endLine,
      hasMore,
      ...(truncated && { truncated }),
      ...(!isValid && { invalidBytes: true }),
      ...whole,
    },
  };
}

function heading(path: string, startLine: number, { endLine, linesSeen, versionToken }: TextPage): string {
  const extent = linesSeen === 0 ? "empty" : `lines ${startLine}-${endLine}${versionToken ? ` of ${linesSeen}` : ""}`;
  return `[${onOneLine(path)}: ${extent}${versionToken ? `, versionToken ${versionToken}` : ""}]`;
}

function ending({ endLine, hasMore, truncated, linesSeen, versionToken }: TextPage): string[] {
  const goesOn = hasMore && (versionToken === undefined || linesSeen > endLine);
  return [
    truncated && `[Line ${endLine} is too long for the page, and is cut. A command such as cut shows the rest.]`,
    goesOn && `[More follows: use startLine ${endLine + 1}.]`,
  ].filter((note) => note !== false);
}

async function readImage(file: OpenFile, path: string, mimeType: string, allowance: Allowance): Promise<Answer> {
  const { size } = file.stats;
  if (size > allowance.images) {
    throw pathFailure("too_large", file.real, "is past the 5 MiB of images that one call returns. Scale it down");
  }
  allowance.images -= size;
  const bytes = await file.read(0, size);
  const versionToken = versionOf(bytes);
  return {
    text: `[${onOneLine(path)}: ${mimeType}, ${size} bytes, versionToken ${versionToken}]`,
    data: { path, mimeType, size, versionToken },
    blocks: [{ type: "image", data: bytes.toString("base64"), mimeType }],
  };
}
