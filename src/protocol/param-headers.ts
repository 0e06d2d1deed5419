// A tool may mark arguments with `x-mcp-header`, and modern HTTP then repeats each in an `Mcp-Param-*` header.
import { decodeHeader, encodeHeader } from "./headers.js";
import type { Member } from "./json.js";
import { isRecord, memberNamed, membersAt, membersOf, valueAt } from "./members.js";
import { HEADER_MISMATCH, RpcError } from "./message.js";

interface Mark {
  readonly name: unknown;
  readonly type: unknown;
  /** The keys that lead to the argument, if nothing but `properties` lies on the way. */
  readonly path: readonly string[] | undefined;
}

const MARK = "x-mcp-header";
const TOKEN = /^[\w!#$%&'*+.^`|~-]+$/;
const DECIMAL = /^-?\d+(\.\d+)?([eE][+-]?\d+)?$/;
const PRIMITIVES: readonly unknown[] = ["string", "integer", "boolean"];
/** Keywords that hold instances, and keywords that hold schemas by name. In neither is a key an annotation. */
const INSTANCES = ["default", "const", "enum", "examples"];
const BY_NAME = ["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"];
const MAX_SCHEMA_DEPTH = 256;

/** Why a tool's marks are invalid, if they are. */
export function faultOfMarks(definition: string): string | undefined {
  return faultOf(marksOf(definition));
}

/** The headers for a `tools/call` with these `params`, named in lower case. */
export function paramHeaders(definition: string, params: readonly Member[]): Record<string, string> {
  return Object.fromEntries(
    mirrored(definition, params).flatMap(({ header, text }) =>
      text === undefined ? [] : [[header.toLowerCase(), encodeHeader(headerValueOf(text))]],
    ),
  );
}

/** Throws an `RpcError` unless an agent's headers say what its arguments say. `headerNamed` is given lower case. */
export function verifyParamHeaders(
  definition: string,
  params: readonly Member[],
  headerNamed: (name: string) => string | undefined,
): void {
  for (const { header, path, text } of mirrored(definition, params)) {
    const given = headerNamed(header.toLowerCase());
    if (given === undefined ? text === undefined : text !== undefined && agrees(given, text)) continue;
    const fault = given === undefined ? "is missing, and must repeat" : "does not match";
    throw new RpcError(HEADER_MISMATCH, `The ${header} header ${fault} the argument ${path.join(".")}.`);
  }
}

function agrees(header: string, text: string): boolean {
  const value = decodeHeader(header);
  if (value === undefined) return false;
  return headerValueOf(text) === (DECIMAL.test(text) && DECIMAL.test(value) ? headerValueOf(value) : value);
}

/** `42.0` is 42, and an integer too large for a double keeps its digits. */
function headerValueOf(text: string): string {
  if (text.startsWith('"')) return JSON.parse(text) as string;
  return DECIMAL.test(text) && Math.abs(Number(text)) <= Number.MAX_SAFE_INTEGER ? String(Number(text)) : text;
}

/** Each marked argument, with its source text if a header can hold it. Invalid marks ask for nothing. */
function mirrored(
  definition: string,
  params: readonly Member[],
): { header: string; path: readonly string[]; text: string | undefined }[] {
  const marks = marksOf(definition);
  if (marks.length === 0 || faultOf(marks) !== undefined) return [];
  const args = membersAt(params, "arguments");
  return marks.map(({ name, path = [] }) => {
    const text = memberNamed(path.slice(0, -1).reduce(membersAt, args), path.at(-1) ?? "")?.text;
    return { header: `Mcp-Param-${String(name)}`, path, text: /^[n[{]/.test(text ?? "") ? undefined : text };
  });
}

function faultOf(marks: readonly Mark[]): string | undefined {
  const seen = new Set<string>();
  for (const { name, type, path } of marks) {
    const mark = `${MARK} ${JSON.stringify(name)}`;
    if (typeof name !== "string" || !TOKEN.test(name)) return `${mark} is not a header's name`;
    if (seen.has(name.toLowerCase())) return `${mark} is used twice`;
    seen.add(name.toLowerCase());
    if (!path?.length) return `${mark} is not on a property that is reached through "properties" alone`;
    const types = [type].flat().filter((each) => each !== "null");
    if (types.length === 0 || !types.every((each) => PRIMITIVES.includes(each)))
      return `${mark} is on a property that is not a string, an integer or a boolean`;
  }
  return undefined;
}

function marksOf(definition: string): Mark[] {
  const marks: Mark[] = [];
  const visit = (schema: unknown, path: Mark["path"], depth: number): void => {
    if (depth > MAX_SCHEMA_DEPTH) return;
    if (Array.isArray(schema)) for (const each of schema) visit(each, undefined, depth + 1);
    if (!isRecord(schema)) return;
    for (const [keyword, value] of Object.entries(schema)) {
      if (keyword === MARK) marks.push({ name: value, type: schema.type, path });
      else if (BY_NAME.includes(keyword) && isRecord(value)) {
        for (const [key, each] of Object.entries(value))
          visit(each, path && keyword === "properties" ? [...path, key] : undefined, depth + 1);
      } else if (!INSTANCES.includes(keyword)) visit(value, undefined, depth + 1);
    }
  };
  // Few tools have a mark, and the rest are not parsed.
  if (definition.includes(MARK)) visit(valueAt(membersOf(definition), "inputSchema"), [], 0);
  return marks;
}
