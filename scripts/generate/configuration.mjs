import { z } from "zod";
import { configSchema } from "../../dist/config/schema.js";
import { code, defaultOf, keysOf, page, prose, table, typeOf } from "./markdown.mjs";

const schema = z.toJSONSchema(configSchema, {
  io: "input",
  // The newest draft that every editor reads.
  target: "draft-7",
  override({ jsonSchema }) {
    if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
    if (jsonSchema.type === "object") delete jsonSchema.default;
  },
});

export function jsonSchema() {
  const forEditors = { title: "workgate configuration", allowComments: true, allowTrailingCommas: true };
  return `${JSON.stringify({ $schema: schema.$schema, ...forEditors, ...schema }, null, 2)}\n`;
}

export function configurationReference() {
  const keyTable = (keys) =>
    table(
      ["Key", "Type", "Default", "Meaning"],
      keys.map((key) => [code(key.name), typeOf(key.schema), defaultOf(key), prose(key.schema.description)]),
    );
  const sections = Object.entries(schema.properties).filter(([, { type }]) => type === "object");
  return page("Configuration reference", [
    "Every key of `gateway.config.json`. [The guide](../configuration.md) says where the file lives and how it is read.",
    keyTable(keysOf(schema).filter(({ name, schema: { type } }) => type !== "object" && !name.includes("."))),
    ...sections.flatMap(([name, section]) => [
      `## ${code(name)}`,
      prose(section.description),
      // A profile's keys are those of `policy`.
      ...(name === "profiles" ? [] : [keyTable(keysOf(section.additionalProperties || section))]),
    ]),
  ]);
}
