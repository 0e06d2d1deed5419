export const NOTICE = "<!-- Written by `npm run generate`. Change the source, not this file. -->";

export const code = (text) => `\`${text}\``;

/** Keeps text such as `<name>` and `a*b*` from being read as markup, outside its code spans. */
export function prose(text = "") {
  return text.replace(/`[^`]*`|[<*]/g, (found) => (found.length > 1 ? found : `\\${found}`)).replaceAll("\n", " ");
}

export function table(headings, rows) {
  const line = (cells) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return [line(headings), `|${"---|".repeat(headings.length)}`, ...rows.map(line)].join("\n");
}

export function page(title, blocks) {
  return `${[`# ${title}`, NOTICE, ...blocks].join("\n\n")}\n`;
}

/** A JSON Schema's type in a few words. */
export function typeOf(schema) {
  if (schema.enum) return schema.enum.map(code).join(", ");
  if (schema.const !== undefined) return code(schema.const);
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" or ");
  if (schema.type === "array") return `list of ${typeOf(schema.items)}`;
  if (schema.type === "object" && schema.additionalProperties) return `map of ${typeOf(schema.additionalProperties)}`;
  return [schema.type ?? "any"].flat().join(" or ");
}

/** Each key below a schema, with nested ones as `outer.inner` and those of a list's items as `outer[].inner`. */
export function keysOf(schema, prefix = "") {
  if (schema.items) return keysOf(schema.items, prefix.replace(/\.$/, "[]."));
  if (schema.anyOf) return schema.anyOf.flatMap((option) => keysOf(option, prefix));
  return Object.entries(schema.properties ?? {}).flatMap(([name, member]) => [
    { name: prefix + name, schema: member, isRequired: schema.required?.includes(name) ?? false },
    ...keysOf(member, `${prefix}${name}.`),
  ]);
}

export function defaultOf({ schema, isRequired }) {
  if (isRequired) return "required";
  return schema.default === undefined ? "" : code(JSON.stringify(schema.default));
}
