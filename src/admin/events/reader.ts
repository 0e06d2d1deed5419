/** What a reader may fall behind by, beyond what its socket holds. */
const MAX_UNREAD_CHARACTERS = 1 << 20;
/** Events are sent in batches, so that a busy gateway does not pay for a write with every call. */
const BATCH_MS = 25;

export function eventText(name: string, data: object): string {
  return `event: ${name}\ndata: ${JSON.stringify(data)}\n\n`;
}

/** One open `/v1/events`. Events that it has no room for are counted, and of each change it keeps only the latest. */
export class Reader {
  private unread = "";
  private readonly changes = new Map<string, string>();
  private dropped = { events: 0, calls: 0 };
  private ended = false;
  private wake: (() => void) | undefined;
  private timer: NodeJS.Timeout | undefined;

  constructor(first: string) {
    this.unread = first;
  }

  push(name: string, text: string): void {
    if (this.unread.length < MAX_UNREAD_CHARACTERS) this.unread += text;
    else {
      this.dropped.events++;
      if (name === "call") this.dropped.calls++;
    }
    this.wakeSoon();
  }

  change(topic: string, text: string): void {
    this.changes.set(topic, text);
    this.wakeSoon();
  }

  end(): void {
    this.ended = true;
    this.wake?.();
  }

  /** What has gathered, as soon as there is some. After `end` and the last of it, nothing. */
  async next(): Promise<string> {
    if (this.unread === "" && this.changes.size === 0 && !this.ended)
      await new Promise<void>((resolve) => (this.wake = resolve));
    clearTimeout(this.timer);
    const gap = this.dropped.events > 0 ? eventText("dropped", this.dropped) : "";
    const text = this.unread + gap + [...this.changes.values()].join("");
    [this.unread, this.dropped, this.wake, this.timer] = ["", { events: 0, calls: 0 }, undefined, undefined];
    this.changes.clear();
    return text;
  }

  private wakeSoon(): void {
    if (this.wake) this.timer ??= setTimeout(this.wake, BATCH_MS);
  }
}
