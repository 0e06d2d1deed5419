// What both generations of the SDK demand of each listed thing. A test holds these shapes to the SDKs' own schemas.
import { z } from "zod";
import { scan } from "../../protocol/json.js";
import { membersOf, stringAt } from "../../protocol/members.js";
import {
  anyObject,
  BeyondRepair,
  boolean,
  described,
  dispensable,
  listOf,
  type Needed,
  neededString,
  number,
  object,
  oneOf,
  replaced,
  type Shape,
  string,
  where,
} from "./repair.js";

/** What servers write for "nothing". PHP and Lua cannot tell an empty object from an empty list. */
const EMPTY = /^(?:null|\[\s*\]|\{\s*\})$/;
const dateTime = z.iso.datetime({ offset: true });

/** Leaving this part out would hide what a caller has to send, so that is done only if it is empty. */
function essential(opening: "{" | "[", shape: Shape): Shape {
  return (text, path, notes) => {
    if (!text.startsWith(opening) && !EMPTY.test(text)) throw new BeyondRepair(described(text, path));
    return shape(text, path, notes);
  };
}

const icon = object({ mimeType: string, sizes: listOf(string), theme: oneOf("light", "dark") }, { src: neededString });
const common = { title: string, description: string, icons: listOf(dispensable(icon)), _meta: anyObject };

/** JSON Schema allows `true` and `false` as schemas, and the 1.x SDK does not. */
const property: Shape = (text, path, notes) => {
  if (text.startsWith("{") || text.startsWith("[")) return text;
  if (text !== "true" && text !== "false" && text !== "null") throw new BeyondRepair(described(text, path));
  return replaced(text === "false" ? '{"not":{}}' : "{}", described(text, path), notes);
};

const objectType: Needed = (text, path, notes) => {
  const types = text?.startsWith("[") ? (scan(text).elements ?? []) : [text ?? "null"];
  const isObject = types.some((type) => JSON.parse(type) === "object");
  if (isObject && text?.startsWith('"')) return text;
  if (!isObject && !EMPTY.test(text ?? "null")) throw new BeyondRepair(described(text, path));
  return replaced('"object"', described(text, path), notes);
};

const names = listOf(string);
const required: Shape = (text, path, notes) =>
  text.startsWith('"') ? replaced(`[${text}]`, described(text, path), notes) : names(text, path, notes);

const objectSchema = object(
  { $schema: string, properties: essential("{", object({}, {}, property)), required },
  { type: objectType },
);

const inputSchema: Needed = (text, path, notes) => {
  if (text?.startsWith("{")) return objectSchema(text, path, notes) as string;
  if (text !== undefined && text !== "true" && !EMPTY.test(text)) throw new BeyondRepair(described(text, path));
  return replaced('{"type":"object"}', described(text, path), notes);
};

/** The modern era allows output of any type. Such a schema is kept from legacy agents when the list is sent. */
const otherSchema = object({ $schema: string });
const outputSchema: Shape = (text, path, notes) =>
  (stringAt(membersOf(text), "type") === "object" ? objectSchema : otherSchema)(text, path, notes);

const tool = object(
  {
    ...common,
    outputSchema: dispensable(outputSchema),
    annotations: object({
      title: string,
      readOnlyHint: boolean,
      destructiveHint: boolean,
      idempotentHint: boolean,
      openWorldHint: boolean,
    }),
    execution: object({ taskSupport: oneOf("required", "optional", "forbidden") }),
  },
  { name: neededString, inputSchema },
);

const argument = object({ description: string, required: boolean }, { name: neededString });
const prompt = object(
  { ...common, arguments: essential("[", listOf(essential("{", argument))) },
  { name: neededString },
);

const resourceParts = {
  ...common,
  mimeType: string,
  annotations: object({
    audience: listOf(oneOf("user", "assistant")),
    priority: number(0, 1),
    lastModified: where((text) => dateTime.safeParse(JSON.parse(text)).success),
  }),
};

/** A resource's name is only for show, so its URI can stand in. */
function resource(uriKey: string, more: Record<string, Shape> = {}): Shape {
  const optional = { ...resourceParts, ...more };
  return (whole, path, notes) => {
    const name: Needed = (text, at) => {
      if (text?.startsWith('"')) return text;
      return replaced(JSON.stringify(stringAt(membersOf(whole), uriKey) ?? ""), described(text, at), notes);
    };
    return object(optional, { [uriKey]: neededString, name })(whole, path, notes);
  };
}

export const SHAPES = {
  tool,
  prompt,
  resource: resource("uri", { size: number() }),
  template: resource("uriTemplate"),
};
