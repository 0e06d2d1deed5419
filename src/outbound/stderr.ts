import type { Readable } from "node:stream";

const KEPT_CHARACTERS = 4000;
const KEPT_LINES = 15;
const LOGGED_PER_SECOND = 100;

/** Drains a server's stderr, logs a bounded share of it, and keeps its end for error messages. */
export class Stderr {
  private tail = "";
  private partial = "";
  private second = 0;
  private logged = 0;

  constructor(
    stream: Readable,
    private readonly log: (line: string) => void,
  ) {
    stream.setEncoding("utf8").on("data", (text: string) => {
      this.add(text);
      // One chunk in each turn of the event loop, so that a flood delays nobody else.
      stream.pause();
      setImmediate(() => stream.resume());
    });
    stream.on("close", () => this.write(this.partial));
  }

  lastLines(): string {
    return this.tail.trim().split(/\r?\n/).slice(-KEPT_LINES).join("\n");
  }

  private add(text: string): void {
    this.tail = (this.tail + text).slice(-KEPT_CHARACTERS);
    const end = text.lastIndexOf("\n") + 1;
    const whole = end === 0 ? "" : this.partial + text.slice(0, end);
    this.partial = (end === 0 ? this.partial + text : text.slice(end)).slice(0, KEPT_CHARACTERS);
    const second = Math.floor(Date.now() / 1000);
    if (second !== this.second) [this.second, this.logged] = [second, 0];
    if (this.logged > LOGGED_PER_SECOND) return;
    for (const [line] of whole.matchAll(/[^\n]+/g)) if (this.logged <= LOGGED_PER_SECOND) this.write(line);
  }

  private write(line: string): void {
    if (line.trim() === "") return;
    this.log(
      this.logged++ < LOGGED_PER_SECOND
        ? line.slice(0, KEPT_CHARACTERS).trimEnd()
        : "(more lines than the log takes in a second)",
    );
  }
}
