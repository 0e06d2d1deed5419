import type { z } from "zod";
import { Failure } from "../errors.js";
import { isRecord } from "../protocol/members.js";

export interface Versioned {
  readonly version: number;
}

/** One kind of stored document. */
export interface Format<T extends Versioned> {
  /** The folder, or the part of a Redis key, that holds this kind. */
  readonly collection: string;
  readonly version: T["version"];
  /** Deleting such a document is how a host frees resources, so it must work when they have run out. */
  readonly isVital?: boolean;
  /**
   * Checks a document of this version. It must not transform or fill in anything, because the document is used as it was
   * stored, with any keys that the schema does not know. Wrap it in `z.lazy`, so that building it does not delay start-up.
   */
  readonly schema: z.ZodType<T>;
}

/** Given the current document, gives the next one, or `undefined` to delete it. It may run more than once. */
export type Change<T> = (current: T | undefined) => T | undefined;

/** Small JSON documents under hex keys, shared safely between processes. A damaged one is set aside, and counts as absent. */
export interface Store {
  /** `known` is an earlier answer for this key, which may be given back if it is still current. */
  get<T extends Versioned>(format: Format<T>, key: string, known?: T): Promise<T | undefined>;
  /** Atomic, and durable by the time it resolves. Giving back the same document writes nothing. */
  update<T extends Versioned>(format: Format<T>, key: string, change: Change<T>): Promise<T | undefined>;
  /** In ascending order. */
  keys(format: Format<Versioned>): Promise<string[]>;
  /** Present where it is cheap enough to ask each time a session is made. */
  count?(format: Format<Versioned>): Promise<number>;
  /** Whether it can be reached now. It never rejects. */
  ready(): Promise<boolean>;
  close(): Promise<void>;
}

/** A later release wrote the document, so this one neither uses nor changes it. */
export class NewerFormat extends Failure {
  constructor(where: string) {
    super("io_error", `${where} was written by a newer workgate, and is left alone. Upgrade workgate to use it.`);
  }
}

/** For a `catch` that passes over a newer document, and throws anything else again. */
export function unlessNewer(error: unknown): undefined {
  if (!(error instanceof NewerFormat)) throw error;
}

/** Gives `undefined` for a damaged document. */
export function parseDocument<T extends Versioned>(format: Format<T>, text: string, where: string): T | undefined {
  let document: unknown;
  try {
    document = JSON.parse(text);
  } catch {
    return undefined;
  }
  if (!isRecord(document)) return undefined;
  if (typeof document.version === "number" && document.version > format.version) throw new NewerFormat(where);
  return format.schema.safeParse(document, { jitless: true }).success ? (document as unknown as T) : undefined;
}
