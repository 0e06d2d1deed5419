import { z } from "zod";
import { Failure } from "../../../errors.js";
import { HEAD_BYTES, requireText } from "../../disk/encoding.js";
import { pathFailure } from "../../disk/io-failure.js";
import { bytesOf, type OpenFile, versionOf, withFile } from "../../disk/open.js";
import { PAGE_BYTES, PAGE_ITEMS } from "../../disk/page.js";
import type { CallContext } from "../../server.js";
import { type Answer, asFailure, defineTool, failureResult } from "../../tool.js";
import { Locator, onOneLine } from "./locate.js";
import { scanText, type TextPage } from "./scan.js";
import { pastTheEnd } from "./splices.js";

const MAX_PATHS = 50;
/** Files read together share one page, and each is sure of this much of it. */
const MIN_SHARE_BYTES = 1000;
/** For all the images of one call. Models take no more. */
const MAX_IMAGE_BYTES = 5 << 20;

const IMAGE_SIGNATURES: readonly [string, RegExp][] = [
  ["image/png", /^\x89PNG\r\n\x1a\n/],
  ["image/jpeg", /^\xff\xd8\xff/],
  ["image/gif", /^GIF8[79]a.{0,7}[\0-\x08\x80-\xff]/s],
  ["image/webp", /^RIFF.{4}WEBPVP8/s],
];

interface Range {
  readonly startLine?: number | undefined;
  readonly maxLines?: number | undefined;
  readonly aroundLine?: number | undefined;
}

/** What one call may still return. */
interface Allowance {
  text: number;
  images: number;
}

export const readFile = defineTool({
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
  },
  async run({ path, paths, ...range }, context: CallContext) {
    if (range.startLine !== undefined && range.aroundLine !== undefined) {
      throw new Failure("invalid_arguments", "Give startLine or aroundLine, not both.");
    }
    const locator = new Locator(context);
    const allowance = { text: PAGE_BYTES, images: MAX_IMAGE_BYTES };
    const read = (given: string): Promise<Answer> =>
      withFile(locator.resolve(given, "read"), (file) =>
        readOne(file, locator.shown(file.real), range, allowance, context.signal),
      );
    if (path !== undefined && paths === undefined) return read(path);
    if (path !== undefined || paths === undefined) throw new Failure("invalid_arguments", "Give either path or paths.");

    const answers: Answer[] = [];
    allowance.text -= paths.length * MIN_SHARE_BYTES;
    for (const given of paths) {
      allowance.text += MIN_SHARE_BYTES;
      try {
        const answer = await read(given);
        answers.push({ ...answer, data: { success: true, ...answer.data } });
      } catch (error) {
        context.signal.throwIfAborted();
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

async function readOne(
  file: OpenFile,
  path: string,
  range: Range,
  allowance: Allowance,
  signal: AbortSignal,
): Promise<Answer> {
  const head = await bytesOf(file, 0, HEAD_BYTES);
  const mimeType = IMAGE_SIGNATURES.find(([, signature]) => signature.test(head.toString("latin1", 0, 16)))?.[0];
  if (mimeType !== undefined) return readImage(file, path, mimeType, allowance);

  const format = requireText(file.real, head);
  const { maxLines = PAGE_ITEMS, aroundLine } = range;
  const wantedLine = aroundLine ?? range.startLine ?? 1;
  const scan = (from: number): Promise<TextPage> =>
    scanText(file, format, { startLine: from, maxLines, maxBytes: allowance.text }, signal);
  let startLine = aroundLine === undefined ? wantedLine : Math.max(1, aroundLine - Math.floor(maxLines / 2));
  let page = await scan(startLine);
  if (page.endLine < wantedLine && page.hasMore) {
    // Long lines filled the page before the line that it is about.
    startLine = wantedLine;
    page = await scan(startLine);
  }
  if (wantedLine > Math.max(1, page.linesSeen)) throw pastTheEnd(wantedLine, page.linesSeen);

  const { content, endLine, hasMore, truncated, versionToken } = page;
  allowance.text = Math.max(0, allowance.text - Buffer.byteLength(content));
  const lines = content.split(format.endsLinesWithCr ? "\r" : /\r?\n/).slice(0, endLine - startLine + 1);
  const numbered = lines.map((line, index) => `${startLine + index}\t${line}`);
  const whole = versionToken === undefined ? {} : { totalLines: page.linesSeen, versionToken };
  return {
    text: [heading(path, startLine, page), ...numbered, ...ending(page)].join("\n"),
    data: { path, content, startLine, endLine, hasMore, ...(truncated && { truncated }), ...whole },
  };
}

function heading(path: string, startLine: number, { endLine, linesSeen, versionToken, encoding }: TextPage): string {
  const extent = linesSeen === 0 ? "empty" : `lines ${startLine}-${endLine}${versionToken ? ` of ${linesSeen}` : ""}`;
  const notes = [
    extent,
    encoding === "8-bit" && "8-bit, shown as Latin-1",
    versionToken && `versionToken ${versionToken}`,
  ];
  return `[${onOneLine(path)}: ${notes.filter(Boolean).join(", ")}]`;
}

function ending({ endLine, hasMore, truncated, linesSeen, versionToken }: TextPage): string[] {
  const goesOn = hasMore && (versionToken === undefined || linesSeen > endLine);
  return [
    ...(truncated
      ? [`[Line ${endLine} is too long for the page, and is cut. A command such as cut shows the rest.]`]
      : []),
    ...(goesOn ? [`[More follows: use startLine ${endLine + 1}.]`] : []),
  ];
}

async function readImage(file: OpenFile, path: string, mimeType: string, allowance: Allowance): Promise<Answer> {
  const { size } = file.stats;
  if (size > allowance.images) {
    throw pathFailure("too_large", file.real, "is past the 5 MiB of images that one call returns. Scale it down");
  }
  allowance.images -= size;
  const bytes = await bytesOf(file, 0, size);
  const versionToken = await versionOf([bytes]);
  return {
    text: `[${onOneLine(path)}: ${mimeType}, ${size} bytes, versionToken ${versionToken}]`,
    data: { path, mimeType, size, versionToken },
    blocks: [{ type: "image", data: bytes.toString("base64"), mimeType }],
  };
}
