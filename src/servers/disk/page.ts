import { z } from "zod";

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
  #bytes = 0;

  constructor({ offset = 0, limit = PAGE_ITEMS }: { offset?: number | undefined; limit?: number | undefined }) {
    this.#offset = offset;
    this.#toSkip = offset;
    this.#limit = limit;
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

  /** Offers the next item. Gives false once no more are wanted. */
  add(item: Item): boolean {
    if (this.skips(1)) return true;
    this.#bytes += Buffer.byteLength(JSON.stringify(item)) + 1;
    this.hasMore ||= this.items.length >= this.#limit || (this.#bytes > PAGE_BYTES && this.items.length > 0);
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
