import { LruMap } from "toad-cache";

const MASK = "[redacted]";
const SESSION_TOKEN = /wg_[\da-f]{32}_[\w-]{43}/g;
/** Masking a value such as `1` would garble every line and hide nothing. */
const MIN_SECRET_LENGTH = 4;
const MAX_ADDED_SECRETS = 4096;
const CUT = "…";

type Span = readonly [from: number, to: number];

/** Takes known secrets out of text that is about to be logged or shown. */
export class Redactor {
  private configured: readonly string[] = [];
  private readonly added = new LruMap<true>(MAX_ADDED_SECRETS);
  private spellings: readonly string[] | undefined;

  /** @param outer Knows the secrets that concern the whole gateway, if this one is for a part of it. */
  constructor(private readonly outer?: Redactor) {}

  /** One that also masks these values, which stay readable in what others log. */
  with(secrets: readonly string[]): Redactor {
    const inner = new Redactor(this);
    inner.configure(secrets);
    return inner;
  }

  /** Those that it replaces stay masked, since calls and servers that began with them may still be running. */
  configure(secrets: readonly string[]): void {
    for (const earlier of this.configured) if (!secrets.includes(earlier)) this.add(earlier);
    this.configured = secrets;
    this.spellings = undefined;
  }

  /** For secrets that turn up while running, such as session variables as they are handed to a server. */
  add(secret: string): void {
    if (this.added.get(secret)) return;
    this.added.set(secret, true);
    this.spellings = undefined;
  }

  readonly redact = (text: string): string => masked(text, this.spansIn(text));

  private spansIn(text: string): Span[] {
    this.spellings ??= spellingsOf([...this.configured, ...this.added.keys()]);
    return (this.outer?.spansIn(text) ?? tokensIn(text)).concat(spansOf(this.spellings, text));
  }
}

export function redactValues(text: string, secrets: readonly string[]): string {
  return masked(text, spansOf(spellingsOf(secrets), text));
}

function spellingsOf(secrets: readonly string[]): string[] {
  const spellings = secrets.flatMap((secret) => [
    secret,
    JSON.stringify(secret).slice(1, -1),
    ...secret.split(/\r?\n/),
  ]);
  return [...new Set(spellings)].filter(({ length }) => length >= MIN_SECRET_LENGTH);
}

function tokensIn(text: string): Span[] {
  if (!text.includes("wg_")) return [];
  return Array.from(text.matchAll(SESSION_TOKEN), ({ 0: token, index }) => [index, index + token.length]);
}

function spansOf(spellings: readonly string[], text: string): Span[] {
  const spans: Span[] = [];
  const isShortened = text.includes(CUT);
  for (const spelling of spellings) {
    for (let at = text.indexOf(spelling); at >= 0; at = text.indexOf(spelling, at + spelling.length))
      spans.push([at, at + spelling.length]);
    if (!isShortened) continue;
    // A message may quote a command that was cut in the middle of a secret.
    const start = spelling.slice(0, MIN_SECRET_LENGTH);
    for (let at = text.indexOf(start); at >= 0; at = text.indexOf(start, at + 1)) {
      const length = text.slice(at, at + spelling.length).indexOf(CUT);
      if (length > 0 && text.startsWith(spelling.slice(0, length), at)) spans.push([at, at + length]);
    }
  }
  return spans;
}

/** All are found before any is masked, since masking a short secret within a long one would leave the rest readable. */
function masked(text: string, spans: Span[]): string {
  let clean = "";
  let done = 0;
  for (const [from, to] of spans.sort(([one], [other]) => one - other)) {
    if (from >= done) clean += text.slice(done, from) + MASK;
    done = Math.max(done, to);
  }
  return clean + text.slice(done);
}
