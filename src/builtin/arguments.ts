// Models send empty values for arguments that they do not use, and numbers as text. This reads what they meant.
import type { Entry } from "../outbound/listing.js";
import { attempt } from "../platform/files.js";
import type { Member } from "../protocol/json.js";
import { isRecord, member, membersAt, objectText, rawMember, replacing } from "../protocol/members.js";

/** As much of JSON Schema as our own tools use. */
interface Schema {
  readonly type?: string;
  readonly minimum?: number;
  readonly minLength?: number;
  readonly items?: Schema;
  readonly properties?: Readonly<Record<string, Schema>>;
  readonly required?: readonly string[];
}

const NUMBER = /^\s*-?\d+(?:\.\d+)?\s*$/;
const schemas = new WeakMap<Entry, Schema>();

/**
 * A call's parameters, with its arguments as the tool's schema wants them. Whatever has no single reading, such as an
 * unknown key, stays for the tool to refuse. Rules must judge the outcome, or a value could pass them in another form.
 */
export function understoodParams(tool: Entry, params: readonly Member[]): readonly Member[] {
  const schema = schemas.get(tool) ?? (JSON.parse(tool.text) as { inputSchema: Schema }).inputSchema;
  schemas.set(tool, schema);
  const given = membersAt(params, "arguments");
  // Text where text is wanted is the usual case, and may be long, so it is not parsed here.
  const fits = ({ key, text }: Member): boolean => propertyOf(schema, key)?.type === "string" && /^"[^"]/.test(text);
  if (given.every(fits)) return params;
  let isChanged = false;
  const understood = given.flatMap((each) => {
    const { key, text } = each;
    const wanted = propertyOf(schema, key);
    if (!wanted || fits(each)) return each;
    const value: unknown = JSON.parse(text);
    // A number that is meant as text keeps its spelling, such as 1.0.
    const isText = wanted.type === "string" && (typeof value === "number" || typeof value === "boolean");
    const read = isText ? text : readAs(wanted, value);
    // A model that starts at line 0 counts lines wrongly, and must be told.
    const isAbsent =
      !schema.required?.includes(key) && (isEmpty(read) || (key !== "startLine" && isBelowRange(wanted, read)));
    if (read === value && !isAbsent) return each;
    isChanged = true;
    return isAbsent ? [] : member(key, read);
  });
  return isChanged ? replacing(params, rawMember("arguments", objectText(understood))) : params;
}

/** Gives `value` itself if it fits, or if it has no one reading that does. */
function readAs(schema: Schema, value: unknown): unknown {
  const { type, items } = schema;
  if (isEmpty(value)) return value;
  if (type === "array" || type === "object") {
    const parsed: unknown = typeof value === "string" ? attempt((): unknown => JSON.parse(value)) : undefined;
    const whole = typeof parsed === "object" && parsed !== null ? parsed : value;
    if (type === "object") return isRecord(whole) ? readFields(schema, whole) : value;
    const list: unknown[] = Array.isArray(whole) ? whole : [items?.type === "object" ? whole : value];
    const read = list.map((item) => readAs(items ?? {}, item));
    return list === value && read.every((item, index) => item === list[index]) ? value : read;
  }
  const [only] = Array.isArray(value) && value.length === 1 ? (value as unknown[]) : [value];
  if ((type === "integer" || type === "number") && typeof only === "string" && NUMBER.test(only)) return Number(only);
  if (type === "boolean" && (typeof only === "string" || typeof only === "number")) {
    if (/^(?:true|1)$/i.test(String(only))) return true;
    if (/^(?:false|0)$/i.test(String(only))) return false;
  }
  return typeof only === (type === "integer" ? "number" : type) ? only : value;
}

/** Inside an argument an empty text can mean something, such as a replacement that deletes. */
function readFields(schema: Schema, fields: Record<string, unknown>): unknown {
  const given = Object.entries(fields);
  const read = given.flatMap(([key, value]): [string, unknown][] => {
    const wanted = propertyOf(schema, key);
    if (!wanted) return [[key, value]];
    const each = readAs(wanted, value);
    const isAbsent = (isEmpty(each) && (wanted.type !== "string" || wanted.minLength)) || isBelowRange(wanted, each);
    return isAbsent ? [] : [[key, each]];
  });
  const isSame = read.length === given.length && read.every(([key, value]) => fields[key] === value);
  return isSame ? fields : Object.fromEntries(read);
}

function propertyOf({ properties = {} }: Schema, key: string): Schema | undefined {
  return Object.hasOwn(properties, key) ? properties[key] : undefined;
}

function isEmpty(value: unknown): boolean {
  return value === null || value === "" || (Array.isArray(value) && value.length === 0);
}

/** A zero where none is allowed, as for a timeout, stands for no value. */
function isBelowRange({ minimum = 0 }: Schema, value: unknown): boolean {
  return value === 0 && minimum > 0;
}
