import { expect, test } from "vitest";
import { addGooseExtension, NOTEBOOK, newMachine, sign } from "./support/setup.mjs";

const OWN_SHELL = {
  claude: "Bash",
  codex: "exec_command",
  gemini: "run_shell_command",
  goose: "shell",
  opencode: "bash",
};

/** Codex's own models would get their tools inside a script, where the request does not list them. */
const argsFor = (agent) => (agent === "codex" ? ["--model", "another"] : []);

function addToJson(machine, file, more) {
  machine.write(file, { ...(machine.has(file) && JSON.parse(machine.read(file))), ...more });
}

const ADD_SERVER = {
  claude: (machine) => addToJson(machine, ".claude.json", { mcpServers: { notebook: NOTEBOOK } }),
  codex(machine) {
    const entry = `command = "${NOTEBOOK.command}"\nargs = ${JSON.stringify(NOTEBOOK.args)}\nrequired = true\n`;
    machine.write(".codex/config.toml", `${machine.read(".codex/config.toml")}\n[mcp_servers.notebook]\n${entry}`);
  },
  gemini: (machine) => addToJson(machine, ".gemini/settings.json", { mcpServers: { notebook: NOTEBOOK } }),
  goose: (machine) =>
    addGooseExtension(machine, "notebook", { type: "stdio", cmd: NOTEBOOK.command, args: NOTEBOOK.args }),
  opencode: (machine) =>
    addToJson(machine, ".config/opencode/opencode.json", {
      mcp: { notebook: { type: "local", command: [NOTEBOOK.command, ...NOTEBOOK.args] } },
    }),
};

test.each(Object.keys(OWN_SHELL))(
  "%s loses its shell to --exclusive, and uninstall gives back that and its server",
  async (agent) => {
    const machine = await newMachine();
    const run = (play) => machine.run(agent, play, { args: argsFor(agent) });
    const notebookTools = ({ tools }) => tools.filter((name) => name.endsWith("write_note"));
    ADD_SERVER[agent](machine);

    await machine.workgate("install", agent, "--exclusive");
    await run(async (model) => {
      expect(model.tools).not.toContain(OWN_SHELL[agent]);
      expect(notebookTools(model)).toHaveLength(1);
      expect((await model.call("notebook__grow")).text).toContain("Grown.");
      expect(await sign(model, "a")).toBe(machine.repo);
    });

    await machine.workgate("uninstall", agent);
    await run((model) => {
      expect(model.tools).toContain(OWN_SHELL[agent]);
      expect(notebookTools(model)).toHaveLength(1);
      expect(model.tools.filter((name) => name.endsWith("execute_command"))).toEqual([]);
    });
  },
);

test("Goose's model gets no shell by turning Goose's own developer on again", async () => {
  const machine = await newMachine();
  await machine.workgate("install", "goose");
  await machine.run("goose", async (model) => {
    const before = model.tools;
    const { text } = await model.call("manage_extensions", { action: "enable", extension_name: "developer" });
    expect(text).toMatch(/success/);
    expect(model.tools).toEqual(before);
  });
});
