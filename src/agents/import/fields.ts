import { UsageError } from "../../errors.js";
import { isRecord } from "../../protocol/members.js";

/** One object of another tool's file. It remembers which keys were read, so that the rest can be named. */
export class Fields {
  readonly #values: ReadonlyMap<string, unknown>;
  readonly #read = new Set<string>();

  constructor(
    value: unknown,
    /** How messages name this object, ending in a separator. */
    private readonly where: string,
    /** The keys that lead to it in its file. */
    readonly path: readonly string[] = [],
  ) {
    if (value !== undefined && value !== null && !isRecord(value)) {
      throw new UsageError(`${where.replace(/('s)?[.: ]+$/, "")} must be an object.`);
    }
    this.#values = new Map(Object.entries(value ?? {}).filter(([, member]) => member !== null));
  }

  get keys(): string[] {
    return [...this.#values.keys()];
  }

  get unread(): string[] {
    return this.keys.filter((key) => !this.#read.has(key));
  }

  has(key: string): boolean {
    return this.#values.has(key);
  }

  /** Marks keys that mean nothing to a gateway. */
  skip(...keys: string[]): void {
    for (const key of keys) this.#read.add(key);
  }

  any(key: string): unknown {
    this.#read.add(key);
    return this.#values.get(key);
  }

  object(key: string): Fields {
    return new Fields(this.any(key), `${this.where}${key}.`, [...this.path, key]);
  }

  text(key: string): string | undefined {
    const value = this.any(key);
    return value === undefined ? undefined : this.#asText(value, key, "text");
  }

  list(key: string): unknown[] | undefined {
    const value = this.any(key);
    return value === undefined || Array.isArray(value) ? value : this.#refuse(key, "a list");
  }

  texts(key: string): string[] | undefined {
    return this.list(key)?.map((item) => this.#asText(item, key, "a list of text"));
  }

  /** An object of text, such as `env`, with each value converted. */
  table(key: string, convert: (text: string) => string): Record<string, string> {
    const table = this.object(key);
    return Object.fromEntries(table.keys.map((name) => [name, convert(table.text(name) ?? "")]));
  }

  flag(key: string): boolean | undefined {
    const value = this.text(key);
    if (value === undefined) return undefined;
    return /^(true|yes|on|false|no|off)$/i.test(value) ? /^(t|y|on)/i.test(value) : this.#refuse(key, "true or false");
  }

  /** Zero, which tools take for "no limit" or "the default", gives undefined. */
  number(key: string, divisor = 1): number | undefined {
    const value = Number(this.text(key) ?? 0);
    return value >= 0 ? value / divisor || undefined : this.#refuse(key, "a number");
  }

  #asText(value: unknown, key: string, kind: string): string {
    const isScalar = ["string", "number", "bigint", "boolean"].includes(typeof value);
    const text = isScalar ? String(value) : this.#refuse(key, kind);
    return text.includes("\ufffd") ? this.#refuse(key, "UTF-8. Save the file as UTF-8") : text;
  }

  #refuse(key: string, kind: string): never {
    throw new UsageError(`${this.where}${key} must be ${kind}.`);
  }
}
