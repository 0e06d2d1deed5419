// Replaces secrets in output. Texts here have one character for each byte, so that no encoding is assumed or harmed.
import { LruMap } from "toad-cache";
import type { Secret } from "./values.js";

export const MASK = "[redacted]";
const MAX_SECRETS = 10_000;
/** A longer one is looked for in parts, which bounds how much output is held back. */
const MAX_SECRET_BYTES = 2048;
/** So little of a secret gives nothing away, and may be the end of a prompt that waits for an answer. */
const HARMLESS_BYTES = 3;
const HOLD_MS = 200;

interface Compiled {
  readonly pattern: RegExp;
  readonly byFirstByte: ReadonlyMap<string, readonly string[]>;
  readonly longest: number;
}

/** The secrets that a session has come across. One that leaves its file may still be valid, so it stays. */
export class SecretSet {
  readonly #replacements = new LruMap<string>(MAX_SECRETS);
  #compiled: Compiled | undefined;

  get isEmpty(): boolean {
    return this.#replacements.size === 0;
  }

  add({ text, keptStart = 0, keptEnd = 0 }: Secret): void {
    const replacement = bytesOf(text.slice(0, keptStart) + MASK + text.slice(text.length - keptEnd));
    const bytes = bytesOf(text);
    const size = Math.ceil(bytes.length / Math.ceil(bytes.length / MAX_SECRET_BYTES));
    for (let from = 0; from < bytes.length; from += size) {
      const part = bytes.slice(from, from + size);
      if (this.#replacements.get(part) === undefined) this.#compiled = undefined;
      this.#replacements.set(part, replacement);
    }
  }

  redact(text: string): string {
    return this.isEmpty ? text : Buffer.from(this.replace(bytesOf(text), 0, true).clean, "latin1").toString();
  }

  /**
   * Replaces the secrets in `bytes`, and leaves out the first `shown`, which have gone out already. Unless `isLast`, it
   * stops at `end`, where the rest could be the start of a secret.
   */
  replace(bytes: string, shown: number, isLast: boolean): { clean: string; end: number } {
    const { pattern } = this.#compile();
    const endFrom = (from: number): number => (isLast ? bytes.length : this.#startOfUnfinished(bytes, from));
    let [clean, from, end] = ["", 0, endFrom(0)];
    for (const { 0: secret, index } of bytes.matchAll(pattern)) {
      if (index >= end) break;
      const replacement = this.#replacements.get(secret) ?? MASK;
      const seen = Math.min(Math.max(0, shown - index), replacement.indexOf(MASK));
      clean += bytes.slice(Math.max(from, shown), index);
      from = index + secret.length;
      if (from > shown) clean += replacement.slice(seen);
      if (from > end) end = endFrom(from);
    }
    return { clean: clean + bytes.slice(Math.max(from, shown), end), end };
  }

  #startOfUnfinished(bytes: string, from: number): number {
    const { byFirstByte, longest } = this.#compile();
    for (let at = Math.max(from, bytes.length - longest); at < bytes.length; at++) {
      const rest = bytes.slice(at);
      if (byFirstByte.get(bytes.charAt(at))?.some((secret) => secret !== rest && secret.startsWith(rest))) return at;
    }
    return bytes.length;
  }

  #compile(): Compiled {
    if (this.#compiled) return this.#compiled;
    // Longest first, since one secret may begin with another.
    const secrets = Array.from(this.#replacements.keys(), String).sort((one, other) => other.length - one.length);
    const byFirstByte = new Map<string, string[]>();
    for (const secret of secrets)
      if (!byFirstByte.get(secret.charAt(0))?.push(secret)) byFirstByte.set(secret.charAt(0), [secret]);
    const pattern = new RegExp(secrets.map((secret) => secret.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|"), "g");
    return (this.#compiled = { pattern, byFirstByte, longest: secrets[0]?.length ?? 0 });
  }
}

/** Passes one stream on with its secrets replaced, however they are split between chunks. */
export class RedactingStream {
  #held = "";
  /** How much of what is held has gone out all the same. It is kept so that the rest of a secret is still known. */
  #shown = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly currentSecrets: () => SecretSet,
    private readonly emit: (chunk: Buffer) => void,
  ) {}

  readonly push = (chunk: Buffer): void => {
    const secrets = this.currentSecrets();
    if (secrets.isEmpty) return this.emit(chunk);
    clearTimeout(this.#timer);
    const bytes = this.#held + chunk.toString("latin1");
    const { clean, end } = secrets.replace(bytes, this.#shown, false);
    [this.#held, this.#shown] = [bytes.slice(end), Math.max(0, this.#shown - end)];
    this.#send(clean);
    if (this.#held !== "" && this.#held.length <= HARMLESS_BYTES)
      this.#timer = setTimeout(() => this.flush(), HOLD_MS).unref();
  };

  /** Gives out what is held, since the command has ended. */
  flush(): void {
    clearTimeout(this.#timer);
    if (this.#shown === this.#held.length) return;
    const { clean } = this.currentSecrets().replace(this.#held, this.#shown, true);
    this.#shown = this.#held.length;
    this.#send(clean);
  }

  #send(bytes: string): void {
    if (bytes !== "") this.emit(Buffer.from(bytes, "latin1"));
  }
}

function bytesOf(text: string): string {
  return Buffer.from(text).toString("latin1");
}
