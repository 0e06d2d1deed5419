import { randomBytes } from "node:crypto";
import { close, openSync, readSync, unlinkSync, writeSync } from "node:fs";
import path from "node:path";
import { ensureTempDir } from "../../../platform/temp.js";

export const KEPT_BYTES = 64 << 20;
const MEMORY_BYTES = 64 << 10;

/** The room on disk that several logs share. */
export interface DiskBudget {
  left: number;
}

/**
 * Output by byte offset: a little in memory, and more in a file that has no name, so that nobody else can open it and
 * a crash leaves nothing. When it is full, or the disk is, it keeps either its first bytes or its last.
 */
export class OutputLog {
  readonly #keeps: "first" | "last";
  readonly #directory: string;
  readonly #budgets: readonly DiskBudget[];
  #memory = Buffer.alloc(0);
  #file: number | undefined;
  /** How many bytes it holds. Once `#isFull`, that is the size of its ring. */
  #size = 0;
  #isFull = false;
  #end = 0;
  /** How many bytes it was given. */
  total = 0;

  constructor(keeps: "first" | "last", directory: string, budgets: readonly DiskBudget[]) {
    this.#keeps = keeps;
    this.#directory = directory;
    this.#budgets = budgets;
  }

  /** The offset of the first byte that it still holds. */
  get start(): number {
    return this.#end - this.#size;
  }

  get end(): number {
    return this.#end;
  }

  append(chunk: Buffer): void {
    this.total += chunk.length;
    let rest = chunk.subarray(this.#isFull ? 0 : this.#grow(chunk));
    if (rest.length > 0) this.#isFull = true;
    while (this.#keeps === "last" && this.#size > 0 && rest.length > 0) {
      const position = this.#end % this.#size;
      const part = rest.subarray(0, this.#size - position);
      if (this.#file === undefined) part.copy(this.#memory, position);
      else this.#write(part, position);
      this.#end += part.length;
      rest = rest.subarray(part.length);
    }
  }

  /** `offset` is at least `start`. */
  read(offset: number, most: number): Buffer {
    const bytes = Buffer.alloc(this.#size === 0 ? 0 : Math.max(0, Math.min(most, this.#end - offset)));
    for (let filled = 0; filled < bytes.length; ) {
      const position = (offset + filled) % this.#size;
      const length = Math.min(bytes.length - filled, this.#size - position);
      if (this.#file === undefined) this.#memory.copy(bytes, filled, position, position + length);
      else readSync(this.#file, bytes, filled, length, position);
      filled += length;
    }
    return bytes;
  }

  discard(): void {
    if (this.#file !== undefined) {
      close(this.#file, () => {});
      for (const budget of this.#budgets) budget.left += this.#size;
    }
    [this.#file, this.#memory, this.#size, this.#isFull] = [undefined, Buffer.alloc(0), 0, true];
  }

  /** Adds as much of `chunk` as there is room for, and says how much that was. */
  #grow(chunk: Buffer): number {
    if (this.#file === undefined && this.#size + chunk.length > MEMORY_BYTES) this.#spill();
    const onDisk = Math.min(KEPT_BYTES - this.#size, ...this.#budgets.map(({ left }) => left));
    const part = chunk.subarray(0, Math.max(0, this.#file === undefined ? MEMORY_BYTES - this.#size : onDisk));
    let added = part.length;
    if (this.#file === undefined) {
      const needed = this.#size + added;
      if (needed > this.#memory.length)
        this.#memory = Buffer.concat([this.#memory], Math.min(2 * needed, MEMORY_BYTES));
      part.copy(this.#memory, this.#size);
    } else {
      added = this.#write(part, this.#size);
      for (const budget of this.#budgets) budget.left -= added;
    }
    this.#end = this.#size += added;
    return added;
  }

  #spill(): void {
    if (this.#budgets.some(({ left }) => left < 2 * MEMORY_BYTES)) return;
    const name = path.join(this.#directory, `output-${randomBytes(6).toString("hex")}`);
    try {
      ensureTempDir(this.#directory);
      this.#file = openSync(name, "wx+", 0o600);
      unlinkSync(name);
    } catch {
      if (this.#file === undefined) return;
    }
    if (this.#write(this.#memory.subarray(0, this.#size), 0) < this.#size) {
      close(this.#file, () => {});
      this.#file = undefined;
      return;
    }
    for (const budget of this.#budgets) budget.left -= this.#size;
    this.#memory = Buffer.alloc(0);
  }

  /** Synchronous, since a pipe's worth goes to the page cache at once, and so nothing queues up in memory. */
  #write(bytes: Buffer, position: number): number {
    try {
      return writeSync(this.#file ?? -1, bytes, 0, bytes.length, position);
    } catch {
      return 0;
    }
  }
}
