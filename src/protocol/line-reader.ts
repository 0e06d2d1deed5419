import type { Readable } from "node:stream";
import type { LineSplitter } from "./framing.js";

/** Node reads up to 2 MiB from one pipe before it looks at another, and that may be a million lines. */
const LINES_PER_TURN = 256;

/** Feeds a stream to a splitter, a few lines in each turn of the event loop, so that a flood delays nobody else. */
export class LineReader {
  private held = false;
  private resting = false;

  constructor(
    private readonly stream: Readable,
    lines: LineSplitter,
  ) {
    stream.on("data", (chunk: Buffer) => {
      const rest = lines.push(chunk, LINES_PER_TURN);
      if (!rest) return;
      this.resting = true;
      stream.pause();
      if (rest.length > 0) stream.unshift(rest);
      setImmediate(() => {
        this.resting = false;
        this.hold(this.held);
      });
    });
    stream.resume();
  }

  /** Stops reading, or with `false` reads on. */
  hold(held: boolean): void {
    this.held = held;
    if (held) this.stream.pause();
    else if (!this.resting) this.stream.resume();
  }
}
