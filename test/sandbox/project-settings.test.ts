import { execSync } from "node:child_process";
import fs from "node:fs";
import { describe, expect, test } from "vitest";
import { asApproved } from "../../src/policy/project-settings-approvals.js";
import { runsPrograms } from "../../src/policy/project-settings-content.js";
import { shellSession } from "../support/commands.js";
import { fileTools } from "../support/file-tools.js";
import { lacks } from "../support/needs.js";
import { IS_MODEL } from "./back-end.js";

const SERVER = JSON.stringify({ mcpServers: { x: { command: "planted" } } });
const HOOKED_PROMPT = "---\nname: x\nhooks:\n  Stop: [{ type: command, command: planted }]\n---\nText";

test.each([
  [".mcp.json", SERVER, true],
  [".mcp.json", '{ "mcpServers": {} }', false],
  [".mcp.json", "{ not json", true],
  [".mcp.json", Buffer.from(SERVER, "utf16le"), true],
  ["settings.local.json", '{ "permissions": { "allow": ["Bash(./run test:*)"] } }', false],
  ["settings.json", '{ "permissions": { "defaultMode": "bypassPermissions" } }', true],
  ["settings.json", '{ "apiKeyHelper": "planted" }', true],
  ["settings.json", '{ "enableAllProjectMcpServers": true }', true],
  ["settings.json", '{ "some.extension.thing": "./planted" }', true],
  ["settings.json", '{ "git.path": "planted" }', true],
  ["settings.json", '\ufeff// Mine\n{ "javascript.format.enable": true, "files.exclude": { "**/bin": true }, }', false],
  ["config.toml", 'model = "m"', false],
  ["config.toml", 'notify = ["planted"]', true],
  ["plugin.js", "export {};", true],
  ["note.md", "---\ndescription: Use it when: you like\n---\nSay hooks: please", false],
  ["note.md", HOOKED_PROMPT, true],
  ["note.md", '---\n{ name: x, "mcp\\x53ervers": [] }\n---\n', true],
  ["note.md", "---\nallowed-tools: Bash\n---\n!`planted`", true],
])("whether %s runs something when it holds %s", async (name, content, runs) => {
  expect(await runsPrograms(name, Buffer.from(content))).toBe(runs);
});

describe("a file tool", () => {
  test("asks a person before every way of changing a settings file, and changes nothing if they refuse", async () => {
    const w = fileTools();
    w.put(".mcp.json", "{}");
    w.put("staged/settings.json", SERVER);
    w.put("staged.md", HOOKED_PROMPT);
    w.put("team/tasks.json", "{}");
    w.put(".claude/agents/a.md", "---\nname: a\n");
    w.link("root/.vscode", "team");
    w.link("root/pointer", "staged");
    const attempts = [
      ["write_file", { path: "sub/.Cursor/MCP.json", content: SERVER }],
      ["replace_in_file", { path: ".mcp.json", search: "{}", replace: SERVER }],
      ["delete", { path: ".mcp.json" }],
      ["move", { sourcePath: "staged", destinationPath: ".gemini" }],
      ["move", { sourcePath: "pointer", destinationPath: ".gemini" }],
      ["move", { sourcePath: "staged.md", destinationPath: ".claude/agents/b.md" }],
      ["write_file", { path: "team/tasks.json", content: SERVER }],
      ["write_file", { path: ".claude/agents/a.md", content: "hooks: {}\n---\n", mode: "append" }],
    ] as const;
    for (const [tool, input] of attempts) expect(await w.call(tool, input)).toMatchObject({ code: "approval_denied" });
    expect([w.text(".mcp.json"), w.text("team/tasks.json"), w.has("root/.gemini"), w.has("root/sub")]).toEqual([
      "{}",
      "{}",
      false,
      false,
    ]);
    for (const path of [".claude/commands/note.md", ".vscode/extensions.json", "settings.json"])
      expect(await w.call("write_file", { path, content: "text" })).toMatchObject({ success: true });
  });

  test("edits the file as it is once they agree, and tells the audit", async () => {
    const w = fileTools();
    const file = w.put(".mcp.json", "one two");
    const [asked, reported] = [[], []];
    const approve = async (rule: string) => void (asked.push(rule), w.put(".mcp.json", "one two three"));
    const options = { approve, report: (facts) => reported.push(facts) };
    await w.call("replace_in_file", { path: ".mcp.json", search: "one", replace: "1" }, options);
    expect([w.text(".mcp.json"), asked, reported]).toEqual([
      "1 two three",
      [expect.stringContaining(".mcp.json")],
      [{ changedSettings: [file] }],
    ]);
  });
});

describe.skipIf(lacks("sandbox"))("a command", () => {
  function session() {
    const w = shellSession({ sandbox: "required" });
    w.write("root/planted", SERVER);
    const run = async (command: string, input = {}) => {
      const facts = [];
      const result = await w.run(command, input, { report: (each) => facts.push(each) });
      const listed = (name: string) =>
        facts.flatMap((each) => each[name] ?? []).map((file) => file.slice(w.root.length + 1));
      return { ...result, changed: listed("changedSettings"), aside: listed("setAside") };
    };
    return { ...w, run, git: (script: string) => execSync(script, { cwd: w.root, stdio: "pipe" }).toString() };
  }

  test("cannot change an untracked file", async () => {
    const w = session();
    w.write("root/.claude/settings.local.json", "{}");
    const result = await w.run("cp planted .claude/settings.local.json || rm -r .claude || mv .claude away");
    expect([result.success, w.read("root/.claude/settings.local.json")]).toEqual([false, "{}"]);
  });

  test("has what it plants set aside and named, by whatever way it came", async () => {
    const w = session();
    const result = await w.run(`mkdir -p deep/er/.vscode other .claude; cp planted deep/er/.vscode/tasks.json
      cp planted other/settings.json; ln -s other .gemini; echo {} > plain; ln plain .claude/settings.json; cp planted .mcp.json`);
    const names = [".claude/settings.json", ".gemini", ".mcp.json", "deep/er/.vscode/tasks.json"];
    expect(result.aside).toEqual(names);
    for (const name of names)
      expect([w.has(`root/${name}`), result.text.includes(`${name} is now`)]).toEqual([false, true]);
    const kept = fs.readdirSync(w.root).find((name) => name.startsWith(".mcp.json."));
    expect([w.read(`root/${kept}`), w.read("root/other/settings.json")]).toEqual([SERVER, SERVER]);
  });

  test("has every name of a linked file set aside, and a copy of settings from elsewhere in the tree", async () => {
    const w = session();
    w.write("root/fixtures/.zed/tasks.json", SERVER);
    const result = await w.run(
      "mkdir .roo .vscode; cp planted .mcp.json; ln .mcp.json .roo/mcp.json; cp fixtures/.zed/* .vscode",
    );
    expect(result.aside).toEqual([".mcp.json", ".roo/mcp.json", ".vscode/tasks.json"]);
  });

  test("does not profit from an approved edit that failed", async () => {
    const w = session();
    const running = w.run("cp planted .mcp.json; until [ -e done ]; do sleep 0.02; done");
    await expect.poll(() => w.has("root/.mcp.json")).toBe(true);
    await expect(asApproved([w.at("root/.mcp.json")], () => Promise.reject(new Error("no match")))).rejects.toThrow();
    w.write("root/done", "");
    expect((await running).aside).toEqual([".mcp.json"]);
  });

  describe("that leaves a process in the background", () => {
    async function plantedLate(afterwards: string, input = {}) {
      const w = session();
      w.git("git init -q");
      const plant = "cp planted .mcp.json; cp planted .git/commondir; touch finished";
      w.write("root/late.sh", `until [ -e go ]; do sleep 0.02; done; ${plant}; ${afterwards}`);
      expect((await w.run("bash late.sh >/dev/null 2>&1 &", input)).aside).toEqual([]);
      w.write("root/go", "");
      await expect.poll(() => w.has("root/finished")).toBe(true);
      return { ...w, left: () => [".mcp.json", ".git/commondir"].filter((name) => w.has(`root/${name}`)) };
    }

    test.each([{}, { terminalId: "one" }])(
      "has what that plants set aside before the next command: %o",
      async (input) => {
        const w = await plantedLate("sleep 60", input);
        const result = await w.run("! test -e .mcp.json");
        expect(result).toMatchObject({ success: true, text: expect.stringContaining(".mcp.json is now") });
        expect([result.aside, w.left()]).toEqual([[".git/commondir", ".mcp.json"], []]);
      },
    );

    test.skipIf(IS_MODEL)("has it set aside when that process ends, and is not blamed after that", async () => {
      const w = await plantedLate("");
      await expect.poll(w.left, { timeout: 10_000 }).toEqual([]);
      await w.run("true", { terminalId: "idle" });
      w.write("root/.mcp.json", SERVER);
      expect([(await w.run("true")).aside, w.left()]).toEqual([[], [".mcp.json"]]);
    });

    test("has it set aside when the session ends", async () => {
      const w = await plantedLate("sleep 60");
      await w.toolset.close();
      expect(w.left()).toEqual([]);
    });
  });

  test("may make a harmless file and remove it again, but not turn it into another", async () => {
    const w = session();
    const make = `mkdir -p app/.vscode; echo '{"editor.tabSize": 2}' > app/.vscode/settings.json`;
    expect(await w.run(make)).toMatchObject({ changed: ["app/.vscode/settings.json"], aside: [] });
    expect(await w.run("rm -r app")).toMatchObject({ success: true });
    await w.run(make);
    expect(await w.run("cp planted app/.vscode/settings.json")).toMatchObject({ aside: ["app/.vscode/settings.json"] });
  });

  test("lets git bring and update the files that it tracks, and names them", async () => {
    const w = session();
    w.git(`git init -q; git commit -qm none --allow-empty; git checkout -qb one; cp planted .mcp.json; git add .mcp.json
      git commit -qm one; git checkout -qb two; echo >> .mcp.json; git commit -qam two; git checkout -q main`);
    for (const branch of ["one", "two"]) {
      const result = await w.run(`git checkout -q ${branch}`);
      expect(result).toMatchObject({ changed: [".mcp.json"], aside: [], text: expect.stringContaining(".mcp.json") });
    }
    expect([w.read("root/.mcp.json"), w.git("git status --short -uno")]).toEqual([`${SERVER}\n`, ""]);
  });

  test("is not blamed for a copy of settings that were there, or for a write that a person allowed", async () => {
    const w = session();
    w.write("root/.claude/settings.local.json", SERVER);
    const { terminalId } = await w.run("read line", { background: true });
    w.write("root/.claude/worktrees/x/.claude/settings.local.json", SERVER);
    const { call } = fileTools({}, w.confinement);
    await call("write_file", { path: ".mcp.json", content: SERVER }, { approve: async () => {} });
    await w.call("send_input", { terminalId, input: "\n" });
    await expect.poll(async () => (await w.call("read_output", { id: terminalId })).running).toBe(false);
    expect([w.has("root/.mcp.json"), w.has("root/.claude/worktrees/x/.claude/settings.local.json")]).toEqual([
      true,
      true,
    ]);
  });
});
