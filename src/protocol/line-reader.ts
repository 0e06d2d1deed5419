import type { Readable } from "node:stream";
import type { LineSplitter } from "./framing.js";

/** Node reads up to 2 MiB from one pipe before it looks at another, and that may be a million lines. */
const LINES_PER_TURN = 256;
/** Once an agent's input has ended, how long its calls may take to finish. A script may still be reading. */
export const END_OF_INPUT_TIMEOUT_MS = 3000;

/** Feeds a stream to a splitter, a few lines in each turn of the event loop, so that a flood delays nobody else. */
export class LineReader {
  private readonly reasons = new Set<object>();

  constructor(
    private readonly stream: Readable,
    lines: LineSplitter,
  ) {
    stream.on("data", (chunk: Buffer) => {
      const rest = lines.push(chunk, LINES_PER_TURN);
      if (!rest) return;
      this.hold(true, lines);
      if (rest.length > 0) stream.unshift(rest);
      setImmediate(() => this.hold(false, lines));
    });
    stream.resume();
  }

  /** Stops reading, or with `false` reads on once no other reason is left. */
  hold(isHeld: boolean, reason: object = this): void {
    if (isHeld) this.reasons.add(reason);
    else this.reasons.delete(reason);
    if (this.reasons.size > 0) this.stream.pause();
    else this.stream.resume();
  }
}
