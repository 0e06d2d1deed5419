import { type Encoding, formatOf, HEAD_BYTES, type TextFormat } from "../../disk/encoding.js";
import type { OpenFile } from "../../disk/open.js";
import { scanText } from "./scan.js";

/** Line endings and indentation are judged by this much of a file's start. */
const SAMPLE_BYTES = 1 << 20;

/** How a text file is written. */
export interface Style extends TextFormat {
  readonly isValid: boolean;
  readonly lineEndings: "lf" | "crlf" | "cr" | "mixed" | "none";
  /** The start of the text. */
  readonly sample: string;
  readonly totalLines: number | undefined;
  readonly versionToken: string | undefined;
}

/** Gives nothing for a binary file. */
export async function styleOf(file: OpenFile, named?: Encoding): Promise<Style | undefined> {
  const format = formatOf(await file.read(0, HEAD_BYTES), named);
  if (!format) return undefined;
  const request = { startLine: 1, maxLines: SAMPLE_BYTES, maxBytes: SAMPLE_BYTES };
  const { content, isValid, linesSeen, versionToken } = await scanText(file, format, request);
  return {
    ...format,
    isValid,
    lineEndings: format.endsLinesWithCr ? "cr" : lineEndingsOf(content),
    sample: content,
    totalLines: versionToken === undefined ? undefined : linesSeen,
    versionToken,
  };
}

function lineEndingsOf(text: string): Style["lineEndings"] {
  if (text.includes("\r\n")) return /(?<!\r)\n/.test(text) ? "mixed" : "crlf";
  return text.includes("\n") ? "lf" : "none";
}

/** The commonest step by which a line is indented further than the one before, such as "tabs" or "2 spaces". */
export function indentationOf(text: string): string {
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
