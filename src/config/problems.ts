import { UsageError } from "../errors.js";
import { printable } from "../telemetry/printable.js";

export type KeyPath = readonly PropertyKey[];

const MAX_PROBLEMS_SHOWN = 30;

/** Collects what is wrong with a file, so that the user hears all of it at once. Messages never quote a secret. */
export class Problems {
  readonly warnings: string[] = [];
  readonly #errors: { line: number; text: string }[] = [];

  constructor(
    private readonly file: string | undefined,
    private readonly lineOf: (path: KeyPath) => number | undefined = () => undefined,
  ) {}

  error(path: KeyPath, message: string, line = this.lineOf(path)): void {
    this.#errors.push({ line: line ?? 0, text: this.describe(path, message, line) });
  }

  warn(path: KeyPath, message: string): void {
    this.warnings.push(this.describe(path, message));
  }

  describe(path: KeyPath, message: string, line = this.lineOf(path)): string {
    const place = this.file !== undefined && line !== undefined ? `${this.file}:${line}` : this.file;
    return printable([place, spell(path), message].filter(Boolean).join(": "));
  }

  get any(): boolean {
    return this.#errors.length > 0;
  }

  /** Each problem once, in the file's order. */
  get texts(): string[] {
    return [...new Set(this.#errors.toSorted((a, b) => a.line - b.line).map(({ text }) => text))];
  }

  toError(): UsageError {
    const { texts } = this;
    if (texts.length === 1) return new UsageError(texts[0]);
    const more = texts.length > MAX_PROBLEMS_SHOWN ? [`and ${texts.length - MAX_PROBLEMS_SHOWN} more`] : [];
    const heading = `The configuration has ${texts.length} problems:`;
    return new UsageError([heading, ...texts.slice(0, MAX_PROBLEMS_SHOWN), ...more].join("\n  "));
  }
}

function spell(path: KeyPath): string {
  const steps = path.map((key) =>
    typeof key === "string" && /^[\w$-]+$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`,
  );
  return steps.join("").replace(/^\./, "");
}
