import { z } from "zod";
import { Failure } from "../../../errors.js";
import type { OpenFile } from "../../disk/open.js";
import { PAGE_ITEMS } from "../../disk/page.js";
import type { Toolset } from "../../server.js";
import { defineFileTool } from "../files/access.js";
import { counted } from "../files/splices.js";

const DEFAULT_LENGTH = 256;
/** A dump takes five characters a byte, and this much fills a page. */
const MAX_LENGTH = 16_384;
const ROW_BYTES = 16;
const BLOCK_BYTES = 4096;

type Range = Record<"offset" | "length", number>;

const readHex = defineFileTool({
  name: "read_hex",
  description: `Show a file's bytes as a hex dump: ${DEFAULT_LENGTH} by default, at most ${MAX_LENGTH}.`,
  effect: "reads",
  input: { path: z.string(), offset: z.int().min(0).optional(), length: z.int().min(1).optional() },
  run: ({ path, offset = 0, length = DEFAULT_LENGTH }, access) =>
    access.read(path, async (file) => {
      const { size } = file.stats;
      if (offset > 0 && offset >= size)
        throw new Failure("invalid_arguments", `Offset ${offset} is past the end of ${counted(size, "byte")}.`);
      const bytes = await file.read(offset, Math.min(length, MAX_LENGTH, Math.floor(access.call.pageLimit.bytes / 5)));
      const hasMore = offset + bytes.length < size;
      const versionToken = await file.token();
      const heading = `[${bytes.length} of ${counted(size, "byte")}${versionToken ? `, versionToken ${versionToken}` : ""}]`;
      const more = hasMore ? [`[More follow: use offset ${offset + bytes.length}.]`] : [];
      return {
        text: [heading, ...dump(bytes, offset), ...more].join("\n"),
        data: { hex: bytes.toString("hex"), offset, length: bytes.length, size, hasMore, versionToken },
      };
    }),
});

const searchHex = defineFileTool({
  name: "search_hex",
  description: "Find the offsets at which a sequence of bytes occurs in a file.",
  effect: "reads",
  input: {
    path: z.string(),
    hexPattern: z.string().max(8192).describe("Such as cafebabe or CA FE BA BE"),
    offset: z.int().min(0).optional().describe("The byte to start at"),
  },
  run({ path, hexPattern, offset = 0 }, access) {
    const digits = hexPattern.replace(/\b0x|\s/gi, "");
    if (!/^([\da-f]{2})+$/i.test(digits))
      throw new Failure("invalid_arguments", "hexPattern takes two hex digits for each byte.");
    return access.read(path, async (file) => {
      const offsets = await offsetsOf(Buffer.from(digits, "hex"), file, offset);
      const [nextOffset] = offsets.splice(PAGE_ITEMS);
      const hasMore = nextOffset !== undefined;
      const found = offsets.length === 0 ? "No matches." : `Found at offsets ${offsets.join(", ")}.`;
      return {
        text: found + (hasMore ? `\n[More follow: use offset ${nextOffset}.]` : ""),
        data: { offsets, hasMore, nextOffset },
      };
    });
  },
});

const compareBinary = defineFileTool({
  name: "compare_binary",
  description: "Compare two files byte by byte, and give the ranges that differ.",
  effect: "reads",
  input: { path: z.string(), otherPath: z.string() },
  run: ({ path, otherPath }, access) =>
    access.read(path, (file) =>
      access.read(otherPath, async (other) => {
        const differences = await differencesOf(file, other);
        const hasMore = differences.splice(PAGE_ITEMS).length > 0;
        const [size, otherSize] = [file.stats.size, other.stats.size];
        const identical = differences.length === 0;
        const ranges = differences.map(({ offset, length }) => `${counted(length, "byte")} at offset ${offset}`);
        const verdict = identical
          ? `The files are identical (${counted(size, "byte")}).`
          : `The files (${size} and ${otherSize} bytes) differ:`;
        return {
          text: [verdict, ...ranges, ...(hasMore ? ["[More differences follow.]"] : [])].join("\n"),
          data: { identical, size, otherSize, differences, hasMore },
        };
      }),
    ),
});

export function createToolset(): Toolset {
  return { tools: [readHex, searchHex, compareBinary] };
}

function dump(bytes: Buffer, offset: number): string[] {
  return Array.from({ length: Math.ceil(bytes.length / ROW_BYTES) }, (_, index) => {
    const row = bytes.subarray(index * ROW_BYTES, (index + 1) * ROW_BYTES);
    const address = (offset + index * ROW_BYTES).toString(16).padStart(8, "0");
    const hex = row.toString("hex").replace(/../g, "$& ");
    return `${address}  ${hex.padEnd(ROW_BYTES * 3)} ${row.toString("latin1").replace(/[^ -~]/g, ".")}`;
  });
}

/** Stops one past a page. */
async function offsetsOf(pattern: Buffer, file: OpenFile, start: number): Promise<number[]> {
  const offsets: number[] = [];
  let position = start;
  // The end of the last chunk, where a match may have begun.
  let carried = Buffer.alloc(0);
  for await (const chunk of file.chunks(start)) {
    const window = Buffer.concat([carried, chunk]);
    for (let at = window.indexOf(pattern); at >= 0; at = window.indexOf(pattern, at + 1)) {
      if (offsets.push(position - carried.length + at) > PAGE_ITEMS) return offsets;
    }
    position += chunk.length;
    carried = window.subarray(Math.max(0, window.length - pattern.length + 1));
  }
  return offsets;
}

/** Stops one past a page. What only the longer file has is a difference too. */
async function differencesOf(file: OpenFile, other: OpenFile): Promise<Range[]> {
  const ranges: Range[] = [];
  const note = (offset: number, length: number): void => {
    const last = ranges.at(-1);
    if (last && last.offset + last.length === offset) last.length += length;
    else ranges.push({ offset, length });
  };
  let position = 0;
  for await (const chunk of file.chunks()) {
    const theirs = await other.read(position, chunk.length);
    for (let start = 0; start < theirs.length; start += BLOCK_BYTES) {
      const end = Math.min(start + BLOCK_BYTES, theirs.length);
      if (chunk.compare(theirs, start, end, start, end) === 0) continue;
      for (let at = start; at < end; at++) if (chunk[at] !== theirs[at]) note(position + at, 1);
      if (ranges.length > PAGE_ITEMS) return ranges;
    }
    position += theirs.length;
    if (theirs.length < chunk.length) break;
  }
  const longer = Math.max(file.stats.size, other.stats.size);
  if (longer > position) note(position, longer - position);
  return ranges;
}
