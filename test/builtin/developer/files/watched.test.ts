import fs from "node:fs";
import { describe, expect, it } from "vitest";
import { createToolset } from "../../../../src/builtin/developer/files/index.js";
import { caller, toolsetOptions } from "../../../support/bundled.js";
import { shellSession } from "../../../support/commands.js";

function session() {
  const shell = shellSession({ sandbox: "off" });
  const edit = caller(createToolset(toolsetOptions), shell.confinement);
  return { ...shell, edit, inodeOf: (name: string) => fs.statSync(`${shell.root}/${name}`).ino };
}

const patch = (...lines: string[]) => ({ patch: ["*** Update File: a.js", ...lines].join("\n") });

describe.runIf(process.platform === "linux")("while a command runs", () => {
  it("node --watch sees every edit", async () => {
    const { run, call, edit, write, root } = session();
    write("root/a.js", 'console.log("one");\n');
    await run(`'${process.execPath}' --watch a.js`, { terminalId: "t", until: "Completed" });
    for (const [tool, input, printed] of [
      ["replace_in_file", { path: "a.js", search: "one", replace: "two" }, "two"],
      ["apply_patch", patch('-console.log("two");', '+console.log("three");'), "three"],
      ["write_file", { path: "a.js", content: "console.log(4 * 11)" }, "44"],
      ["replace_in_file", { path: "a.js", search: "4", replace: "5" }, "55"],
    ] as const) {
      await edit(tool, input);
      expect(await call("read_output", { id: "t", until: `${printed}\nCompleted` })).toMatchObject({ found: true });
    }
    expect(fs.readdirSync(root)).toEqual(["a.js"]);
  });

  it("no edit reaches a hard link or a running script, and a failed patch leaves nothing", async () => {
    const { run, edit, write, read, root, inodeOf } = session();
    for (const name of ["a.js", "a.sh"]) write(`root/${name}`, "old\n");
    fs.linkSync(write("store/b.js", "old\n"), `${root}/b.js`);
    await run("sleep 300 >/dev/null 2>&1 &");
    const [script, module] = [fs.openSync(`${root}/a.sh`, "r"), inodeOf("a.js")];
    expect((await edit("apply_patch", patch("-old", "+new", "*** Add File: a.sh/below", "+x"))).isError).toBe(true);
    expect([read("root/a.js"), fs.readdirSync(root).sort()]).toEqual(["old\n", ["a.js", "a.sh", "b.js"]]);
    for (const path of ["a.js", "a.sh", "b.js"]) await edit("write_file", { path, content: "n" });
    expect(["root/a.js", "root/a.sh", "root/b.js", "store/b.js"].map(read)).toEqual(["n", "n", "n", "old\n"]);
    expect([fs.readFileSync(script, "utf8"), inodeOf("a.js")]).toEqual(["old\n", module]);
    fs.closeSync(script);
  });
});
