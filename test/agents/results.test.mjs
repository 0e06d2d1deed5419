// What the model is sent. These tests fail when a new version of an agent shows less than src/protocol/agent-habits.ts says.
import { expect, test } from "vitest";
import { AGENTS } from "./support/agents.mjs";
import { installed, NOTEBOOK, use } from "./support/setup.mjs";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const CUT_BY_AGENT = /truncated|omitted|persisted-output|Output too large|left out here/;
const range = (count, make) => Array.from({ length: count }, (_, index) => make(index + 1));
const WIDE = range(600, (number) => `row ${number} "quoted" ${(number % 2 ? "漢" : "x").repeat(70)}`);
const NARROW = range(5000, String);

/** Codex gives a model that it does not know less room, and has it call tools directly. */
const SETUPS = [...Object.keys(AGENTS).map((agent) => [agent, []]), ["codex", ["--model", "another"]]];

/** Follows a tool's own advice from page to page, and gives all that the model was sent. */
async function allPages(model, tool, input, key, advice) {
  let text = "";
  for (let next = {}; next; ) {
    const page = await use(model, tool, { ...input, ...next });
    expect(page).not.toMatch(CUT_BY_AGENT);
    text += `${page}\n`;
    const found = advice.exec(page);
    next = found && { [key]: Number(found[1]) };
  }
  return text;
}

test.each(SETUPS)("%s %j shows its model all of each result, as text", async (agent, args) => {
  const machine = await installed(agent);
  machine.write("src/repo/wide.txt", `${WIDE.join("\n")}\n`);
  machine.write("src/repo/narrow.txt", `${NARROW.join("\n")}\n`);
  machine.write("src/repo/dot.png", Buffer.from(PNG, "base64"));
  const numbered = (lines, mark) => lines.map((line, index) => `${index + 1}${mark}${line}`);

  const play = async (model) => {
    expect((await model.call("developer__read_file", { path: "dot.png" })).images).toEqual([PNG]);

    for (const [path, lines] of Object.entries({ "wide.txt": WIDE, "narrow.txt": NARROW })) {
      const read = await allPages(model, "read_file", { path, maxLines: 5000 }, "startLine", /use startLine (\d+)/);
      expect(read.match(/^\d+\t.*/gm)).toEqual(numbered(lines, "\t"));
    }
    const found = await allPages(model, "search_files", { query: "row" }, "offset", /use offset (\d+)/);
    expect(found.match(/^\d+:.*/gm)).toEqual(numbered(WIDE, ":"));

    const counted = await use(model, "execute_command", { command: "cat narrow.txt" });
    expect(counted).toContain("4999\n5000\n[Exit code 0.");
    expect(counted).not.toMatch(CUT_BY_AGENT);

    const failed = await use(model, "execute_command", { command: "cat wide.txt; exit 3" });
    expect(failed).toContain(`${WIDE.at(-1)}\n[Exit code 3.`);
    expect(failed).not.toMatch(CUT_BY_AGENT);
    const id = /read_output with id (\S+)/.exec(failed)[1];
    const output = await allPages(model, "read_output", { id }, "offset", /More follows at offset (\d+)/);
    expect(output.match(/^row .*/gm)).toEqual(WIDE);
  };
  await machine.run(agent, play, { args });
});

test("a page still fits when Codex's model prints the whole result as JSON", async () => {
  const machine = await installed("codex");
  machine.write("src/repo/code.js", range(500, (number) => `\t\tlog("${number}", "${"x".repeat(80)}");`).join("\n"));
  const script = 'text(await tools.mcp__workgate__developer__read_file({ path: "code.js" }))';
  const { text } = await machine.run("codex", (model) => model.call("exec", script));
  expect(text).toContain("More follows");
  expect(text).not.toMatch(CUT_BY_AGENT);
});

test("Claude Code gets another server's result as that server gave it", async () => {
  const machine = await installed("claude", { notebook: NOTEBOOK });
  const { text } = await machine.run("claude", (model) => model.call("write_note", { text: "four" }));
  expect(text).toBe('{"length":4}');
});

test("Claude Code, once installed, passes on more instructions than its usual 4,096 characters", async () => {
  const machine = await installed("claude");
  machine.write(".config/goose/memory/many.txt", range(500, (number) => `Memory number ${number}.\n\n`).join(""));
  const context = await machine.run("claude", (model) => model.context);
  expect(context).toMatch(/Memory number 500\.[^]*## developer[^]*never secrets\./);
});

test.each(Object.keys(AGENTS))("%s tells its model the user's global memories, unasked", async (agent) => {
  const machine = await installed(agent);
  machine.write(".config/goose/memory/style.txt", "# editing\nIndent with three spaces.\n\n");
  await machine.run(agent, async (model) => {
    if (agent === "codex") {
      // Its model sees one line about a server, until it looks up the server's tools.
      expect(model.context).toContain("mcp__workgate: The user has saved memories");
      await model.call("exec", 'text(ALL_TOOLS.find(({ name }) => name.includes("workgate")).description)');
    }
    expect(model.context).toMatch(/\[style #editing\]\s+Indent with three spaces\./);
  });
});
