import { FifoMap } from "toad-cache";
import type { CommandWatch } from "./command-watch.js";

const MAX_KEPT = 100;
const MAX_TOLD = 5;

/** Sentences on what happened in a session. Each command that ran meanwhile is told. */
export class Notices {
  /** Each sentence, with the value of `#count` when it was last added. */
  readonly #recent = new FifoMap<number>(MAX_KEPT);
  #count = 0;
  #told = 0;

  readonly add = (text: string): void => {
    this.#recent.delete(text);
    this.#recent.set(text, ++this.#count);
  };

  /** With `untold`, it also tells of what happened while no command ran. */
  watch(from: "untold" | "now" = "untold"): CommandWatch {
    let seen = from === "now" ? this.#count : this.#told;
    return {
      collect: async () => {
        const fresh = [...this.#recent.keys()].filter((text) => (this.#recent.get(text) ?? 0) > seen);
        const more = fresh.length > MAX_TOLD ? [`There were ${fresh.length - MAX_TOLD} more such problems.`] : [];
        seen = this.#told = this.#count;
        return { notes: [...fresh.slice(0, MAX_TOLD).map(String), ...more], facts: {} };
      },
    };
  }
}
