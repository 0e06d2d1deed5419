import type { Writable } from "node:stream";
import { SMALL_MESSAGE_LENGTH } from "../protocol/framing.js";
import { CHUNK_OVERHEAD_BYTES, Spool } from "./spool.js";

/** What may wait in memory for one agent, and for all of them together, before more goes to disk. */
const MAX_BUFFERED_BYTES = 4 << 20;
const MAX_TOTAL_BUFFERED_BYTES = 16 << 20;
const FAR_BEHIND_BYTES = 64 << 20;
let totalBuffered = 0;

/** Writes to an agent in order. If the agent stops reading, its messages wait in an unlinked file, not in memory. */
export class Outbox {
  private spool: Spool | undefined;
  private buffered = 0;
  private ending = false;

  constructor(
    private readonly stream: Writable,
    private readonly stateDir: string,
    /** Called when an agent that was behind has caught up. */
    private readonly onCaughtUp?: () => void,
  ) {
    stream.on("drain", () => this.pump());
    stream.once("close", () => {
      this.discardSpool();
      this.account(-this.buffered);
    });
  }

  get isBehind(): boolean {
    return (
      this.spool !== undefined ||
      this.buffered > (totalBuffered > MAX_TOTAL_BUFFERED_BYTES ? SMALL_MESSAGE_LENGTH : MAX_BUFFERED_BYTES)
    );
  }

  /** Some agents write a whole burst before they read, so only this much is a reason to stop reading from one. */
  get isFarBehind(): boolean {
    return this.spool !== undefined && this.spool.length > FAR_BEHIND_BYTES;
  }

  write(text: string): void {
    if (this.stream.destroyed || this.ending) return;
    const isSmall = text.length < SMALL_MESSAGE_LENGTH;
    if (this.isBehind || (!isSmall && totalBuffered > MAX_TOTAL_BUFFERED_BYTES)) this.pump(text);
    else if (isSmall && this.stream.writableLength < SMALL_MESSAGE_LENGTH) this.stream.write(text);
    else {
      const cost = text.length + CHUNK_OVERHEAD_BYTES;
      this.account(cost);
      this.stream.write(text, () => this.account(-Math.min(cost, this.buffered)));
    }
  }

  /** Joining a large message to what surrounds it would copy it. */
  writeBetween(before: string, text: string, after: string): void {
    if (text.length < SMALL_MESSAGE_LENGTH) this.write(before + text + after);
    else for (const piece of [before, text, after]) if (piece !== "") this.write(piece);
  }

  /** Ends the stream once everything has been sent. */
  end(): void {
    this.ending = true;
    if (!this.spool) this.stream.end();
  }

  private account(change: number): void {
    this.buffered += change;
    totalBuffered += change;
  }

  /** Adds `text` to the spool, and sends as much of that as the stream will take. */
  private pump(text?: string): void {
    const spool = text === undefined ? this.spool : (this.spool ??= new Spool(this.stateDir));
    if (!spool) return;
    try {
      if (text !== undefined) spool.add(text);
      while (spool.length > 0) {
        if (this.stream.writableNeedDrain || this.stream.destroyed) return;
        this.stream.write(spool.take());
      }
    } catch (error) {
      // Part of a stream is missing now, so nothing more may follow it.
      this.ending = true;
      this.discardSpool();
      return void this.stream.destroy(error as Error);
    }
    this.discardSpool();
    if (this.ending) this.stream.end();
    this.onCaughtUp?.();
  }

  private discardSpool(): void {
    this.spool?.discard();
    this.spool = undefined;
  }
}
