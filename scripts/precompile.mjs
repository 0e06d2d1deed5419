// Compiles a chunk of the bundle ahead of time, which takes over a quarter off the command's start. Node 20 keeps compiled code
// only for scripts, so the chunk's body becomes a function in a script, and the chunk itself a module that calls it.
import fs from "node:fs";
import path from "node:path";
import v8 from "node:v8";
import { Script } from "node:vm";
import { parseAst } from "rolldown/parseAst";

/** Compiled code suits one build of Node. Any other finds no file, and compiles the script as usual. */
const cacheFileOf = (file) => `${file}.${process.version}-${process.platform}-${process.arch}.cache`;

/** This runs in the bundle, not here. */
function loadScript(require, name) {
  const { existsSync, readFileSync } = require("node:fs");
  const file = require.resolve(name);
  const cachedData = existsSync(cacheFileOf(file)) ? readFileSync(cacheFileOf(file)) : undefined;
  const { Script } = require("node:vm");
  return new Script(readFileSync(file, "utf8"), { filename: file, cachedData }).runInThisContext();
}

function* nodesOf(node) {
  if (node.type) yield node;
  for (const child of Object.values(node)) if (typeof child === "object" && child) yield* nodesOf(child);
}

/** What a script has in place of a module's own syntax, as `[start, end, text]`. */
function replacementOf({ type, start, end, meta }) {
  if (type === "ImportDeclaration" || type === "ExportNamedDeclaration") return [[start, end, ""]];
  if (type === "ImportExpression") return [[start, start + "import".length, "importModule"]];
  return type === "MetaProperty" && meta.name === "import" ? [[start, end, "importMeta"]] : [];
}

export function precompile(chunkFile) {
  const code = fs.readFileSync(chunkFile, "utf8");
  const program = parseAst(code);
  const statements = (type) => program.body.filter((node) => node.type === type);
  const imports = statements("ImportDeclaration");
  const given = imports.flatMap(({ specifiers }) => specifiers.map(({ local }) => local.name)).join(", ");
  const exported = statements("ExportNamedDeclaration").flatMap(({ specifiers }) => specifiers);

  // Exports are copied once the chunk has run, so other chunks would not see one change.
  const variables = statements("VariableDeclaration").filter(({ kind }) => kind === "let");
  const changing = new Set(variables.flatMap(({ declarations }) => declarations.map(({ id }) => id.name)));
  for (const { local } of exported)
    if (changing.has(local.name)) throw new Error(`${chunkFile} exports ${local.name}, which can change.`);

  const replacements = [...nodesOf(program)].flatMap(replacementOf).sort(([one], [other]) => other - one);
  const body = replacements.reduce((text, [start, end, put]) => text.slice(0, start) + put + text.slice(end), code);
  const results = exported.map(({ local }) => local.name).join(", ");
  const script = `(function (importMeta, importModule, ${given}) { "use strict";\n${body}\nreturn [${results}];\n})`;
  const scriptFile = chunkFile.replace(/\.js$/, ".script.js");
  const scriptName = path.basename(scriptFile);
  fs.writeFileSync(scriptFile, script);

  // Otherwise a function would be compiled only when it is first called.
  v8.setFlagsFromString("--no-lazy");
  const compiled = new Script(script, { filename: `workgate/dist/bundle/${scriptName}` });
  v8.setFlagsFromString("--lazy");
  fs.writeFileSync(cacheFileOf(scriptFile), compiled.createCachedData());

  const lines = [
    ...imports.map(({ start, end }) => code.slice(start, end)),
    'import { createRequire as requireFrom } from "node:module";',
    `const cacheFileOf = ${cacheFileOf.toString()};`,
    loadScript.toString(),
    `const runScript = loadScript(requireFrom(import.meta.url), "./${scriptName}");`,
    `const [${results}] = runScript(import.meta, (name) => import(name), ${given});`,
    `export { ${exported.map(({ start, end }) => code.slice(start, end)).join(", ")} };`,
  ];
  fs.writeFileSync(chunkFile, `${lines.join("\n")}\n`);
}
