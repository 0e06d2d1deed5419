import { wholeAtStart } from "../utf8.js";
import type { EnvSecrets } from "./env-files/index.js";
import { OutputFilter, type StreamName } from "./output-filter.js";

const MAX_MESSAGE_BYTES = 8 << 10;
const INTERVAL_MS = 100;

/** Sends output as progress. It has a filter of its own, since it shows states of a line that the result leaves out. */
export class Progress {
  readonly #filter: OutputFilter;
  #unsent: Buffer = Buffer.alloc(0);
  #pause: NodeJS.Timeout | undefined;

  constructor(
    secrets: EnvSecrets,
    isTty: boolean,
    private readonly notify: (message: string) => void,
  ) {
    this.#filter = new OutputFilter(secrets, (_name, chunk) => {
      this.#unsent = Buffer.concat([this.#unsent, chunk.subarray(-MAX_MESSAGE_BYTES)]).subarray(-MAX_MESSAGE_BYTES);
    });
    this.#filter.isTty = isTty;
  }

  push(name: StreamName, chunk: Buffer): void {
    this.#filter.push(name, chunk);
    if (!this.#pause) this.#sendAndPause();
  }

  /** @param hasEnded If the command goes on, the start of what may be a secret stays unsent. */
  finish(hasEnded: boolean): void {
    clearTimeout(this.#pause);
    if (hasEnded) this.#filter.end();
    this.#send();
  }

  #sendAndPause(): void {
    this.#pause = this.#send() ? setTimeout(() => this.#sendAndPause(), INTERVAL_MS) : undefined;
  }

  /** Sends what is new, or the end of it. Says whether there was any. */
  #send(): boolean {
    this.#filter.show();
    const message = wholeAtStart(this.#unsent).toString();
    this.#unsent = Buffer.alloc(0);
    if (message !== "") this.notify(message);
    return message !== "";
  }
}
