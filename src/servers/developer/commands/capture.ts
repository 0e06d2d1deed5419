import { StringDecoder } from "node:string_decoder";
import { wholeAtEnd, wholeAtStart } from "../utf8.js";
import type { OutputLog } from "./output-log.js";

const REPLY_BYTES = 50 << 10;
const PROGRESS_BYTES = 8 << 10;
const PROGRESS_INTERVAL_MS = 100;

type StreamName = "stdout" | "stderr";

/** The start and the end of a stream, in fixed memory. */
class Ends {
  #head = Buffer.alloc(0);
  #tail: Buffer[] = [];
  #tailBytes = 0;
  total = 0;

  push(chunk: Buffer): void {
    this.total += chunk.length;
    const headRoom = REPLY_BYTES / 5 - this.#head.length;
    if (headRoom > 0) this.#head = Buffer.concat([this.#head, chunk.subarray(0, headRoom)]);
    this.#tail.push(chunk);
    this.#tailBytes += chunk.length;
    while (this.#tailBytes - (this.#tail[0]?.length ?? 0) >= REPLY_BYTES)
      this.#tailBytes -= this.#tail.shift()?.length ?? 0;
    if (this.#tail.length > 256) this.#tail = [Buffer.concat(this.#tail)];
  }

  last(bytes: number): Buffer {
    const tail = Buffer.concat(this.#tail);
    return tail.subarray(Math.max(0, tail.length - bytes));
  }

  /** All of it if that fits in `most` bytes; else a fifth from the start and the rest from the end. */
  text(most: number): string {
    if (this.total <= most) return this.last(most).toString();
    const head = wholeAtEnd(this.#head.subarray(0, Math.floor(most / 5)));
    const tail = wholeAtStart(this.last(most - head.length));
    return `${head.toString()}\n[${this.total - head.length - tail.length} bytes left out]\n${tail.toString()}`;
  }
}

/** What one command prints while a call waits for it. */
export class Capture {
  readonly #streams = { stdout: new Ends(), stderr: new Ends() };
  readonly #log: OutputLog;
  readonly #progress: ((message: string) => void) | undefined;
  readonly #sent = { stdout: 0, stderr: 0 };
  readonly #decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
  #pause: NodeJS.Timeout | undefined;

  /** @param log Gets both streams, in the order in which they come. */
  constructor(log: OutputLog, progress: ((message: string) => void) | undefined) {
    this.#log = log;
    this.#progress = progress;
  }

  push(name: StreamName, chunk: Buffer): void {
    this.#streams[name].push(chunk);
    this.#log.append(chunk);
    if (this.#progress && !this.#pause) this.#sendAndPause();
  }

  finish(): { stdout: string; stderr: string; truncated: boolean } {
    clearTimeout(this.#pause);
    if (this.#progress) this.#send();
    const { stdout, stderr } = this.#streams;
    // Each stream has half, and whatever the other leaves: a flood on one must not push out an error on the other.
    const shareBeside = (other: Ends): number => REPLY_BYTES - Math.min(other.total, REPLY_BYTES / 2);
    return {
      stdout: stdout.text(shareBeside(stderr)),
      stderr: stderr.text(shareBeside(stdout)),
      truncated: stdout.total + stderr.total > REPLY_BYTES,
    };
  }

  #sendAndPause(): void {
    this.#pause = this.#send() ? setTimeout(() => this.#sendAndPause(), PROGRESS_INTERVAL_MS) : undefined;
  }

  /** Sends what is new, or the end of it. Says whether there was any. */
  #send(): boolean {
    let message = "";
    for (const name of ["stdout", "stderr"] as const) {
      const fresh = this.#streams[name].total - this.#sent[name];
      this.#sent[name] += fresh;
      if (fresh === 0) continue;
      const bytes = this.#streams[name].last(Math.min(fresh, PROGRESS_BYTES));
      if (fresh > PROGRESS_BYTES) this.#decoders[name].end();
      message += this.#decoders[name].write(fresh > PROGRESS_BYTES ? wholeAtStart(bytes) : bytes);
    }
    if (message !== "") this.#progress?.(message);
    return message !== "";
  }
}
