import { type Head, HeadFinder } from "./head.js";

/** A message's text or, if it was past the limit, what could be made out as it went by. */
export type Frame = string | Head;

/** Messages shorter than this are most of all, and are left out of every count of memory. */
export const SMALL_MESSAGE_LENGTH = 64 << 10;
/** A chunk costs about a hundred bytes of memory however short it is, so this many are joined into one. */
const MAX_LOOSE_CHUNKS = 4096;
let decodeBuffer: WeakRef<Buffer> | undefined;

/** Gathers the bytes of one message at a time, and keeps none of a message that passes the limit. */
export class FrameBuffer {
  private chunks: Buffer[] = [];
  private finder: HeadFinder | undefined;
  private size = 0;
  private joined = 0;

  constructor(private readonly limit: () => number) {}

  get length(): number {
    return this.size;
  }

  /** Says whether this is the chunk with which the message has stopped being small. */
  push(chunk: Buffer): boolean {
    const wasSmall = this.size < SMALL_MESSAGE_LENGTH;
    this.size += chunk.length;
    if (!this.finder && this.size > this.limit()) {
      this.finder = new HeadFinder();
      for (const earlier of this.chunks.splice(0)) this.finder.push(earlier);
    }
    if (this.finder) this.finder.push(chunk);
    else if (this.chunks.push(chunk) - this.joined === MAX_LOOSE_CHUNKS)
      this.chunks.push(Buffer.concat(this.chunks.splice(this.joined++)));
    return wasSmall && this.size >= SMALL_MESSAGE_LENGTH;
  }

  take(): Frame {
    const { chunks, finder, size } = this;
    this.chunks = [];
    this.finder = undefined;
    this.size = this.joined = 0;
    if (finder) return finder.finish();
    return withoutMark(chunks.length === 1 ? (chunks[0] as Buffer).toString() : decode(chunks, size));
  }
}

/** Splits a byte stream at line feeds. Blank lines are skipped. */
export class LineSplitter {
  private readonly partial: FrameBuffer;
  private linesSincePause = 0;

  constructor(
    private readonly limit: () => number,
    private readonly onLine: (line: Frame) => void,
  ) {
    this.partial = new FrameBuffer(limit);
  }

  /** The bytes of the line that has begun. */
  get partialLength(): number {
    return this.partial.length;
  }

  /** It stops after every `pauseEvery` lines, and gives the bytes that it has not taken, which may be none. */
  push(chunk: Buffer, pauseEvery = Number.POSITIVE_INFINITY): Buffer | undefined {
    let start = 0;
    for (let end = chunk.indexOf(0x0a); end >= 0; end = start < chunk.length ? chunk.indexOf(0x0a, start) : -1) {
      if (this.partial.length === 0 && end - start <= this.limit())
        this.emit(withoutMark(chunk.toString("utf8", start, end)));
      else {
        this.partial.push(chunk.subarray(start, end));
        this.emit(this.partial.take());
      }
      start = end + 1;
      if (++this.linesSincePause < pauseEvery) continue;
      this.linesSincePause = 0;
      return chunk.subarray(start);
    }
    if (start < chunk.length) this.partial.push(chunk.subarray(start));
    return undefined;
  }

  /** A last line needs no line feed. */
  end(): void {
    this.emit(this.partial.take());
  }

  private emit(line: Frame): void {
    if (typeof line !== "string" || line.trim() !== "") this.onLine(line);
  }
}

/** Joins chunks in a buffer that is used again, since a new one for each large message piles up faster than it is collected. */
function decode(chunks: readonly Buffer[], size: number): string {
  let buffer = decodeBuffer?.deref();
  if (!buffer || buffer.length < size)
    decodeBuffer = new WeakRef((buffer = Buffer.allocUnsafeSlow(Math.ceil(size * 1.25))));
  let length = 0;
  for (const chunk of chunks) length += chunk.copy(buffer, length);
  return buffer.toString("utf8", 0, length);
}

/** .NET and PowerShell begin their output with a byte-order mark. */
function withoutMark(text: string): string {
  return text.charCodeAt(0) === 0xfeff ? text.slice(1) : text;
}
