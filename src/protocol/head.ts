/** What can be made out of a message that is too large to keep, or is not valid JSON. */
export interface Head {
  /** The source text of its id. */
  readonly id: string | undefined;
  readonly isResponse: boolean;
}

const MAX_KEPT_BYTES = 1024;
const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const BYTE_ORDER_MARK = [0xef, 0xbb, 0xbf];
const ID_MEMBER =
  /^"id"\s*:\s*(-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[\da-fA-F]{4})*")\s*$/;
const BODY_MEMBER = /^"(?:result|error)"\s*:/;

/** Follows a message's outermost members as its bytes pass, in constant memory. Many servers write the id last. */
export class HeadFinder {
  private readonly kept = Buffer.allocUnsafe(MAX_KEPT_BYTES);
  private length = 0;
  private depth = 0;
  private inString = false;
  private escaped = false;
  private done = false;
  private id: string | undefined;
  private isResponse = false;

  push(bytes: Uint8Array): void {
    for (let index = 0; index < bytes.length && !this.done; index++) {
      const byte = bytes[index] as number;
      if (this.depth === 0) {
        if (byte === 0x7b) this.depth = 1;
        else this.done = byte > 0x20 && !BYTE_ORDER_MARK.includes(byte);
        continue;
      }
      if (this.escaped) this.escaped = false;
      else if (byte === QUOTE) this.inString = !this.inString;
      else if (this.inString) this.escaped = byte === BACKSLASH;
      else if (byte <= 0x20 && !this.followsValue()) continue;
      else if (byte === 0x7b || byte === 0x5b) this.depth++;
      else if (byte === 0x7d || byte === 0x5d) this.done = --this.depth === 0;
      else if (byte === 0x2c && this.depth === 1) {
        this.endMember();
        continue;
      }
      if (this.length < MAX_KEPT_BYTES && !this.done) this.kept[this.length++] = byte;
    }
  }

  finish(): Head {
    this.endMember();
    return { id: this.id, isResponse: this.isResponse };
  }

  /** One space is kept of each run, and none at the start, so that no indentation crowds out an id. */
  private followsValue(): boolean {
    return this.length > 0 && (this.kept[this.length - 1] as number) > 0x20;
  }

  private endMember(): void {
    const { kept, length } = this;
    this.length = 0;
    // Most members are passed over by the length of their key, without being made into text.
    if (length < 6 || (kept[3] !== QUOTE && kept[6] !== QUOTE && kept[7] !== QUOTE)) return;
    const text = kept.toString("utf8", 0, length);
    if (length < MAX_KEPT_BYTES) this.id = ID_MEMBER.exec(text)?.[1] ?? this.id;
    this.isResponse ||= BODY_MEMBER.test(text);
  }
}

export function headOf(text: string): Head {
  if (!text.trimStart().startsWith("{")) return { id: undefined, isResponse: false };
  const finder = new HeadFinder();
  finder.push(Buffer.from(text));
  return finder.finish();
}
