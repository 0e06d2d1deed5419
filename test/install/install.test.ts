import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { describe, expect, test, vi } from "vitest";
import { agentNamed } from "../../src/agents/index.js";
import { listsVariable } from "../../src/config/inherit-env.js";
import { loadConfig } from "../../src/config/load.js";
import { planInstall } from "../../src/install/plan.js";
import { home } from "./support.js";

const BUNDLED = { developer: { builtin: "developer" }, memory: { builtin: "memory" } };
const one = { command: "one", args: ["-x"] };
const jsonc = (key: string, entry = '"command": "one", "args": ["-x"]') =>
  `{\n  // mine\n  "theme": "dark",\n  "${key}": {\n    "one": {\n      // why one\n      ${entry}\n    }\n  }\n}\n`;
/** For each agent, the key of its servers, and a file with a comment, a setting and one server. */
const SAMPLES = {
  claude: ["mcpServers", jsonc("mcpServers")],
  "claude-desktop": ["mcpServers", jsonc("mcpServers")],
  cursor: ["mcpServers", jsonc("mcpServers")],
  gemini: ["mcpServers", jsonc("mcpServers")],
  vscode: ["servers", jsonc("servers")],
  opencode: ["mcp", jsonc("mcp", '"type": "local", "command": ["one", "-x"]')],
  codex: ["mcp_servers", '# mine\ntheme = "dark"\n\n[mcp_servers.one]\ncommand = "one" # why one\nargs = ["-x"]\n'],
  goose: [
    "extensions",
    "# mine\ntheme: dark\nextensions:\n  one:\n    type: stdio # why one\n    cmd: one\n    args: [-x]\n",
  ],
};

describe.each(Object.entries(SAMPLES))("%s", (id, [key, text]) => {
  test("its server moves with its comment, the rest stays, and a second run changes nothing", async () => {
    const h = home();
    const file = h.save(h.fileOf(id), text);
    await h.install(id, { exclusive: true });
    const inheritEnv = {
      gemini: expect.arrayContaining(["*", "!*TOKEN*"]),
      codex: undefined,
      "claude-desktop": undefined,
    };
    expect(h.config().mcpServers).toEqual({
      ...BUNDLED,
      one: { ...one, inheritEnv: id in inheritEnv ? inheritEnv[id] : ["*"] },
    });
    expect(h.read(h.configFile)).toMatch(/\/\/ why one\n\s*"one"/);
    const { theme, [key]: servers } = h.parsed(file);
    expect([theme, servers.one, h.read(file).includes(" mine\n")]).toEqual(["dark", undefined, true]);
    expect(JSON.stringify(servers.workgate)).toContain(`"connect","--config",${JSON.stringify(h.configFile)}`);

    const installed = h.snapshot();
    expect(Object.values(installed)).toContain(text);
    await h.install(id);
    await h.install(id, { exclusive: true });
    expect(h.snapshot()).toEqual(installed);
  });

  test("uninstall gives every byte back, and removes the files that install made", async () => {
    const h = home();
    const file = h.save(h.fileOf(id), `\ufeff${text.replaceAll("\n", "\r\n")}`);
    const before = h.snapshot();
    await h.install(id);
    expect(h.read(file)).toMatch(/^\ufeff([^\n]*\r\n)+$/);
    await h.install(id, { exclusive: true });
    expect(await h.workgate("uninstall", id)).toContain("gets these back, as it had them: one.");
    const outsideWorkgate = Object.entries(h.snapshot()).filter(([name]) => !name.includes("/workgate/"));
    expect(Object.fromEntries(outsideWorkgate)).toEqual(before);
    expect(await h.workgate("uninstall", id)).toContain("not installed");
    expect(h.config().mcpServers.one).toMatchObject(one);
  });

  test("uninstall keeps what was changed after the install", async () => {
    const h = home();
    const file = h.save(h.fileOf(id), text);
    const before = h.parsed(file);
    await h.install(id, { exclusive: true });
    h.save(file, h.read(file).replace("dark", "light"));
    await h.workgate("uninstall", id);
    expect(h.parsed(file)).toEqual({ ...before, theme: "light" });
    expect(h.read(file)).toMatch(/ mine\n[^]* why one\n/);
  });

  test("it needs no file to start from", async () => {
    const h = home();
    await h.install(id);
    expect(h.parsed(h.fileOf(id))[key].workgate).toBeDefined();
    await h.workgate("uninstall", id);
    expect(h.has(h.fileOf(id))).toBe(false);
  });
});

describe("nothing is written", () => {
  const servers = (mcpServers) => ({ mcpServers });
  test.each([
    ["the agent's file cannot be parsed", '{"mcpServers": {"a": }}', undefined, /mcp\.json:1/],
    ["the agent's file is a list", "[]", undefined, /must hold an object/],
    ["the configuration is wrong", servers({ one }), { polcy: {} }, /Did you mean "policy"/],
    [
      "a name has another definition",
      servers({ new: one, one }),
      servers({ one: { command: "two" } }),
      /one in .* differs from it in command, args\. Rename/,
    ],
    ["a name is a bundled server's", servers({ memory: one }), {}, /named memory/],
    ["the same server is disabled", servers({ one }), servers({ one: { ...one, disabled: true } }), /is disabled/],
    ["another server is named workgate", servers({ workgate: one }), undefined, /another server named workgate/],
  ])("when %s", async (_, agentFile, config, message) => {
    const h = home();
    h.save(h.fileOf("cursor"), agentFile);
    if (config) h.save(h.configFile, config);
    const before = h.snapshot();
    await expect(h.install("cursor")).rejects.toThrow(message);
    expect(h.snapshot()).toEqual(before);
  });

  test("when the entry uses another configuration, or --exclusive would leave no shell", async () => {
    const h = home();
    const other = h.save("other.json", { mcpServers: {} });
    h.save(h.fileOf("gemini"), {
      mcpServers: { workgate: { command: "workgate", args: ["stdio", `--config=${other}`] } },
    });
    const before = h.snapshot();
    await expect(h.install("gemini")).rejects.toThrow(`uses the configuration ${other}`);
    await expect(h.install("gemini", { configFile: other, exclusive: true })).rejects.toThrow(/without a shell/);
    expect(h.snapshot()).toEqual(before);
  });

  test("when the entry reaches a gateway at a URL, or names its configuration through env(1)", async () => {
    const h = home();
    const other = h.save("other.json", { mcpServers: {} });
    for (const [workgate, error] of [
      [{ command: "workgate", args: ["connect", "--url", "http://127.0.0.1:9/mcp"] }, "--url"],
      [{ command: "env", args: [`WORKGATE_CONFIG=${other}`, "workgate", "connect"] }, other],
    ]) {
      h.save(h.fileOf("claude"), { mcpServers: { workgate } });
      const before = h.snapshot();
      await expect(h.install("claude")).rejects.toThrow(error);
      expect(h.snapshot()).toEqual(before);
    }
  });

  test("when the same URL has other OAuth settings in the configuration", async () => {
    const h = home();
    const url = "http://127.0.0.1:9/mcp";
    h.save(h.fileOf("claude"), { mcpServers: { one: { url, oauth: { clientId: "mine" } } } });
    for (const oauth of [undefined, false, { clientId: "another" }]) {
      h.save(h.configFile, { mcpServers: { one: { url, oauth } } });
      await expect(h.install("claude")).rejects.toThrow("differs from it in oauth");
    }
    h.save(h.configFile, { mcpServers: { one: { url, oauth: { clientId: "mine", clientSecret: "s" } } } });
    expect((await h.install("claude")).moved).toHaveLength(1);
  });

  test("when the agent saves its file meanwhile", async () => {
    const h = home();
    const file = h.save(h.fileOf("claude"), { mcpServers: { one } });
    const { transaction, config } = await planInstall(agentNamed("claude"), { configFile: h.configFile });
    h.save(file, { mcpServers: { one }, startups: 2 });
    const before = h.snapshot();
    await expect(transaction.commit(config.stateDir)).rejects.toThrow(/Another program changed/);
    expect(h.snapshot()).toEqual(before);
  });

  test("when the last file cannot be written", async () => {
    const h = home();
    h.save(h.fileOf("claude"), { mcpServers: { one } });
    fs.chmodSync(h.save(h.configFile, {}), 0o644);
    const before = h.snapshot();
    const write = fs.writeFileSync;
    vi.spyOn(fs, "writeFileSync").mockImplementation((file, ...rest) => {
      if (String(file).endsWith(".claude/settings.json")) throw new Error("no space left on device");
      write(file, ...rest);
    });
    await expect(h.install("claude")).rejects.toThrow(/settings\.json: no space left on device\. Nothing was changed/);
    expect([h.snapshot(), fs.statSync(h.configFile).mode & 0o777]).toEqual([before, 0o644]);
  });

  test("by a dry run, which shows a diff without credentials", async () => {
    const h = home();
    const mcpServers = { one: { command: "one", args: ["--token", "s3cret-a"], env: { API_KEY: "s3cret-b" } } };
    const file = h.save(h.fileOf("cursor"), JSON.stringify({ accessToken: "s3cret-c", mcpServers }));
    const before = h.snapshot();
    const printed = await h.workgate("install", "cursor", "--dry-run");
    expect(printed).toContain(`--- ${file}\n+++ ${file}\n`);
    expect(printed).toMatch(/^\+ +"API_KEY": "\[redacted\]"$/m);
    expect(printed).not.toContain("s3cret");
    expect([h.snapshot(), h.has("home/.local")]).toEqual([before, false]);
  });
});

describe("files", () => {
  test("a link stays a link and a mode stays, but credentials are private wherever they go", async () => {
    const h = home();
    const real = h.save("dotfiles/mcp.json", { mcpServers: { one: { ...one, env: { TOKEN: "s3cret" } } } });
    const link = h.link(h.fileOf("cursor"), real);
    for (const file of [real, h.save(h.configFile, "// mine\n{}")]) fs.chmodSync(file, 0o664);
    await h.install("cursor");
    expect([fs.readlinkSync(link), fs.statSync(real).mode & 0o777, fs.readdirSync(h.at("dotfiles"))]).toEqual([
      real,
      0o664,
      ["mcp.json"],
    ]);
    const holders = Object.entries(h.snapshot()).filter(([, text]) => text.includes("s3cret"));
    expect(holders.map(([file]) => fs.statSync(file).mode & 0o777)).toEqual([0o600, 0o600, 0o600]);
    expect([h.read(h.configFile).startsWith("// mine\n"), Object.keys(h.config().mcpServers)]).toEqual([
      true,
      ["developer", "memory", "one"],
    ]);
  });

  test("old copies are deleted, but not the one that uninstall needs", async () => {
    const h = home();
    const text = '{ "mcpServers": {  } }';
    const file = h.save(h.fileOf("cursor"), text);
    await h.install("cursor");
    const copies = "home/.local/state/workgate/installs/copies";
    for (let run = 10; run < 40; run++) h.save(`${copies}/9999-${run}/0-mcp.json`, "{}");
    await h.install("codex");
    expect([fs.readdirSync(h.at(copies)).length, h.has(`${copies}/9999-19`)]).toEqual([21, false]);
    await h.workgate("uninstall", "cursor");
    expect(h.read(file)).toBe(text);
  });

  test("a credential does not move into a configuration that git tracks", async () => {
    const h = home();
    h.link(h.configFile, h.save("dotfiles/workgate.json", {}));
    for (const args of [["init"], ["add", "."]]) execFileSync("git", args, { cwd: h.at("dotfiles"), stdio: "ignore" });
    h.save(h.fileOf("cursor"), { mcpServers: { one: { ...one, env: { TOKEN: "s3cret" } } } });
    await expect(h.install("cursor")).rejects.toThrow(/one holds a credential, and git tracks/);
    h.save(h.fileOf("cursor"), { mcpServers: { one: { ...one, env: { TOKEN: "${env:TOKEN}" } } } });
    await h.install("cursor");
    expect(h.config().mcpServers.one.env).toEqual({ TOKEN: "${TOKEN}" });
  });

  test.each([
    ["claude", "CLAUDE_CONFIG_DIR", [".claude.json", "settings.json"]],
    ["codex", "CODEX_HOME", ["config.toml"]],
    ["gemini", "GEMINI_CLI_HOME", [".gemini/settings.json"]],
    ["goose", "GOOSE_PATH_ROOT", ["config/config.yaml"]],
  ])("%s's are where %s says", async (id, variable, names) => {
    const h = home();
    vi.stubEnv(variable, h.at("elsewhere"));
    await h.install(id);
    expect(names.filter((name) => !h.has(`elsewhere/${name}`))).toEqual([]);
  });

  test("project files with servers are named, and left", async () => {
    const h = home();
    const project = h.save("project/.mcp.json", { mcpServers: { one } });
    h.save("empty/.mcp.json", { mcpServers: {} });
    h.save(h.fileOf("claude"), {
      projects: { [h.at("project")]: { mcpServers: { local: one } }, [h.at("empty")]: {} },
    });
    const printed = await h.workgate("install", "claude", "--dry-run");
    expect(printed).toContain(`  - local: it is only for ${h.at("project")}.\n`);
    expect(printed).toContain(`outside the policy:\n  - ${project}\n\n`);
    expect(printed).toMatch(/All installed agents share the servers[^]*own shell is outside the policy/);
  });
});

describe("servers", () => {
  test("one that would not work in workgate stays, and one that is off moves as that", async () => {
    const h = home();
    const staying = {
      socket: { type: "ws", url: "ws://127.0.0.1:9" },
      signed: { url: "http://127.0.0.1:9/mcp", headersHelper: "sign" },
      boxed: { ...one, sandboxEnabled: true },
      wrapped: { command: "workgate", args: ["wrap", "--", "one"] },
    };
    const file = h.save(h.fileOf("vscode"), { servers: { ...staying, off: { ...one, disabled: true } } });
    expect(await h.workgate("install", "vscode", "--dry-run")).toMatch(
      /stay in VS Code[^]*socket: [^]*signed: [^]*boxed: [^]*wrapped: /,
    );
    await h.install("vscode");
    expect(h.parsed(file).servers).toEqual({ ...staying, workgate: expect.anything() });
    expect(h.config().mcpServers).toEqual({ ...BUNDLED, off: { ...one, disabled: true, inheritEnv: ["*"] } });
  });

  test("one that is off keeps its restrictions for when it is turned on, and narrows none that is on", async () => {
    const h = home();
    h.save(h.configFile, { mcpServers: { on: one } });
    const off = { ...one, disabled: true, includeTools: ["a", "b"], excludeTools: ["b"] };
    h.save(h.fileOf("gemini"), { mcpServers: { off, on: off } });
    await h.install("gemini");
    const { mcpServers, policy } = h.config();
    expect([mcpServers.off.includeTools, mcpServers.on, policy]).toEqual([
      ["a", "b"],
      one,
      { tools: { deny: ["off__b"] } },
    ]);
  });

  test("the user's own memory server keeps its name beside the bundled one", async () => {
    const h = home();
    h.save(h.fileOf("cursor"), { mcpServers: { memory: one } });
    await h.install("cursor");
    expect(h.config().mcpServers).toEqual({
      developer: BUNDLED.developer,
      "builtin-memory": BUNDLED.memory,
      memory: { ...one, inheritEnv: ["*"] },
    });
  });

  test("two agents share one definition, with the stricter rules and the longer timeout, and each gets its own back", async () => {
    const h = home();
    h.save(h.configFile, { mcpServers: { mine: { command: "mine" } } });
    const cursor = h.save(h.fileOf("cursor"), { mcpServers: { one, two: { command: "two" } } });
    const limited = { ...one, includeTools: ["a", "b"], excludeTools: ["b"], timeout: 7_200_000 };
    const gemini = h.save(h.fileOf("gemini"), { mcpServers: { one: limited } });
    for (const id of ["cursor", "gemini"]) await h.install(id);
    expect(h.config()).toEqual({
      mcpServers: {
        mine: { command: "mine" },
        one: { ...one, timeoutSeconds: 7200, includeTools: ["a", "b"], inheritEnv: ["*"] },
        two: { command: "two", inheritEnv: ["*"] },
      },
      policy: { tools: { deny: ["one__b"] } },
    });
    expect(loadConfig(h.configFile).warnings).toEqual([]);
    expect(h.parsed(gemini).mcpServers.workgate.timeout).toBe((7200 + 300 + 60) * 1000);
    await h.workgate("uninstall", "gemini");
    expect([h.parsed(gemini), Object.keys(h.parsed(cursor).mcpServers)]).toEqual([
      { mcpServers: { one: limited } },
      ["workgate"],
    ]);
  });

  test("an agent that was installed earlier gets a later one's variables and timeouts", async () => {
    const h = home();
    await h.install("codex");
    h.save(h.fileOf("claude"), { mcpServers: { one: { ...one, env: { K: "${TRACKER}" }, timeout: 7_200_000 } } });
    await h.install("claude");
    expect(h.parsed(h.fileOf("codex")).mcp_servers.workgate).toMatchObject({
      env_vars: expect.arrayContaining(["TRACKER"]),
      tool_timeout_sec: 7560,
    });
    await h.workgate("uninstall", "codex");
    expect(h.has(h.fileOf("codex"))).toBe(false);
  });

  test("well-known ones get their settings, and match themselves in a second agent", async () => {
    const h = home();
    const mcpServers = {
      files: { command: "npx", args: ["@modelcontextprotocol/server-filesystem", "/notes"] },
      browser: { command: "npx", args: ["@playwright/mcp@latest"] },
    };
    for (const id of ["cursor", "claude"]) {
      h.save(h.fileOf(id), { mcpServers });
      await h.install(id);
    }
    expect(h.config().mcpServers).toMatchObject({
      files: { pathArguments: expect.arrayContaining(["path"]) },
      browser: { scope: "session", args: ["@playwright/mcp@latest", "--isolated"] },
    });
  });

  test("a container keeps the variables that its command line takes from the agent", async () => {
    const h = home();
    const box = {
      command: "docker",
      args: ["run", "-e", "GIVEN", "-e", "TAKEN", "-e", "A=1", "image"],
      env: { GIVEN: "1" },
    };
    h.save(h.fileOf("claude"), { mcpServers: { box } });
    await h.install("claude");
    expect(h.config().mcpServers.box).toEqual({ ...box, inheritEnv: ["*", "TAKEN"] });
  });

  test("a secret that an agent holds for one server reaches no other, whichever moved first", async () => {
    const h = home();
    h.save(h.fileOf("claude"), { mcpServers: { earlier: one } });
    h.save(h.fileOf("goose"), { extensions: { holder: { type: "stdio", cmd: "one", env_keys: ["KEPT"] } } });
    h.save(h.fileOf("cursor"), { mcpServers: { later: one } });
    for (const id of ["claude", "goose", "cursor"]) await h.install(id);
    const { earlier, holder, later } = h.config().mcpServers;
    expect([earlier.inheritEnv, holder.inheritEnv, later.inheritEnv]).toEqual([["*", "!KEPT"], ["*"], ["*", "!KEPT"]]);
    const installed = h.snapshot();
    h.save(h.fileOf("vscode"), { servers: { earlier: one } });
    await h.install("vscode");
    expect(h.read(h.configFile)).toBe(installed[h.configFile]);
  });

  test("one that Gemini CLI kept from secrets gets them once an agent that passed them on has it too", async () => {
    const h = home();
    const passes = async (id: string) => {
      h.save(h.fileOf(id), { mcpServers: { one } });
      await h.install(id);
      return ["AWS_PROFILE", "MY_TOKEN"].map((name) => listsVariable(h.config().mcpServers.one.inheritEnv, name));
    };
    expect([await passes("gemini"), await passes("claude")]).toEqual([
      [true, false],
      [true, true],
    ]);
  });

  test("a list of the only tools is not widened, and the user hears what it hides", async () => {
    const h = home();
    const policy = { tools: { allow: ["developer__*"] } };
    h.save(h.configFile, { policy });
    h.save(h.fileOf("cursor"), { mcpServers: { one } });
    expect((await h.install("cursor")).notes.join()).toContain('Add "one__*"');
    expect(h.config().policy).toEqual(policy);
  });

  test("one that is added to the agent later moves in the next run, and comes back too", async () => {
    const h = home();
    const file = h.save(h.fileOf("cursor"), { mcpServers: { one } });
    await h.install("cursor");
    h.save(file, { mcpServers: { ...h.parsed(file).mcpServers, two: { command: "two" } } });
    await h.install("cursor");
    await h.workgate("uninstall", "cursor");
    expect(h.parsed(file)).toEqual({ mcpServers: { one, two: { command: "two" } } });
  });

  test("uninstall does not overwrite a newer server of the same name", async () => {
    const h = home();
    const file = h.save(h.fileOf("cursor"), { mcpServers: { one } });
    await h.install("cursor");
    h.save(file, { mcpServers: { ...h.parsed(file).mcpServers, one: { command: "newer" } } });
    expect(await h.workgate("uninstall", "cursor")).toContain("mcpServers.one in");
    expect(h.parsed(file)).toEqual({ mcpServers: { one: { command: "newer" } } });
  });
});

describe("an entry that was pasted by hand", () => {
  const pasted = { command: "workgate", args: ["stdio", "--profile", "tight"], env: { MINE: "1" }, trust: true };

  test("keeps its profile, its variables and its other keys", async () => {
    const h = home();
    h.save(h.configFile, { profiles: { tight: { readOnly: true } } });
    const file = h.save(h.fileOf("gemini"), { mcpServers: { workgate: pasted } });
    await h.install("gemini");
    const { command, args, ...rest } = h.parsed(file).mcpServers.workgate;
    expect([path.isAbsolute(command), args.slice(1)]).toEqual([
      true,
      ["connect", "--config", h.configFile, "--profile", "tight"],
    ]);
    expect(rest).toMatchObject({ env: { MINE: "1" }, trust: true });
  });

  test("keeps the variables that it set through env(1)", async () => {
    const h = home();
    h.save(h.configFile, { mcpServers: { one: { ...one, env: { K: "${TRACKER}" } } } });
    const workgate = { command: "/usr/bin/env", args: ["PATH=/bin", "TRACKER=a=b", "workgate", "connect"] };
    const file = h.save(h.fileOf("gemini"), { mcpServers: { workgate } });
    await h.install("gemini");
    const { env } = h.parsed(file).mcpServers.workgate;
    expect([env.TRACKER, env.PATH]).toEqual(["a=b", undefined]);
  });

  test("is removed by uninstall", async () => {
    const h = home();
    const file = h.save(h.fileOf("claude"), { mcpServers: { workgate: pasted, one } });
    expect(await h.workgate("uninstall", "claude")).toContain("no record of an install");
    expect(h.parsed(file)).toEqual({ mcpServers: { one } });
  });
});
