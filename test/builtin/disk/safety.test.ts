import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { holdDirectory } from "../../../src/platform/held-directory.js";
import { PathPolicy } from "../../../src/policy/paths.js";
import { withFile } from "../../../src/builtin/disk/open.js";
import { replaceFile } from "../../../src/builtin/disk/write.js";
import { fileTools } from "../../support/file-tools.js";
import { lacks } from "../../support/needs.js";

const CALLS = [
  ["read_file", { path: "d/f" }],
  ["read_hex", { path: "d/f" }],
  ["get_file_info", { path: "d/f" }],
  ["list_directory", { path: "d" }],
  ["search_files", { path: "d", query: "e" }],
  ["write_file", { path: "d/f", content: "inside", createBackup: true }],
  ["write_file", { path: "d/f", content: "e", mode: "append" }],
  ["write_file", { path: "d/new/f", content: "inside" }],
  ["replace_in_file", { path: "d/f", search: "e", replace: "ee", replaceAll: true }],
  ["create_directory", { path: "d/made" }],
  ["move", { sourcePath: "d/f", destinationPath: "taken" }],
  ["delete", { path: "d/f" }],
];

function swappable() {
  const tools = fileTools();
  tools.put("d/f", "inside");
  for (const name of ["f", "s3cret-name"]) tools.write(`outside/${name}`, "s3cret");
  const swap = () => {
    fs.renameSync(tools.at("root/d"), tools.at("root/was"));
    tools.link("root/d", tools.at("outside"));
  };
  const expectUntouched = () => {
    expect([fs.readdirSync(tools.at("outside")).sort(), tools.read("outside/f")]).toEqual([
      ["f", "s3cret-name"],
      "s3cret",
    ]);
  };
  return { ...tools, swap, expectUntouched };
}

describe.each(["as here", "without /proc"])("a directory that is swapped for a link, %s,", (where) => {
  const arrange = async () => {
    await import("@vscode/ripgrep");
    if (where !== "as here") vi.spyOn(process, "platform", "get").mockReturnValue("darwin");
    onTestFinished(() => void vi.restoreAllMocks());
    return swappable();
  };

  it.each(CALLS)("just after the policy's check does not get %s %j out", async (tool, input) => {
    const { call, swap, expectUntouched } = await arrange();
    const checkRoute = Reflect.get(PathPolicy.prototype, "checkRoute");
    vi.spyOn(PathPolicy.prototype, "checkRoute").mockImplementationOnce(function (...args) {
      const real = checkRoute.apply(this, args);
      swap();
      return real;
    });
    const result = await call(tool, input);
    expect(result.success).toBe(false);
    expect(JSON.stringify(result)).not.toContain("s3cret");
    expectUntouched();
  });

  it("while it is held never leads outside", async () => {
    const { at, swap } = await arrange();
    const held = holdDirectory(at("root/d"));
    onTestFinished(() => held.close());
    swap();
    const read = () => fs.readFileSync(held.at("f"), "utf8");
    if (process.platform === "linux") expect(read()).toBe("inside");
    else expect(read).toThrow("was moved or replaced");
  });
});

it.runIf(process.platform === "linux")(
  "stays in the root while another process swaps a directory to and fro",
  async () => {
    const { call, root, link, at, expectUntouched } = swappable();
    link("root/link", at("outside"));
    const script = `const fs = require("fs"); console.log("ready");
    const move = (from, to) => { try { fs.renameSync(from, to); } catch { fs.rmSync(to, { recursive: true, force: true }); move(from, to); } };
    for (;;) try { for (const [a, b] of [["d", "was"], ["link", "d"], ["d", "link"], ["was", "d"]]) if (fs.existsSync(a)) move(a, b); } catch {}`;
    const swapper = spawn(process.execPath, ["-e", script], { cwd: root, stdio: ["ignore", "pipe", "ignore"] });
    try {
      await once(swapper.stdout, "data");
      for (let round = 0; round < 40; round++) {
        for (const [tool, input] of CALLS) expect(JSON.stringify(await call(tool, input))).not.toContain("s3cret");
      }
    } finally {
      swapper.kill();
      await once(swapper, "exit");
    }
    expectUntouched();
  },
);

it("does not replace a file that another program changed meanwhile", async () => {
  const { put, text, names } = fileTools();
  const file = put("f", "one");
  const stats = await withFile(file, async (opened) => opened.stats);
  put("f", "theirs");
  await expect(replaceFile(file, Buffer.from("ours"), stats)).rejects.toMatchObject({ code: "version_mismatch" });
  expect([names(), text("f")]).toEqual([["f"], "theirs"]);
});

/** Runs `body` in a process of its own, under `wrapper`, with `call` for the file tools. Gives what it returns. */
function apart({ root, confinement }, wrapper: string[], body: string) {
  const script = `import fs from "node:fs";
    import { createToolset } from ${JSON.stringify(new URL("../../../dist/builtin/developer/files/index.js", import.meta.url))};
    const context = { context: ${JSON.stringify(confinement)}, signal: new AbortController().signal,
      pageLimit: { bytes: Infinity, lines: Infinity } };
    const call = (name, input) => createToolset({}).tools.find((tool) => tool.name === name).call(input, context);
    console.log(JSON.stringify(await (async () => { ${body} })()));`;
  const [command, ...args] = [...wrapper, process.execPath, "--input-type=module", "-e", script];
  const { stdout, stderr } = spawnSync(command, args, { cwd: root, encoding: "utf8" });
  expect(stderr).toBe("");
  return JSON.parse(stdout);
}

// Root may open anything, unless its capabilities are taken away.
const isRoot = process.getuid?.() === 0;
it.skipIf(isRoot && lacks("bubblewrap"))("respects a read-only file, and a folder that is closed", () => {
  const tools = fileTools();
  const { put, text, at } = tools;
  put("f", "kept", 0o444);
  put("d/closed/f", "kept");
  fs.chmodSync(at("root/d/closed"), 0);
  onTestFinished(() => fs.chmodSync(at("root/d/closed"), 0o700));
  const [written, deleted, listed, searched] = apart(
    tools,
    isRoot ? ["bwrap", "--dev-bind", "/", "/", "--cap-drop", "ALL"] : [],
    `return [await call("write_file", { path: "f", content: "" }), await call("delete", { path: "d", recursive: true }),
      await call("list_directory", { depth: 9 }), await call("search_files", { query: "kept" })];`,
  );
  expect([written.structuredContent.code, deleted.structuredContent.code]).toEqual(["io_error", "path_not_allowed"]);
  expect([listed.content[0].text, searched.content[0].text, text("f")]).toEqual([
    "d/\nd/closed/\nf",
    "f\n1:kept",
    "kept",
  ]);
});

it.skipIf(lacks("bubblewrap"))("leaves a file as it was on a full disk", () => {
  const tools = fileTools();
  const seen = apart(
    tools,
    ["bwrap", "--dev-bind", "/", "/", "--size", "65536", "--tmpfs", tools.root, "--chdir", tools.root],
    `const [before, content] = ["a\\n".repeat(20000), "x".repeat(100000)];
    fs.writeFileSync("f", before);
    const results = [];
    for (const [name, input] of [["write_file", { content }], ["write_file", { content, mode: "append" }], ["write_file", { content, path: "g" }],
      ["insert_lines", { content, afterLine: 0 }], ["delete", { createBackup: true }]]) results.push((await call(name, { path: "f", ...input })).structuredContent);
    return { results, names: fs.readdirSync("."), isUnchanged: fs.readFileSync("f", "utf8") === before };`,
  );
  const full = { code: "io_error", error: expect.stringContaining("the disk is full") };
  expect(seen).toMatchObject({
    results: Array.from({ length: 5 }, () => full),
    names: ["f"],
    isUnchanged: true,
  });
});
