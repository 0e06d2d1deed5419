// The 1.x SDK compiles every tool's output schema when it gets a list, and rejects the list if one does not compile.
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Ajv } from "@modelcontextprotocol/client/validators/ajv";
import { LruMap } from "toad-cache";
import { digestOf } from "../../digest.js";
import { messageOf } from "../../errors.js";
import { loadModule } from "../../platform/headroom.js";
import { isRecord } from "../../protocol/members.js";

/** Compiling holds up every session, for about a millisecond for each kilobyte. */
const MAX_COMPILED_LENGTH = 256 << 10;
/** The compiler recurses, so even a plain schema may be too deep for it. */
const MAX_PLAIN_DEPTH = 64;
const MAX_REMEMBERED = 4096;
const MAX_REASON_LENGTH = 200;
const TYPES: unknown[] = ["object", "array", "string", "number", "integer", "boolean", "null"];

const isString = (value: unknown): boolean => typeof value === "string";
const areEach = (value: unknown, test: (each: unknown) => boolean): boolean =>
  Array.isArray(value) && value.length > 0 && value.every(test);
const keywords = (names: string, test: (value: unknown) => boolean): [string, typeof test][] =>
  names.split(" ").map((name) => [name, test]);

/** Keywords that always compile when their values pass these tests. */
const PLAIN = new Map([
  ...keywords("$schema title description format", isString),
  ...keywords("minimum maximum minLength maxLength minItems maxItems", (value) => typeof value === "number"),
  ...keywords("const default", (value) => typeof value !== "object" || value === null),
  ...keywords("type", (value) => TYPES.includes(value) || areEach(value, (each) => TYPES.includes(each))),
  ...keywords("enum required", (value) => areEach(value, isString)),
  ...keywords("items additionalProperties propertyNames", isPlain),
  ...keywords("anyOf oneOf allOf", (value) => areEach(value, isPlain)),
  ...keywords("properties", (value) => isRecord(value) && Object.values(value).every(isPlain)),
]);

const reasons = new LruMap<string>(MAX_REMEMBERED);
let compiler: InstanceType<typeof Ajv> | undefined;

/** Why the schema does not compile, if it does not. Most are plain enough to pass without loading the compiler. */
export async function whyNotCompilable(text: string, depth: number): Promise<string | undefined> {
  const schema = JSON.parse(text) as object;
  if (depth <= MAX_PLAIN_DEPTH && isPlain(schema)) return undefined;
  if (text.length > MAX_COMPILED_LENGTH) return "it is too large to check";
  const key = digestOf(text);
  const reason = reasons.get(key) ?? (await compile(schema));
  reasons.set(key, reason);
  return reason || undefined;
}

function isPlain(schema: unknown): boolean {
  if (!isRecord(schema)) return typeof schema === "boolean";
  return Object.entries(schema).every(([keyword, value]) => PLAIN.get(keyword)?.(value));
}

/** Gives the compiler's complaint, or an empty string. Its settings are the SDK's. */
async function compile(schema: object): Promise<string> {
  const library = await loadModule(() => import("@modelcontextprotocol/client/validators/ajv"));
  if (!compiler) {
    compiler = new library.Ajv({ strict: false, validateSchema: false, allErrors: true, logger: false });
    (library.addFormats as (to: typeof compiler) => void)(compiler);
  }
  const ajv = compiler;
  await nextTurn();
  try {
    ajv.compile(schema);
    return "";
  } catch (error) {
    return messageOf(error).slice(0, MAX_REASON_LENGTH);
  } finally {
    // Each schema must stand alone, since a policy may hide the tool that another one refers to.
    ajv.removeSchema();
  }
}
