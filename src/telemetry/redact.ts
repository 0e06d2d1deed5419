const MASK = "[redacted]";
const SESSION_TOKEN = /wg_[\da-f]{32}_[\w-]{43}/g;
/** Masking a value such as `1` would garble every line and hide nothing. */
const SHORTEST = 4;
const MOST_LENT = 4096;

/** Takes known secrets out of text that is about to be logged or shown. */
export class Redactor {
  private configured: readonly string[] = [];
  private readonly lent = new Set<string>();
  private spellings: readonly string[] | undefined;

  configure(secrets: readonly string[]): void {
    this.configured = secrets;
    this.spellings = undefined;
  }

  /** For secrets that turn up while running: the owner token, and session variables as they are handed to a server. */
  add(secret: string): void {
    if (!this.lent.delete(secret)) this.spellings = undefined;
    this.lent.add(secret);
    if (this.lent.size > MOST_LENT) this.lent.delete(this.lent.values().next().value as string);
  }

  readonly redact = (text: string): string => {
    this.spellings ??= spellingsOf([...this.configured, ...this.lent]);
    return replaceAll(text.includes("wg_") ? text.replace(SESSION_TOKEN, MASK) : text, this.spellings);
  };
}

export function redactValues(text: string, secrets: readonly string[]): string {
  return replaceAll(text, spellingsOf(secrets));
}

/** Longest first, since one secret may hold another. */
function spellingsOf(secrets: readonly string[]): string[] {
  const spellings = secrets.flatMap((secret) => [
    secret,
    JSON.stringify(secret).slice(1, -1),
    ...secret.split(/\r?\n/),
  ]);
  return [...new Set(spellings)].filter(({ length }) => length >= SHORTEST).sort((a, b) => b.length - a.length);
}

function replaceAll(text: string, spellings: readonly string[]): string {
  let clean = text;
  for (const spelling of spellings) clean = clean.replaceAll(spelling, MASK);
  return clean;
}
