import { type Encoding, formatOf, HEAD_BYTES } from "../../disk/encoding.js";
import { bytesOf, type OpenFile } from "../../disk/open.js";
import { scanText } from "./scan.js";

/** Line endings and indentation are judged by this much of a file's start. */
const SAMPLE_BYTES = 1 << 20;

/** How a text file is written. */
export interface Style {
  readonly encoding: Encoding;
  readonly mark: Buffer;
  readonly lineEndings: "lf" | "crlf" | "cr" | "mixed" | "none";
  /** Such as "tabs", "2 spaces" or "none". */
  readonly indentation: string;
  readonly totalLines: number | undefined;
  readonly versionToken: string | undefined;
}

/** Gives nothing for a binary file. */
export async function styleOf(file: OpenFile, signal: AbortSignal): Promise<Style | undefined> {
  const format = formatOf(await bytesOf(file, 0, HEAD_BYTES));
  if (!format) return undefined;
  const request = { startLine: 1, maxLines: SAMPLE_BYTES, maxBytes: SAMPLE_BYTES };
  const { content, encoding, linesSeen, versionToken } = await scanText(file, format, request, signal);
  return {
    encoding,
    mark: format.mark,
    lineEndings: format.endsLinesWithCr ? "cr" : lineEndingsOf(content),
    indentation: indentationOf(content),
    totalLines: versionToken === undefined ? undefined : linesSeen,
    versionToken,
  };
}

function lineEndingsOf(text: string): Style["lineEndings"] {
  const hasLf = /(?<!\r)\n/.test(text);
  if (text.includes("\r\n")) return hasLf ? "mixed" : "crlf";
  return hasLf ? "lf" : "none";
}

/** The commonest step by which a line is indented further than the one before. */
function indentationOf(text: string): string {
  const steps = new Map<string, number>();
  let previous = 0;
  // A line that starts with "*" continues a block comment, one space in.
  for (const [, indent = ""] of text.matchAll(/^([ \t]*)[^\s*]/gm)) {
    const deeper = indent.length - previous;
    const step = indent.startsWith("\t") ? "tabs" : `${deeper} space${deeper === 1 ? "" : "s"}`;
    if (deeper > 0) steps.set(step, (steps.get(step) ?? 0) + 1);
    previous = indent.length;
  }
  return [...steps].sort(([, a], [, b]) => b - a)[0]?.[0] ?? "none";
}
