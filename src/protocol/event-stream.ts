import { type Frame, FrameBuffer } from "./framing.js";

const LF = 0x0a;
const CR = 0x0d;
const SPACE = 0x20;
const COLON = 0x3a;
const LINE_FEED = Buffer.of(LF);
/** A byte-order mark, read as Latin-1. */
const BYTE_ORDER_MARK = /^\xef\xbb\xbf/;
/** Longer than any field that means something, even behind a byte-order mark. */
const MAX_NAME_LENGTH = 16;
const MAX_VALUE_LENGTH = 8192;

/** Reads one `text/event-stream` body. Unlike eventsource-parser, it carries on after an event that is past the limit. */
export class EventStreamParser {
  /** The id of the last whole event, kept byte for byte since it goes back in a header. It is empty if the server cleared it. */
  lastEventId: string | undefined;
  retryMs: number | undefined;
  private readonly data: FrameBuffer;
  /** The event's data in the chunk at hand. */
  private pieces: Buffer[] = [];
  private hasData = false;
  private type = "";
  private id: string | undefined;
  private within: "name" | "gap" | "value" = "name";
  private name = "";
  private value = "";
  private isFirstLine = true;
  private endedWithCr = false;

  constructor(
    limit: () => number,
    private readonly onEvent: (type: string, data: Frame) => void,
  ) {
    this.data = new FrameBuffer(limit);
  }

  push(chunk: Buffer): void {
    if (chunk.length === 0) return;
    const find = (byte: number, from: number): number => {
      const index = chunk.indexOf(byte, from);
      return index < 0 ? chunk.length : index;
    };
    let start = this.endedWithCr && chunk[0] === LF ? 1 : 0;
    this.endedWithCr = chunk[chunk.length - 1] === CR;
    for (let lf = -1, cr = -1; start < chunk.length; ) {
      if (lf < start) lf = find(LF, start);
      if (cr < start) cr = find(CR, start);
      const end = Math.min(lf, cr);
      this.read(chunk, start, end);
      if (end === chunk.length) break;
      this.endLine();
      start = end + (end === cr && lf === end + 1 ? 2 : 1);
    }
    // A copy, or a few bytes of data would keep a whole chunk of comments alive.
    if (this.pieces.length > 0) this.data.push(Buffer.concat(this.pieces.splice(0)));
  }

  /** Takes in a line, or as much of it as has come. */
  private read(chunk: Buffer, start: number, end: number): void {
    let at = start;
    for (; this.within === "name" && at < end; at++) {
      if (chunk[at] === COLON || this.name.length > MAX_NAME_LENGTH) this.endName();
      else this.name += String.fromCharCode(chunk[at] as number);
    }
    if (at === end) return;
    if (this.within === "gap" && chunk[at] === SPACE) at++;
    this.within = "value";
    if (this.name === "data") this.pieces.push(chunk.subarray(at, end));
    else if (this.value.length <= MAX_VALUE_LENGTH)
      this.value += chunk.toString("latin1", at, Math.min(end, at + MAX_VALUE_LENGTH + 1));
  }

  private endName(): void {
    if (this.isFirstLine) this.name = this.name.replace(BYTE_ORDER_MARK, "");
    this.within = "gap";
    if (this.name !== "data") return;
    if (this.hasData) this.pieces.push(LINE_FEED);
    this.hasData = true;
  }

  private endLine(): void {
    const isBlank = this.within === "name" && this.name === "";
    if (this.within === "name") this.endName();
    const { name, value } = this;
    this.name = this.value = "";
    this.within = "name";
    this.isFirstLine = false;
    if (isBlank) this.endEvent();
    else if (name === "event") this.type = value.slice(0, MAX_VALUE_LENGTH);
    else if (name === "id" && !value.includes("\0")) this.id = value.length > MAX_VALUE_LENGTH ? "" : value;
    else if (name === "retry" && /^\d{1,15}$/.test(value)) this.retryMs = Number(value);
  }

  private endEvent(): void {
    const { hasData, type, pieces } = this;
    this.lastEventId = this.id;
    this.hasData = false;
    this.type = "";
    this.pieces = [];
    if (!hasData) return;
    this.data.push(pieces.length === 1 ? (pieces[0] as Buffer) : Buffer.concat(pieces));
    this.onEvent(type || "message", this.data.take());
  }
}
