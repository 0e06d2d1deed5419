import type { z } from "zod";
import { isRecord } from "../protocol/members.js";
import type { KeyPath, Problems } from "./problems.js";
import { suggestion } from "./spelling.js";

const KINDS: Readonly<Record<string, string>> = {
  array: "a list in [ ]",
  boolean: "true or false",
  int: "a whole number",
  null: "null",
  number: "a number",
  object: "an object in { }",
  record: "an object in { }",
  string: "text in quotes",
};

/** Parses a value, or reports each of its faults and gives undefined. */
export function validate<Schema extends z.ZodType>(
  schema: Schema,
  value: unknown,
  path: KeyPath,
  problems: Problems,
): z.output<Schema> | undefined {
  // Each schema runs once or a few times, so compiling it would only slow the start.
  const result = schema.safeParse(value, { error: explain, jitless: true });
  for (const issue of result.error?.issues ?? []) report(issue, path, problems);
  return result.data;
}

function report(issue: z.core.$ZodIssue, parent: KeyPath, problems: Problems): void {
  const path = [...parent, ...issue.path];
  if (issue.code === "unrecognized_keys") {
    const messages = issue.message.split("\n");
    issue.keys.forEach((key, index) => problems.error([...path, key], messages[index] ?? ""));
    return;
  }
  const meant = issue.code === "invalid_union" ? issue.errors.find((branch) => !wrongKind(branch)) : undefined;
  if (meant) for (const inner of meant) report(inner, path, problems);
  else problems.error(path, issue.message);
}

function wrongKind([issue]: readonly z.core.$ZodIssue[]): string | undefined {
  return issue?.code === "invalid_type" && issue.path.length === 0 ? issue.expected : undefined;
}

/** No message quotes the value, which may be a secret in the wrong place. */
function explain(issue: z.core.$ZodRawIssue): string | undefined {
  switch (issue.code) {
    case "unrecognized_keys": {
      const known = Object.keys((issue.inst as z.ZodObject).shape);
      return issue.keys.map((key) => `unknown key. ${suggestion(key, known)}`).join("\n");
    }
    case "invalid_type":
      return mustBe([issue.expected], issue.input);
    case "invalid_union":
      return mustBe(issue.errors.map(wrongKind), issue.input);
    case "invalid_value": {
      const written = typeof issue.input === "string" ? issue.input : "";
      return `unknown value. ${suggestion(written, issue.values.map(String))}`;
    }
    case "invalid_key":
      return "this name is empty.";
    case "too_small":
      return `this must be ${issue.inclusive ? "at least" : "more than"} ${issue.minimum}.`;
    case "too_big":
      return `this must be at most ${issue.maximum}.`;
    default:
      return undefined;
  }
}

function mustBe(expected: readonly (string | undefined)[], input: unknown): string {
  const wanted = expected.map((kind = "") => KINDS[kind] ?? kind).join(", or ");
  if (input === undefined) return `this is missing. It must be ${wanted}.`;
  if (typeof input === "number" && expected.some((kind) => kind === "int" || kind === "number")) {
    return `this must be ${Number.isFinite(input) ? wanted : "a finite number"}.`;
  }
  const kind = typeof input !== "object" ? typeof input : isRecord(input) ? "object" : input ? "array" : "null";
  return `this must be ${wanted}, not ${KINDS[kind] ?? `a ${kind}`}.`;
}
