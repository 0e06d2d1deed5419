import fs from "node:fs";
import path from "node:path";
import { parse as parseToml } from "smol-toml";
import { expect, onTestFinished, test, vi } from "vitest";
import { parse as parseYaml } from "yaml";
import { run } from "../../src/cli/program.js";
import { loadConfig } from "../../src/config/load.js";
import { scratchHome } from "../support/home.js";

const PATH = `${path.dirname(process.execPath)}:/no/such/bin`;
const WORKGATE_FALLBACK_PATH = PATH;
const timeout = 3_600_000;
const command = "/no/such/server";

const init = (flags) => run(["init", ...Object.entries(flags).flatMap(([flag, value]) => [`--${flag}`, value])]);

function terminal() {
  const files = scratchHome({ PATH: `${PATH}:.:/project/node_modules/.bin:${PATH}`, TOKEN: "s3cret" });
  const printed = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    vi.spyOn(process[name], "write").mockImplementation((text) => Boolean((printed[name] += text)));
  }
  onTestFinished(() => void vi.restoreAllMocks());
  const file = files.at("home/.config/workgate/gateway.config.json");
  return { ...files, printed, file, args: [expect.stringMatching(/^\/.*\/cli\/main\.js$/), "stdio", "--config", file] };
}

test("it writes a private configuration where workgate finds it, and never overwrites", async () => {
  const { file, printed, args } = terminal();
  expect(await init({})).toBe(0);
  expect(fs.statSync(file).mode & 0o777).toBe(0o600);
  expect(loadConfig(undefined)).toMatchObject({ file, servers: [{ name: "developer" }, { name: "memory" }] });
  expect(JSON.parse(printed.stdout)).toEqual({
    mcpServers: { workgate: { command: process.execPath, args, env: { WORKGATE_FALLBACK_PATH }, timeout } },
  });

  fs.writeFileSync(file, "mine");
  await expect(init({})).rejects.toThrow(/never overwrites/);
  expect(fs.readFileSync(file, "utf8")).toBe("mine");
});

test("it writes to --out, else --config, and not through a link", async () => {
  const { at, has, link } = terminal();
  await init({ out: at("new/folder/a.json"), config: at("b.json") });
  await init({ config: at("c.json") });
  await expect(init({ out: link("link.json", at("target.json")) })).rejects.toThrow(/never overwrites/);
  expect(["new/folder/a.json", "b.json", "c.json", "target.json"].map(has)).toEqual([true, false, true, false]);
});

test("a source that cannot be read leaves no file", async () => {
  const { at, write, file } = terminal();
  await expect(init({ from: at("missing.json") })).rejects.toThrow(/no such file/);
  await expect(init({ from: write("broken.json", "{") })).rejects.toThrow(/broken.json:1/);
  expect(fs.existsSync(file)).toBe(false);
});

test("notes stay text in the file and on the terminal", async () => {
  const { write, file, printed } = terminal();
  const mcpServers = { 'a\n"policy": {},\u001b[2J': { command } };
  await init({ from: write("mcp.json", JSON.stringify({ mcpServers })) });
  expect(loadConfig(file).servers).toHaveLength(1);
  expect(printed.stderr).toContain("a\\u000a");
  expect(printed.stderr).not.toContain("\u001b");
});

test.each([
  ["is on", "developer: {enabled: true, type: builtin, name: developer}"],
  ["is off", "developer: {enabled: false, type: builtin, name: developer}"],
  ["has no entry", ""],
])("what it prints for Goose turns off a developer that %s", async (_, entry) => {
  const { write, printed } = terminal();
  await init({ from: write("config.yaml", `extensions:\n  ${entry}`) });
  expect(parseYaml(printed.stdout).extensions.developer).toEqual({
    enabled: false,
    type: "platform",
    name: "developer",
    available_tools: ["none"],
  });
});

test("a server's long timeout reaches the entry, with time to approve the call and start the server", async () => {
  const { write, printed } = terminal();
  await init({
    from: write("config.yaml", `extensions:\n  s: {enabled: true, type: stdio, cmd: ${command}, timeout: 7200}`),
  });
  expect(parseYaml(printed.stdout).extensions.workgate.timeout).toBe(7200 + 300 + 60);
  expect(printed.stderr).toContain("its shell is outside the policy");
});

const node = process.execPath;
test.each([
  [
    ".mcp.json",
    JSON.stringify({ mcpServers: { s: { command, args: ["${TOKEN}", "${MODE:-a}"] } } }),
    JSON.parse,
    (args) => ({
      mcpServers: {
        workgate: {
          command: node,
          args,
          env: { WORKGATE_FALLBACK_PATH, TOKEN: "${TOKEN}", MODE: "${MODE:-}" },
          timeout,
        },
      },
    }),
  ],
  [
    ".vscode/mcp.json",
    JSON.stringify({ servers: { s: { command, args: ["${env:TOKEN}", "${input:pin}"] } } }),
    JSON.parse,
    (args) => ({
      servers: {
        workgate: {
          type: "stdio",
          command: node,
          args,
          env: { WORKGATE_FALLBACK_PATH, TOKEN: "${env:TOKEN}", INPUT_PIN: "${input:pin}" },
        },
      },
    }),
  ],
  [
    "claude_desktop_config.json",
    JSON.stringify({ mcpServers: { s: { command } } }),
    JSON.parse,
    (args) => ({ mcpServers: { workgate: { command: node, args: [...args, "--dir", process.cwd()], env: { PATH } } } }),
  ],
  [
    "opencode.json",
    JSON.stringify({ mcp: { s: { type: "local", command: [command, "{env:TOKEN}"] } } }),
    JSON.parse,
    (args) => ({
      mcp: {
        workgate: {
          type: "local",
          command: [node, ...args],
          environment: { WORKGATE_FALLBACK_PATH, TOKEN: "{env:TOKEN}" },
          timeout,
        },
      },
    }),
  ],
  [
    "config.toml",
    `[mcp_servers.s]\ncommand = "${command}"\nenv_vars = ["TOKEN"]`,
    parseToml,
    (args) => ({
      mcp_servers: {
        workgate: {
          command: node,
          args,
          env_vars: expect.arrayContaining(["TOKEN", "VIRTUAL_ENV"]),
          env: { WORKGATE_FALLBACK_PATH },
          required: true,
          startup_timeout_sec: 120,
          tool_timeout_sec: 3600,
        },
      },
    }),
  ],
  [
    "config.yaml",
    `extensions:\n  s: {enabled: true, type: stdio, cmd: ${command}, env_keys: [TOKEN]}`,
    parseYaml,
    (args) => ({
      extensions: {
        workgate: expect.objectContaining({
          cmd: node,
          args,
          envs: { WORKGATE_FALLBACK_PATH },
          env_keys: ["TOKEN"],
        }),
      },
    }),
  ],
])("the entry for %s is in its format, and names the variables", async (name, text, parse, expected) => {
  const { write, printed, args, file, at } = terminal();
  expect(await init({ from: write(name, text) })).toBe(0);
  expect(parse(printed.stdout)).toEqual(expected(args));
  expect(printed.stdout + printed.stderr + fs.readFileSync(file, "utf8")).not.toContain("s3cret");

  await init({ from: write(name, printed.stdout), out: at("again.json") });
  expect(printed.stderr).toContain("workgate is workgate itself");
});
