import { z } from "zod";
import type { ResultLimit } from "../../protocol/agent-habits.js";

export const PAGE_ITEMS = 500;
export const PAGE_BYTES = 100_000;

export const pageInput = { offset: z.int().min(0).optional(), limit: z.int().min(1).optional() };

/** One page of a list that is produced item by item. */
export class Page<Item> {
  readonly items: Item[] = [];
  hasMore = false;
  readonly #offset: number;
  readonly #limit: number;
  #toSkip: number;
  #bytesLeft: number;
  #linesLeft: number;

  constructor(
    { offset = 0, limit = PAGE_ITEMS }: { offset?: number | undefined; limit?: number | undefined },
    { bytes, lines }: ResultLimit,
  ) {
    this.#offset = offset;
    this.#toSkip = offset;
    this.#limit = limit;
    this.#bytesLeft = Math.min(PAGE_BYTES, bytes);
    this.#linesLeft = lines;
  }

  /** How many more items it takes to fill the page and learn whether there are more. */
  get wanted(): number {
    return this.#toSkip + this.#limit - this.items.length + 1;
  }

  /** Passes over `count` items unseen, if they all come before the page. */
  skips(count: number): boolean {
    if (count > this.#toSkip) return false;
    this.#toSkip -= count;
    return true;
  }

  /** Offers the next item, which takes at most `lines` lines of text. Gives false once no more are wanted. */
  add(item: Item, lines = 1): boolean {
    if (this.skips(1)) return true;
    this.#bytesLeft -= Buffer.byteLength(JSON.stringify(item)) + 1;
    this.#linesLeft -= lines;
    const overflows = this.#bytesLeft < 0 || this.#linesLeft < 0;
    this.hasMore ||= this.items.length >= this.#limit || (overflows && this.items.length > 0);
    if (!this.hasMore) this.items.push(item);
    return !this.hasMore;
  }

  get position(): { hasMore: boolean; nextOffset?: number } {
    return this.hasMore ? { hasMore: true, nextOffset: this.#offset + this.items.length } : { hasMore: false };
  }

  /** The page as text: its lines and how to go on, or else `whenEmpty`. */
  text(lines: readonly string[], whenEmpty: string): string {
    if (lines.length === 0) return this.#offset > 0 ? `There is nothing at offset ${this.#offset}.` : whenEmpty;
    return lines.join("\n") + (this.hasMore ? `\n[More follow: use offset ${this.position.nextOffset}.]` : "");
  }
}
