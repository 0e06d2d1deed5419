// Finds where JSON values begin and end without building them, so that payloads pass on exactly as they came.

/** One `"key": value` of an object. */
export interface Member {
  readonly key: string;
  /** The value's source text. */
  readonly text: string;
  /** The source text of key and value together. */
  readonly whole: string;
  /** Present for the objects that a message's envelope is made of: `params`, `result`, `error` and their `_meta`. */
  readonly members?: readonly Member[] | undefined;
}

export interface Scan {
  /** Present when the text is an object. */
  readonly members: Member[] | undefined;
  /** The source text of each element, when the text is an array. */
  readonly elements: string[] | undefined;
  /** Levels of nesting, the outermost included. */
  readonly depth: number;
  /** There were more members or elements than were asked for, and the rest are left out. */
  readonly isTruncated: boolean;
}

const QUOTE = 0x22;
const COMMA = 0x2c;
const COLON = 0x3a;
const OPEN_ARRAY = 0x5b;
const BACKSLASH = 0x5c;
const CLOSE_ARRAY = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;
const SCALAR = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null/y;
// The repetition is capped, since the engine keeps a note of each one and would run out of stack.
const STRING_RUN = /[^"\\\x00-\x1f]*(?:\\(?:["\\/bfnrt]|u[\da-fA-F]{4})[^"\\\x00-\x1f]*){0,512}/y;
const SHORT_STRING_LENGTH = 48;
/** The closing bracket of each open level. All scans share this array, since none runs inside another. */
const SHARED_CLOSERS: Uint8Array = new Uint8Array(256);

/** Accepts exactly what `JSON.parse` accepts, and throws a `SyntaxError` otherwise. It keeps at most `maxSpans` spans. */
export function scan(text: string, maxSpans = 2 ** 30 - 1): Scan {
  return new Scanner(text, maxSpans).scan();
}

class Scanner {
  private at = 0;
  private deepest = 0;

  constructor(
    private readonly text: string,
    private spansLeft: number,
  ) {}

  scan(): Scan {
    const first = this.peek();
    const members = first === OPEN_OBJECT ? this.readObject(1) : undefined;
    const elements = first === OPEN_ARRAY ? this.readArray() : undefined;
    if (!members && !elements) this.skipValue(0);
    this.peek();
    if (this.at < this.text.length) throw this.fault();
    return { members, elements, depth: this.deepest, isTruncated: this.spansLeft < 0 };
  }

  private readObject(level: number): Member[] {
    const members: Member[] = [];
    if (!this.enter(level, CLOSE_OBJECT)) return members;
    do {
      this.peek();
      const start = this.at;
      const escaped = this.skipString();
      const key = escaped
        ? (JSON.parse(this.text.slice(start, this.at)) as string)
        : this.text.slice(start + 1, this.at - 1);
      this.expect(COLON);
      const opens = this.peek() === OPEN_OBJECT && isEnvelope(key, level);
      const valueStart = this.at;
      const inner = opens ? this.readObject(level + 1) : undefined;
      if (!opens) this.skipValue(level);
      if (--this.spansLeft < 0) continue;
      members.push({
        key,
        text: this.text.slice(valueStart, this.at),
        whole: this.text.slice(start, this.at),
        members: inner,
      });
    } while (this.continues(CLOSE_OBJECT));
    return members;
  }

  private readArray(): string[] {
    const elements: string[] = [];
    if (!this.enter(1, CLOSE_ARRAY)) return elements;
    do {
      this.peek();
      const start = this.at;
      this.skipValue(1);
      if (--this.spansLeft >= 0) elements.push(this.text.slice(start, this.at));
    } while (this.continues(CLOSE_ARRAY));
    return elements;
  }

  /** A loop with a stack of its own, so that no depth overflows the real one. */
  private skipValue(level: number): void {
    let closers = SHARED_CLOSERS;
    let open = 0;
    for (;;) {
      const next = this.peek();
      let entered = false;
      if (next === QUOTE) this.skipString();
      else if (next === OPEN_OBJECT || next === OPEN_ARRAY) {
        const closer = next === OPEN_OBJECT ? CLOSE_OBJECT : CLOSE_ARRAY;
        entered = this.enter(level + open + 1, closer);
        if (open === closers.length) closers = doubled(closers);
        if (entered) closers[open++] = closer;
      } else {
        SCALAR.lastIndex = this.at;
        if (!SCALAR.test(this.text)) throw this.fault();
        this.at = SCALAR.lastIndex;
      }
      while (!entered && open > 0 && !this.continues(closers[open - 1] as number)) open--;
      if (open === 0) return;
      if (closers[open - 1] === CLOSE_OBJECT) {
        this.peek();
        this.skipString();
        this.expect(COLON);
      }
    }
  }

  /** Returns whether the string may hold escapes. A loop is faster for short strings, a regular expression for long ones. */
  private skipString(): boolean {
    const { text } = this;
    if (text.charCodeAt(this.at) !== QUOTE) throw this.fault();
    let at = this.at + 1;
    for (const end = Math.min(at + SHORT_STRING_LENGTH, text.length); at < end; at++) {
      const code = text.charCodeAt(at);
      if (code === BACKSLASH || code < 0x20) break;
      if (code !== QUOTE) continue;
      this.at = at + 1;
      return false;
    }
    for (this.at = at; text.charCodeAt(this.at) !== QUOTE; this.at = STRING_RUN.lastIndex) {
      STRING_RUN.lastIndex = this.at;
      if (!STRING_RUN.test(text) || STRING_RUN.lastIndex === this.at) throw this.fault();
    }
    this.at++;
    return true;
  }

  /** Steps into an object or array. Returns false, and steps out again, if it is empty. */
  private enter(level: number, closer: number): boolean {
    if (level > this.deepest) this.deepest = level;
    this.at++;
    if (this.peek() !== closer) return true;
    this.at++;
    return false;
  }

  private continues(closer: number): boolean {
    const next = this.peek();
    if (next !== COMMA && next !== closer) throw this.fault();
    this.at++;
    return next === COMMA;
  }

  private expect(code: number): void {
    if (this.peek() !== code) throw this.fault();
    this.at++;
  }

  /** Skips white space, and gives the next character's code, or -1 at the end. */
  private peek(): number {
    for (; this.at < this.text.length; this.at++) {
      const code = this.text.charCodeAt(this.at);
      if (code !== 0x20 && code !== 0x0a && code !== 0x0d && code !== 0x09) return code;
    }
    return -1;
  }

  private fault(): SyntaxError {
    return new SyntaxError(`not valid JSON at character ${this.at}`);
  }
}

function doubled(bytes: Uint8Array): Uint8Array {
  const larger = new Uint8Array(2 * bytes.length);
  larger.set(bytes);
  return larger;
}

function isEnvelope(key: string, level: number): boolean {
  return level === 1 ? key === "params" || key === "result" || key === "error" : level === 2 && key === "_meta";
}
