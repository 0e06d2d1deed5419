// Joins the command's modules into a few files. Node takes longer to find and link hundreds of small modules than to run
// them, and some agents give a server only a second to start. The library and worker threads use the plain modules.
import fs from "node:fs";
import path from "node:path";
import { build } from "rolldown";
import { precompile } from "./precompile.mjs";

/** What every start needs. Other packages are loaded from node_modules, when they are needed. */
const INLINED = /^(zod|jsonc-parser|ignore|pino|toad-cache|p-queue|@exodus\/bytes\/encoding-lite\.js)(\/|$)/;
const dist = fs.realpathSync("dist");
const isOurs = (id) => id.startsWith(dist + path.sep);

const asIfUnbundled = {
  name: "as-if-unbundled",
  transform(code, id) {
    if (!isOurs(id)) return null;
    // Every chunk lies one folder deep, and a module must still find the files that lay beside it.
    const home = JSON.stringify(`../${path.relative(dist, id).replaceAll(path.sep, "/")}`);
    return code
      .replace(/createRequire\(import\.meta\.url\)\("([^"]+)"\)/g, (call, name) =>
        INLINED.test(name) ? `require("${name}")` : call,
      )
      .replaceAll("import.meta.url", `new URL(${home}, import.meta.url).href`);
  },
};

/** Importing one of Node's own modules runs every lazy getter that it has, which loads much that is never used. */
const requireBuiltins = {
  name: "require-builtins",
  renderChunk: (code) =>
    code
      .replace(
        /^import (?:([\w$]+)(?:, )?)?(\{[^}]*\})? from "(node:(?!module)[\w/]+)";$/gm,
        (_line, whole, named, name) =>
          [whole, named?.replaceAll(" as ", ": ")]
            .map((target) => (target ? `var ${target} = requireBuiltin("${name}");` : ""))
            .join(""),
      )
      .replace(
        /^(#!.*\n)?/,
        '$&import { createRequire as makeRequire } from "node:module";\nconst requireBuiltin = makeRequire(import.meta.url);\n',
      ),
};

const startingAt = (name, priority, ...roots) => ({
  name,
  priority,
  test: (id) => roots.some((root) => id === path.join(dist, root)),
});

const { output } = await build({
  input: path.join(dist, "cli/main.js"),
  platform: "node",
  external: (name, importer) =>
    !/^[./]|^[a-z]:[\\/]/i.test(name) && (name.startsWith("node:") || (isOurs(importer) && !INLINED.test(name))),
  resolve: { mainFields: ["module", "main"] },
  plugins: [asIfUnbundled, requireBuiltins],
  preserveEntrySignatures: false,
  output: {
    dir: dist,
    entryFileNames: "cli/main.js",
    chunkFileNames: "bundle/[name].js",
    comments: false,
    codeSplitting: {
      groups: [startingAt("client", 2, "cli/program.js"), startingAt("gateway", 1, "cli/stdio.js")],
    },
  },
});
for (const name of ["client", "gateway"]) precompile(path.join(dist, `bundle/${name}.js`));

const packages = new Set(
  output.flatMap(({ moduleIds = [] }) =>
    moduleIds.flatMap((id) => /^.*node_modules[\\/](@[^\\/]+[\\/])?[^\\/]+/.exec(id)?.[0] ?? []),
  ),
);
const notices = [...packages]
  .sort((a, b) => a.localeCompare(b))
  .map((folder) => {
    const { name, version, license } = JSON.parse(fs.readFileSync(path.join(folder, "package.json"), "utf8"));
    const file = fs.readdirSync(folder).find((each) => /^licen[cs]e/i.test(each));
    return `${name} ${version}\n\n${file ? fs.readFileSync(path.join(folder, file), "utf8") : license}`;
  });
fs.writeFileSync(path.join(dist, "bundle/LICENSES.txt"), notices.join(`\n${"-".repeat(80)}\n\n`));
