// Writes the files that follow from the built code. With --check, it only fails if one of them is stale.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { configurationReference, jsonSchema } from "./generate/configuration.mjs";
import { toolReference } from "./generate/tools.mjs";

const { check } = parseArgs({ options: { check: { type: "boolean" } } }).values;
const files = {
  "gateway.schema.json": jsonSchema(),
  "docs/reference/configuration.md": configurationReference(),
  "docs/reference/tools.md": await toolReference(),
};

for (const [name, text] of Object.entries(files)) {
  const file = new URL(`../${name}`, import.meta.url);
  if (existsSync(file) && readFileSync(file, "utf8").replaceAll("\r\n", "\n") === text) continue;
  if (check) {
    console.error(`${name} is stale. Run \`npm run generate\`.`);
    process.exitCode = 1;
  } else {
    writeFileSync(file, text);
    console.log(`Wrote ${name}.`);
  }
}
