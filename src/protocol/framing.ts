import { type Head, HeadFinder } from "./head.js";

/** A message's text or, if it was past the limit, what could be made out as it went by. */
export type Frame = string | Head;

/** A chunk costs some hundred bytes however short it is, so this many are joined into one. */
const MOST_LOOSE_CHUNKS = 4096;
let workbench: WeakRef<Buffer> | undefined;

/** Gathers the bytes of one message at a time, and keeps none of a message that passes the limit. */
export class FrameBuffer {
  private chunks: Buffer[] = [];
  private finder: HeadFinder | undefined;
  private size = 0;
  private joined = 0;

  constructor(private readonly limit: () => number) {}

  get isEmpty(): boolean {
    return this.size === 0;
  }

  get overflowed(): boolean {
    return this.finder !== undefined;
  }

  push(chunk: Buffer): void {
    this.size += chunk.length;
    if (!this.finder && this.size > this.limit()) {
      this.finder = new HeadFinder();
      for (const earlier of this.chunks.splice(0)) this.finder.push(earlier);
    }
    if (this.finder) this.finder.push(chunk);
    else if (this.chunks.push(chunk) - this.joined === MOST_LOOSE_CHUNKS)
      this.chunks.push(Buffer.concat(this.chunks.splice(this.joined++)));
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
  private sinceRest = 0;

  constructor(
    private readonly limit: () => number,
    private readonly onLine: (line: Frame) => void,
  ) {
    this.partial = new FrameBuffer(limit);
  }

  /** It stops after every `restEvery` lines, and gives the bytes that it has not taken, which may be none. */
  push(chunk: Buffer, restEvery = Number.POSITIVE_INFINITY): Buffer | undefined {
    let start = 0;
    for (let end = chunk.indexOf(0x0a); end >= 0; end = start < chunk.length ? chunk.indexOf(0x0a, start) : -1) {
      if (this.partial.isEmpty && end - start <= this.limit())
        this.emit(withoutMark(chunk.toString("utf8", start, end)));
      else {
        this.partial.push(chunk.subarray(start, end));
        this.emit(this.partial.take());
      }
      start = end + 1;
      if (++this.sinceRest < restEvery) continue;
      this.sinceRest = 0;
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
  let room = workbench?.deref();
  if (!room || room.length < size) workbench = new WeakRef((room = Buffer.allocUnsafeSlow(Math.ceil(size * 1.25))));
  let length = 0;
  for (const chunk of chunks) length += chunk.copy(room, length);
  return room.toString("utf8", 0, length);
}

/** .NET and PowerShell begin their output with a byte-order mark. */
function withoutMark(text: string): string {
  return text.charCodeAt(0) === 0xfeff ? text.slice(1) : text;
}
