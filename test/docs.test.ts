import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { expect, test, vi } from "vitest";
import { parseConfig } from "../src/config/load.js";
import { scratchHome } from "./support/home.js";

// A ```jsonc block is a workgate configuration. Agents' own files are in ```json blocks.
const examples = fs
  .readdirSync(".")
  .concat(fs.readdirSync("docs", { recursive: true, encoding: "utf8" }).map((name) => `docs/${name}`))
  .filter((name) => name.endsWith(".md"))
  .flatMap((name) => {
    const page = fs.readFileSync(name, "utf8");
    return [...page.matchAll(/^ *```jsonc\r?\n([^]*?)^ *```/gm)].map(({ 1: text, index }) => ({
      place: `${name}:${page.slice(0, index).split("\n").length}`,
      text,
    }));
  });

test("the docs have configurations", () => expect(examples).not.toEqual([]));

test.each(examples)("the configuration at $place loads", ({ text }) => {
  const { at } = scratchHome();
  for (const [, name] of text.matchAll(/\$\{(?:env:)?([A-Z_]+)\}/g)) {
    const url = name.includes("REDIS") ? "redis://127.0.0.1" : "http://127.0.0.1";
    vi.stubEnv(name, name.endsWith("URL") ? url : (process.env[name] ?? "value"));
  }
  const { warnings, servers } = parseConfig(text, at("gateway.config.json"));
  expect([...warnings, ...servers.flatMap(({ unavailable }) => unavailable ?? [])]).toEqual([]);
});

test("the generated files are up to date", () => {
  const { status, stderr } = spawnSync(process.execPath, ["scripts/generate.mjs", "--check"], { encoding: "utf8" });
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
});
