import { randomBytes } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import type { Writable } from "node:stream";
import { ensurePrivateDirectory } from "../store/files.js";

/** What may wait in memory for one agent, and for all of them together, before more goes to disk. */
const MOST_HELD = 4 << 20;
const MOST_HELD_BY_ALL = 32 << 20;
const FAR_BEHIND = 64 << 20;
const MOST_SPOOLED = 2 ** 31;
const MOST_SPOOLED_BY_ALL = 2 ** 33;
/** Messages this small are not worth counting. */
export const SMALL = 64 << 10;
const CHUNK = 256 << 10;
let heldByAll = 0;
let spooledByAll = 0;

/** Writes to an agent in order. What one that has stopped reading is owed waits in a nameless file, not in memory. */
export class Outbox {
  private spool: { descriptor: number; written: number; sent: number } | undefined;
  private held = 0;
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
      this.account(-this.held);
    });
  }

  get isBehind(): boolean {
    return this.spool !== undefined || this.stream.writableLength > MOST_HELD;
  }

  /** Some agents write a whole burst before they read, so only this much is a reason to stop reading from one. */
  get isFarBehind(): boolean {
    return this.spool !== undefined && this.spool.written - this.spool.sent > FAR_BEHIND;
  }

  write(text: string): void {
    if (this.stream.destroyed || this.ending) return;
    const isSmall = text.length < SMALL;
    if (this.isBehind || (!isSmall && heldByAll > MOST_HELD_BY_ALL)) this.toDisk(text);
    else if (isSmall) this.stream.write(text);
    else {
      const { length } = text;
      this.account(length);
      this.stream.write(text, () => this.account(-Math.min(length, this.held)));
    }
  }

  /** Ends the stream once everything has been sent. */
  end(): void {
    this.ending = true;
    if (!this.spool) this.stream.end();
  }

  private account(change: number): void {
    this.held += change;
    heldByAll += change;
  }

  private toDisk(text: string): void {
    try {
      this.spool ??= { descriptor: this.openSpool(), written: 0, sent: 0 };
      if (this.spool.written > MOST_SPOOLED || spooledByAll > MOST_SPOOLED_BY_ALL)
        throw new Error("The agent has stopped reading.");
      const bytes = Buffer.from(text);
      fs.writeFileSync(this.spool.descriptor, bytes);
      this.spool.written += bytes.length;
      spooledByAll += bytes.length;
      if (!this.stream.writableNeedDrain) this.pump();
    } catch (error) {
      this.stream.destroy(error as Error);
    }
  }

  private openSpool(): number {
    ensurePrivateDirectory(this.stateDir);
    const file = path.join(this.stateDir, `outbox-${randomBytes(8).toString("hex")}`);
    const descriptor = fs.openSync(file, "ax+", 0o600);
    fs.unlinkSync(file);
    return descriptor;
  }

  private pump(): void {
    const { spool } = this;
    while (spool && spool.sent < spool.written) {
      const chunk = Buffer.allocUnsafe(Math.min(CHUNK, spool.written - spool.sent));
      const length = fs.readSync(spool.descriptor, chunk, 0, chunk.length, spool.sent);
      spool.sent += length;
      if (!this.stream.write(chunk.subarray(0, length))) return;
    }
    this.discardSpool();
    if (spool && this.ending) this.stream.end();
    this.onCaughtUp?.();
  }

  private discardSpool(): void {
    if (!this.spool) return;
    fs.closeSync(this.spool.descriptor);
    spooledByAll -= this.spool.written;
    this.spool = undefined;
  }
}
