import { randomBytes } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { ensurePrivateDirectory } from "../store/files.js";

const MAX_DISK_BYTES = 2 ** 31;
const MAX_TOTAL_DISK_BYTES = 2 ** 33;
const MAX_TOTAL_MEMORY_BYTES = 64 << 20;
/** What a chunk in memory costs beyond its bytes. */
export const CHUNK_OVERHEAD_BYTES = 256;
const READ_BYTES = 256 << 10;
let totalOnDisk = 0;
let totalInMemory = 0;

/** A queue of bytes in an unlinked file. Where no file can be written, as on a full disk, a little is kept in memory. */
export class Spool {
  /** The bytes that are waiting. */
  length = 0;
  private descriptor: number | undefined;
  private written = 0;
  private taken = 0;
  /** These follow all that is in the file. */
  private readonly inMemory: Buffer[] = [];
  private memoryCost = 0;

  constructor(private readonly directory: string) {}

  /** Throws if there is no room. There is always room for a first message. */
  add(text: string): void {
    const length = Buffer.byteLength(text);
    if (this.inMemory.length > 0 || !this.toDisk(text, length)) {
      if (this.length > 0 && totalInMemory > MAX_TOTAL_MEMORY_BYTES) throw new Error("The agent has stopped reading.");
      this.inMemory.push(Buffer.from(text));
      this.account(length + CHUNK_OVERHEAD_BYTES);
    }
    this.length += length;
  }

  /** The next bytes, while `length` is not zero. */
  take(): Buffer {
    const bytes = this.taken < this.written ? this.fromDisk() : this.fromMemory();
    this.length -= bytes.length;
    return bytes;
  }

  discard(): void {
    totalOnDisk -= this.written;
    this.account(-this.memoryCost);
    // Closing reports write errors that a network disk put off, and those no longer matter.
    if (this.descriptor !== undefined) fs.close(this.descriptor, () => {});
  }

  private toDisk(text: string, length: number): boolean {
    if (this.written > MAX_DISK_BYTES || totalOnDisk > MAX_TOTAL_DISK_BYTES) return false;
    try {
      // As text, since a buffer would stay in memory until the next collection.
      if (fs.writeSync(this.descriptor ?? this.open(), text, this.written) < length) return false;
    } catch {
      return false;
    }
    this.written += length;
    totalOnDisk += length;
    return true;
  }

  private open(): number {
    ensurePrivateDirectory(this.directory);
    const file = path.join(this.directory, `outbox-${randomBytes(8).toString("hex")}`);
    this.descriptor = fs.openSync(file, "wx+", 0o600);
    fs.unlinkSync(file);
    return this.descriptor;
  }

  private fromDisk(): Buffer {
    const chunk = Buffer.allocUnsafe(Math.min(READ_BYTES, this.written - this.taken));
    const length = fs.readSync(this.descriptor as number, chunk, 0, chunk.length, this.taken);
    if (length === 0) throw new Error("What was kept for the agent has been lost.");
    this.taken += length;
    return chunk.subarray(0, length);
  }

  private fromMemory(): Buffer {
    const bytes = this.inMemory.shift() as Buffer;
    this.account(-bytes.length - CHUNK_OVERHEAD_BYTES);
    return bytes;
  }

  private account(change: number): void {
    this.memoryCost += change;
    totalInMemory += change;
  }
}
