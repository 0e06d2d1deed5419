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
  #memory = Buffer.alloc(0);
  #file: number | undefined;
  /** How many bytes it holds. Once `#isFull`, that is the size of its ring. */
  #size = 0;
  #isFull = false;
  /** The offset after the last byte that it holds. */
  end = 0;
  /** How many bytes it was given. */
  total = 0;

  /** With no room on disk, which is the default, it stays in memory. */
  constructor(
    private readonly keeps: "first" | "last",
    private readonly directory = "",
    private readonly budgets: readonly DiskBudget[] = [{ left: 0 }],
  ) {}

  /** The offset of the first byte that it still holds. */
  get start(): number {
    return this.end - this.#size;
  }

  append(chunk: Buffer): void {
    this.total += chunk.length;
    let rest = chunk.subarray(this.#isFull ? 0 : this.#grow(chunk));
    if (rest.length > 0) this.#isFull = true;
    while (this.keeps === "last" && this.#size > 0 && rest.length > 0) {
      const position = this.end % this.#size;
      const part = rest.subarray(0, this.#size - position);
      this.#write(part, position);
      this.end += part.length;
      rest = rest.subarray(part.length);
    }
  }

  /** `offset` is at least `start`. */
  read(offset: number, maxBytes: number): Buffer {
    const bytes = Buffer.alloc(this.#size === 0 ? 0 : Math.max(0, Math.min(maxBytes, this.end - offset)));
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
    if (this.#file !== undefined) close(this.#file, () => {});
    this.#charge(-this.#size);
    [this.#file, this.#memory, this.#size, this.#isFull] = [undefined, Buffer.alloc(0), 0, true];
  }

  /** Adds as much of `chunk` as there is room for, and says how much that was. */
  #grow(chunk: Buffer): number {
    if (this.#file === undefined && this.#size + chunk.length > MEMORY_BYTES) this.#spill();
    const room =
      this.#file === undefined
        ? MEMORY_BYTES - this.#size
        : Math.min(KEPT_BYTES - this.#size, ...this.budgets.map(({ left }) => left));
    const added = this.#write(chunk.subarray(0, Math.max(0, room)), this.#size);
    this.#charge(added);
    this.end = this.#size += added;
    return added;
  }

  #spill(): void {
    if (this.budgets.some(({ left }) => left < 2 * MEMORY_BYTES)) return;
    const name = path.join(this.directory, `output-${randomBytes(6).toString("hex")}`);
    try {
      ensureTempDir(this.directory);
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
    this.#charge(this.#size);
    this.#memory = Buffer.alloc(0);
  }

  #charge(bytes: number): void {
    if (this.#file !== undefined) for (const budget of this.budgets) budget.left -= bytes;
  }

  /** Synchronous, since a pipe's worth goes to the page cache at once, and so nothing queues up in memory. */
  #write(bytes: Buffer, position: number): number {
    const end = position + bytes.length;
    try {
      if (this.#file !== undefined) return writeSync(this.#file, bytes, 0, bytes.length, position);
      if (end > this.#memory.length) this.#memory = Buffer.concat([this.#memory], Math.min(2 * end, MEMORY_BYTES));
      return bytes.copy(this.#memory, position);
    } catch {
      return 0;
    }
  }
}
