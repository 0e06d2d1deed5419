// Holds the source to the table of folders in docs/architecture.md. The linter looks for circles.
import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";

const layout = /^## Layout$([^]*?)^## /m.exec(fs.readFileSync("docs/architecture.md", "utf8"))[1];
/** The folders of each row, from the top. */
const rows = [...layout.matchAll(/^\| (`[^|]+)\|/gm)].map(([, cell]) => cell.match(/[\w-]+(?=\/`)/g) ?? []);
const rowOf = (file: string) => rows.findIndex((folders) => folders.includes(file.split("/")[0]));

const imports = fs
  .readdirSync("src", { recursive: true, encoding: "utf8" })
  .filter((name) => name.endsWith(".ts"))
  .flatMap((name) => {
    const from = name.replaceAll(path.sep, "/");
    const specifiers = fs.readFileSync(`src/${from}`, "utf8").matchAll(/\b(?:from |import ?\(?)"(\.[^"]+)\.js"/g);
    return [...specifiers].map(([, specifier]) => ({ from, to: path.posix.join(from, "..", `${specifier}.ts`) }));
  });

const isLoose = (file: string) => !file.includes("/");

/** The files in folders that a file imports, going through any files that lie directly in src/. */
function reachedBy(file: string, via: string[] = []): { to: string; via: string[] }[] {
  return imports
    .filter(({ from, to }) => from === file && !via.includes(to))
    .flatMap(({ to }) => (isLoose(to) ? reachedBy(to, [...via, to]) : [{ to, via }]));
}

test("the table names each folder of the source once", () => {
  const folders = fs.readdirSync("src", { withFileTypes: true }).filter((entry) => entry.isDirectory());
  expect(rows.flat().sort()).toEqual(folders.map(({ name }) => name).sort());
});

test("no import runs up the table", () => {
  expect(imports.length).toBeGreaterThan(1000);
  const upwards = [...new Set(imports.map(({ from }) => from))]
    .filter((from) => !isLoose(from))
    .flatMap((from) =>
      reachedBy(from)
        .filter(({ to }) => rowOf(to) < rowOf(from))
        .map(({ to, via }) => [from, ...via, to].join(" -> ")),
    );
  expect(upwards).toEqual([]);
});

test("only platform/ asks which operating system it is", () => {
  const asking = fs
    .readdirSync("src", { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".ts") && fs.readFileSync(`src/${name}`, "utf8").includes("process.platform"));
  expect([...new Set(asking.map((name) => path.dirname(name)))]).toEqual(["platform"]);
});

test("what a running gateway loads late goes through loadModule, so that a shortage of descriptors breaks nothing for good", () => {
  const atStart = /^(cli\/|daemon\/client|open-gateway|telemetry\/tracing)/;
  const bare = [...new Set(imports.map(({ from }) => from))].filter(
    (file) =>
      !atStart.test(file) && /(?<!\(\) =>|typeof|`await)\simport\(/.test(fs.readFileSync(`src/${file}`, "utf8")),
  );
  expect(bare).toEqual([]);
});
