import type { ResultLimit } from "../../../protocol/agent-habits.js";
import { firstLines, lastLines } from "../../lines.js";
import { wholeAtEnd, wholeAtStart } from "../utf8.js";
import type { StreamName } from "./output-filter.js";
import { OutputLog } from "./output-log.js";
import type { Progress } from "./progress.js";

const REPLY_BYTES = 50 << 10;

/** Keeps the start and the end of a stream, in fixed memory. */
class HeadAndTail {
  #head = Buffer.alloc(0);
  readonly #tail = new OutputLog("last");

  get total(): number {
    return this.#tail.total;
  }

  push(chunk: Buffer): void {
    const headRoom = REPLY_BYTES / 5 - this.#head.length;
    if (headRoom > 0) this.#head = Buffer.concat([this.#head, chunk.subarray(0, headRoom)]);
    this.#tail.append(chunk);
  }

  last(bytes: number): Buffer {
    return this.#tail.read(Math.max(0, this.total - bytes), bytes);
  }

  fits({ bytes, lines }: ResultLimit): boolean {
    return this.total <= bytes && (this.total <= lines || firstLines(this.last(bytes), lines).length === this.total);
  }

  /** Gives all of it if that fits, and otherwise a fifth from the start and the rest from the end. */
  text(limit: ResultLimit): string {
    const { bytes, lines } = limit;
    if (this.fits(limit)) return this.last(bytes).toString();
    const head = wholeAtEnd(firstLines(this.#head.subarray(0, Math.floor(bytes / 5)), Math.floor(lines / 5)));
    const tail = wholeAtStart(lastLines(this.last(bytes - head.length), Math.floor(lines * 0.8)));
    return `${head.toString()}\n[${this.total - head.length - tail.length} bytes left out]\n${tail.toString()}`;
  }
}

/** What one command prints while a call waits for it. */
export class Capture {
  readonly #streams = { stdout: new HeadAndTail(), stderr: new HeadAndTail() };

  /**
   * @param log Gets both streams, in the order in which they come.
   * @param progress Takes the output before it is filtered.
   */
  constructor(
    readonly log: OutputLog,
    readonly progress: Progress | undefined,
  ) {}

  push(name: StreamName, chunk: Buffer): void {
    this.#streams[name].push(chunk);
    this.log.append(chunk);
  }

  finish(limit: ResultLimit): { stdout: string; stderr: string; truncated: boolean } {
    const { stdout, stderr } = this.#streams;
    // Each stream has half, and whatever the other leaves: a flood on one must not push out an error on the other.
    const [bytes, lines] = [Math.min(REPLY_BYTES, limit.bytes), limit.lines];
    const shareBeside = ({ total }: HeadAndTail): ResultLimit => ({
      bytes: bytes - Math.min(total, Math.floor(bytes / 2)),
      lines: lines - Math.min(total, Math.floor(lines / 2)),
    });
    return {
      stdout: stdout.text(shareBeside(stderr)),
      stderr: stderr.text(shareBeside(stdout)),
      truncated: !stdout.fits(shareBeside(stderr)) || !stderr.fits(shareBeside(stdout)),
    };
  }
}
