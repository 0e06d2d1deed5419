import { specTypeSchemas } from "@modelcontextprotocol/client";
import { PromptSchema, ResourceSchema, ResourceTemplateSchema, ToolSchema } from "@modelcontextprotocol/sdk/types.js";
import { AjvJsonSchemaValidator } from "@modelcontextprotocol/sdk/validation/ajv-provider.js";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { vet } from "../../src/outbound/definitions/vet.js";

const OBJECT = { type: "object" };
const icons = [{ src: "a:b", mimeType: "image/png", sizes: ["any"], theme: "dark" }];
const common = { name: "n", title: "T", description: "D", icons, _meta: { a: 1 } };
const annotations = { audience: ["user"], priority: 0.5, lastModified: "2026-01-01T00:00:00Z" };
const schema = () => ({
  $schema: "http://json-schema.org/draft-07/schema#",
  type: "object",
  properties: {
    a: { type: ["string", "null"], enum: ["x"], format: "date", minLength: 1, default: "x" },
    b: { anyOf: [{ type: "array", items: { const: 1 }, maxItems: 2 }], title: "B" },
  },
  required: ["a"],
  additionalProperties: false,
});
const hints = { title: "T", readOnlyHint: true, destructiveHint: false, idempotentHint: true, openWorldHint: false };
const SOUND = {
  tool: {
    ...common,
    inputSchema: schema(),
    outputSchema: schema(),
    annotations: hints,
    execution: { taskSupport: "optional" },
  },
  prompt: { ...common, arguments: [{ name: "a", description: "D", required: true }] },
  resource: { ...common, uri: "a:b", mimeType: "text/plain", size: 1, annotations },
  template: { ...common, uriTemplate: "a:{b}", mimeType: "text/plain", annotations },
};
const SDK_NAMES = { tool: "Tool", prompt: "Prompt", resource: "Resource", template: "ResourceTemplate" };
const OLD_SCHEMAS = {
  tool: ToolSchema,
  prompt: PromptSchema,
  resource: ResourceSchema,
  template: ResourceTemplateSchema,
};
const KINDS = Object.keys(SOUND) as (keyof typeof SOUND)[];

const ODD_VALUES = [
  undefined,
  null,
  true,
  false,
  -1,
  7,
  "",
  "(",
  "object",
  "string",
  "#/$defs/Gone",
  [],
  [null],
  ["object"],
  {},
  OBJECT,
];
const KEYWORDS = [
  "$ref",
  "$id",
  "id",
  "pattern",
  "nullable",
  "enum",
  "type",
  "format",
  "formatMaximum",
  "items",
  "__proto__",
];

/** Whether clients of both generations take a definition, as a legacy agent is sent it. */
function sdksAccept(kind: keyof typeof SOUND, text: string) {
  const value = JSON.parse(text);
  if (specTypeSchemas[SDK_NAMES[kind]]["~standard"].validate(value).issues) return false;
  if (value.outputSchema?.type !== "object") delete value.outputSchema;
  try {
    OLD_SCHEMAS[kind].parse(value);
    if (value.outputSchema) new AjvJsonSchemaValidator().getValidator(value.outputSchema);
    return true;
  } catch {
    return false;
  }
}

function pathsIn(value: unknown): string[][] {
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([key, inner]) => [[key], ...pathsIn(inner).map((path) => [key, ...path])]);
}

function changed(value, [key, ...rest]: string[], to: unknown) {
  if (typeof value !== "object" || value === null) return value;
  const inner = rest.length === 0 ? to : changed(value[key], rest, to);
  return Array.isArray(value) ? Object.assign([...value], { [key]: inner }) : { ...value, [key]: inner };
}

test.each(KINDS)("whatever is done to a %s, both SDKs take what is left of it", async (kind) => {
  vi.spyOn(console, "warn").mockImplementation(() => {});
  const paths = pathsIn(SOUND[kind]);
  const inSchema =
    kind === "tool"
      ? KEYWORDS.flatMap((key) => [
          ["outputSchema", key],
          ["outputSchema", "properties", "a", key],
        ])
      : [];
  const change = fc.tuple(fc.constantFrom(...paths, ...inSchema), fc.constantFrom(...ODD_VALUES));
  const property = fc.asyncProperty(fc.array(change, { minLength: 1, maxLength: 3 }), async (changes) => {
    const given = JSON.stringify(changes.reduce((value, [path, to]) => changed(value, path, to), SOUND[kind]));
    const { text, notes } = await vet(kind, given);
    expect(notes.length === 0).toBe(text === given);
    if (text !== undefined) expect(sdksAccept(kind, text)).toBe(true);
    // The modern era's own schema is stricter about `$schema` than those that the SDKs export.
    if (text !== given && !notes.join().includes("$schema")) expect(sdksAccept(kind, given)).toBe(false);
  });
  await fc.assert(property, { seed: 17, numRuns: 400 });
});

test.each([
  [{ description: null }, { inputSchema: OBJECT }],
  [{ inputSchema: undefined }, { inputSchema: OBJECT }],
  [{ inputSchema: { properties: [], required: null } }, { inputSchema: OBJECT }],
  [{ inputSchema: { type: ["object", "null"], required: "a" } }, { inputSchema: { ...OBJECT, required: ["a"] } }],
  [
    { inputSchema: { ...OBJECT, properties: { any: true, none: false } } },
    { inputSchema: { ...OBJECT, properties: { any: {}, none: { not: {} } } } },
  ],
  [{ outputSchema: { ...OBJECT, properties: { a: { $ref: "#/$defs/Gone" } } } }, { inputSchema: OBJECT }],
  [{ annotations: { readOnlyHint: "true", title: "T" } }, { inputSchema: OBJECT, annotations: { title: "T" } }],
  [{ inputSchema: { type: "string" } }, undefined],
  [{ inputSchema: { ...OBJECT, properties: { a: "string" } } }, undefined],
])("a tool with %j becomes %j", async (fault, repaired) => {
  const { text } = await vet("tool", JSON.stringify({ name: "n", inputSchema: OBJECT, ...fault }));
  expect(text && JSON.parse(text)).toEqual(repaired && { name: "n", ...repaired });
});

test("a repair changes nothing else, and says what it did", async () => {
  const rest = '"inputSchema": { "type": "object", "maximum": 9007199254740993, "x": 1.10 }';
  expect(await vet("tool", `{"name":"n","description":null,${rest}}`)).toEqual({
    text: `{"name":"n",${rest}}`,
    notes: ["description is null, so it is left out"],
  });
});
