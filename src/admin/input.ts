import { z } from "zod";
import { Problems } from "../config/problems.js";
import { validate } from "../config/validate.js";
import { Failure } from "../errors.js";
import { readBody } from "../http/body.js";

const MAX_PROBLEMS = 10;
const MAX_PROBLEM_LENGTH = 300;

/** Throws a failure that names each bad field, and quotes no value. */
export function checked<T>(schema: z.ZodType<T>, value: unknown): T {
  const problems = new Problems(undefined);
  const parsed = validate(schema, value, [], problems);
  if (!problems.any) return parsed as T;
  const texts = problems.texts.slice(0, MAX_PROBLEMS).map((text) => text.slice(0, MAX_PROBLEM_LENGTH));
  throw new Failure("invalid_arguments", texts.join(" "));
}

/** A whole number from 1 to `most`, which a URL gives as text. */
export function countUpTo(most: number): z.ZodType<number> {
  const fromText = (value: unknown): unknown =>
    typeof value === "string" && /^-?\d{1,15}$/.test(value) ? Number(value) : value;
  return z.preprocess(fromText, z.int(`this must be a whole number from 1 to ${most}.`).min(1).max(most));
}

export function readQuery(request: Request): Record<string, string> {
  const given = new URL(request.url).searchParams;
  const repeated = [...given.keys()].find((name) => given.getAll(name).length > 1);
  if (repeated !== undefined) throw new Failure("invalid_arguments", `${repeated}: the URL gives this twice.`);
  return Object.fromEntries(given);
}

export async function readJson(request: Request, maxBytes: number): Promise<{ json: unknown; text: string }> {
  const malformed = new Failure("invalid_arguments", "The body must be one JSON object, in UTF-8.");
  const { bytes, size } = await readBody(request.body, maxBytes, { drain: true }).catch(() =>
    Promise.reject(malformed),
  );
  if (size > maxBytes) throw new Failure("too_large", `The body has ${size} bytes, and may have ${maxBytes}.`);
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    return { json: JSON.parse(text), text };
  } catch {
    // The parser's own message quotes the body, which may hold a secret.
    throw malformed;
  }
}
