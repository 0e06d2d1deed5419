import fs from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";

const filesIn = (folder: string) =>
  fs.readdirSync(folder, { recursive: true, encoding: "utf8" }).map((name) => path.join(folder, name));

const pages = [...fs.readdirSync("."), ...filesIn("docs")].filter((name) => name.endsWith(".md"));

const proseOf = (page: string) => fs.readFileSync(page, "utf8").replace(/^ *```[^]*?^ *```/gm, "");

/** The anchors that GitHub gives a page's headings. */
const anchorsOf = (page: string) =>
  [...proseOf(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

const links = pages.flatMap((page) =>
  [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(([, target, anchor]) => ({
    page,
    file: target ? path.join(path.dirname(page), target) : page,
    anchor,
  })),
);

test("every link in the manual leads to a file, and to a heading in it", () => {
  expect(links).not.toEqual([]);
  const dead = links.filter(
    ({ file, anchor }) => !fs.existsSync(file) || (anchor && !anchorsOf(file).includes(anchor)),
  );
  expect(dead).toEqual([]);
});

test("another page links to every page", () => {
  const linked = new Set(links.filter(({ page, file }) => page !== file).map(({ file }) => file));
  expect(pages.filter((page) => !linked.has(page))).toEqual(["README.md"]);
});

test("every page that the source names exists", () => {
  const sources = ["gateway.config.json", ...["src", "bench", "scripts", "examples"].flatMap(filesIn)];
  const named = sources
    .filter((name) => /\.(ts|m?js|json)$/.test(name))
    .flatMap((name) => fs.readFileSync(name, "utf8").match(/\bdocs\/[\w/-]+\.md/g) ?? []);
  expect(named.filter((page) => !fs.existsSync(page))).toEqual([]);
});
