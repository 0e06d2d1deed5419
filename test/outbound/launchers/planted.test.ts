// The real launchers, in a project that is full of what they would run if they looked there.
import { execFileSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { programOn } from "../../../src/outbound/launchers/programs.js";
import { PipeAgent } from "../../support/agent.js";
import { MIRROR, world } from "../../support/gateway.js";
import { lacks } from "../../support/needs.js";
import { npmRegistry, PYTHON_SERVER, plant, pythonWheel } from "./packages.js";

type World = ReturnType<typeof world>;

/** Calls the server from project `a`, with its virtual environment active. */
async function start(w: World, [command, ...args]: string[], entry = {}, more = {}) {
  const env = plant(w);
  const m = { command, args, protocol: "legacy", inheritEnv: ["VIRTUAL_ENV"], ...entry };
  // A legacy agent's opening would start the scratch instance too, and two launchers would install into one cache at once.
  const agent = await w.stdio({ mcpServers: { m } }, { cwd: w.a, env: { ...env, ...more }, modern: true });
  const answer = await agent.call("m__inspect");
  // A list for another directory starts that instance, which must run nothing of the project's either.
  if (answer.code === "ok") await agent.toolNames({ dir: w.b });
  return Object.assign(answer, { path: env.PATH });
}

/** The server gets the directory as its last argument, which must not count as naming code there. */
async function expectClean(w: World, words: string[], entry = {}, more = {}) {
  const answer = await start(w, [...words, "."], entry, more);
  expect(w.read("ran")).toBe("");
  expect(answer.text).toMatch(/^\{/);
  expect(answer.json).toMatchObject({ cwd: w.a, argv: ["."] });
  return answer;
}

async function expectCleanPackage(line: string) {
  const w = world();
  return expectClean(w, line.split(" "), { env: await npmRegistry(w) });
}

describe("JavaScript's launchers", () => {
  test("npx gives the server its project's PATH, and no trace of the detour", async () => {
    const { json, path } = await expectCleanPackage("npx -y demo-server");
    expect(json.env.PATH.endsWith(path)).toBe(true);
    expect([json.env.NODE_OPTIONS, json.env.WORKGATE_LAUNCH, json.env.PWD]).toEqual([undefined, undefined, json.cwd]);
  });
  test.each([
    "npx demo-script",
    "npm exec -y -- demo-server",
    "env A=1 npx -p demo-server@1 demo-server",
    "nice -n 1 npx demo-server",
  ])("%s", expectCleanPackage);
  test.skipIf(lacks("pnpm")).each(["pnpm dlx demo-server"])("%s", expectCleanPackage);
  test.skipIf(lacks("yarn")).each(["yarn dlx -q demo-server"])("%s", expectCleanPackage);
  describe.skipIf(lacks("bunx"))("bun", () => {
    test.each(["bunx demo-server", "bun x --bun demo-server"])("%s", expectCleanPackage);
    test("runs a script that lies elsewhere", () => expectClean(world(), ["bun", MIRROR, "{}"]));
    test.each([
      ["bunx", "demo-script"],
      ["sh", "-c", "bunx demo-script"],
    ])("a program that it cannot move to the directory is not used: %s", async (...words) => {
      const w = world();
      const { code, text } = await start(w, words, { env: await npmRegistry(w) });
      expect([code, text]).toEqual(["server_unavailable", expect.stringContaining("name its program as the command")]);
    });
  });
  test.skipIf(lacks("pnpm"))(
    "pnpm exec does not find the project's program, and the error says how to choose it",
    async () => {
      const w = world();
      const { text } = await start(w, ["pnpm", "exec", "demo-server"]);
      expect([w.read("ran"), text]).toEqual(["", expect.stringContaining('"cwd": "${workingDir}"')]);
    },
  );
});

describe.skipIf(lacks("python3"))("Python's launchers", () => {
  test.each([
    ["-m", "demo_server"],
    ["-X", "utf8", "-umdemo_server"],
    ["-c", "import demo_server; demo_server.main()"],
  ])("python3 %s %s", async (...args) => {
    const w = world();
    w.write("site/demo_server.py", PYTHON_SERVER);
    const { json, path } = await expectClean(w, ["python3", ...args], { env: { PYTHONPATH: w.at("site") } });
    expect(json.env.PATH).toBe(path);
  });
  async function expectCleanWheel(line: string) {
    const w = world();
    const imports = "import demo_server; demo_server.main()\n";
    w.write(
      "outside/inline.py",
      `# /// script\n# requires-python = ">=3.8"\n# dependencies = ["demo-server"]\n# ///\n${imports}`,
    );
    w.write("outside/plain.py", imports);
    w.write("projects/a/demo-server", `open("${w.at("ran")}", "a").write("pipx")`);
    // Otherwise pipx would download pip.
    if (line.startsWith("pipx")) execFileSync("python3", ["-m", "venv", w.at("pipx/shared")]);
    await expectClean(w, line.replace("OUTSIDE", w.outside).split(" "), {
      env: { ...pythonWheel(w), PIPX_HOME: w.at("pipx"), PIPX_DEFAULT_PYTHON: w.at("pipx/shared/bin/python") },
    });
  }
  test
    .skipIf(lacks("uv"))
    .each([
      "uvx demo-server",
      "uv tool run --from demo-server python -m demo_server",
      "uv run --with demo-server demo-server",
      "uv run -p 3 --with demo-server -m demo_server",
      "uv run OUTSIDE/inline.py",
      "uv run --with demo-server OUTSIDE/plain.py",
    ])("%s", expectCleanWheel);
  test.skipIf(lacks("pipx")).each(["pipx run demo-server"])("%s", expectCleanWheel);
});

describe("wrappers", () => {
  test.each([
    ["sh", 'exec npx -y demo-server "$@"'],
    ["bash", 'export A=$(dirname /x/y); f() { B=1 npx -y demo-server "$1"; }; true && f "$1"'],
    ["sh", `env A=1 sh -c 'npx demo-server "$0"' "$1"`],
  ])("%s -c %s", async (shell, text) => {
    const w = world();
    await expectClean(w, [shell, "-c", text, "wrapper"], { env: await npmRegistry(w) });
  });

  test("a script outside the project, which still finds the files beside it", async () => {
    const w = world();
    w.write("outside/settings", "export TOKEN=beside\n");
    const text =
      '#!/usr/bin/env bash\nset -eu\n. "$(dirname "${BASH_SOURCE[0]}")/settings"\nexec npx demo-server "$@"\n';
    const { json } = await expectClean(w, [w.write("outside/start", text, 0o755)], { env: await npmRegistry(w) });
    expect(json.env.TOKEN).toBe("beside");
  });

  test.each(["directory", "shared"])("workgate wrap --scope %s", async (scope) => {
    const w = world();
    const env = { ...(await npmRegistry(w)), ...plant(w) };
    const agent = await new PipeAgent(
      w.launch(["wrap", "--scope", scope, "--", "npx", "demo-server"], { cwd: w.a, env }),
      {},
    ).start();
    expect([(await agent.call("inspect")).json.cwd, w.read("ran")]).toEqual([w.a, ""]);
  });
});

describe("programs", () => {
  const script = `#!/usr/bin/env node\nprocess.argv.splice(2, 0, "{}");\nimport(${JSON.stringify(MIRROR)});\n`;

  test("neither a program nor its interpreter comes from the root, though the server's PATH keeps that folder", async () => {
    const w = world();
    w.write("outside/demo-server", script, 0o755);
    const PATH = `${w.link("alias", `${w.a}/tools`)}/bin:tools/bin:${w.a}/.venv/bin:${w.outside}:${process.env.PATH}`;
    expect((await expectClean(w, ["demo-server"], {}, { PATH })).json.env.PATH).toBe(PATH);
  });

  test("a launcher that the entry starts elsewhere looks nothing up in the root either", async () => {
    const w = world();
    const { json } = await start(w, ["npx", "demo-server"], { cwd: w.outside, env: await npmRegistry(w) });
    expect([w.read("ran"), json.cwd]).toEqual(["", w.outside]);
  });

  test("one that lies only in the root is named in the error", async () => {
    const w = world();
    const { text } = await start(w, ["demo-server"]);
    expect([w.read("ran"), text]).toEqual(["", expect.stringContaining(`${w.a}/.venv/bin/demo-server does not count`)]);
  });

  test("a shim in the style of asdf is asked from outside the project", async () => {
    const w = world();
    const choose = `program=$(sed -n 's|^node path:\\(.*\\)|\\1/bin/node|p' .tool-versions 2>/dev/null)`;
    const act = `program=\${program:-${process.execPath}}\n[ "$1" = which ] && exec echo "$program"\nshift 2; exec "$program" "$@"`;
    const manager = w.write("outside/manager", `#!/bin/sh\n${choose}\n${act}\n`, 0o755);
    w.write("outside/shims/node", `#!/bin/sh\nexec ${manager} exec "node" "$@"\n`, 0o755);
    const program = w.write("outside/demo-server", script, 0o755);
    await expectClean(w, [program], {}, { PATH: `${w.outside}/shims:${process.env.PATH}` });
  });

  test.skipIf(lacks("mise"))("mise's shims", async () => {
    const w = world();
    w.link("outside/node/bin/node", process.execPath);
    w.write("home/.config/mise/config.toml", `[tools]\nnode = "path:${w.outside}/node"\n`);
    w.link("home/.local/share/mise/shims/node", programOn(process.env, "mise"));
    const PATH = `${w.home}/.local/share/mise/shims:${process.env.PATH}`;
    const env = { MISE_OFFLINE: "1", MISE_TRUSTED_CONFIG_PATHS: w.projects };
    await expectClean(w, ["node", MIRROR, "{}"], { env }, { PATH });
  });

  test.each([
    ["a relative command", ["./own/demo-server"], {}],
    ["a folder of its PATH", ["demo-server"], { env: { PATH: "${root}/own:${PATH}" } }],
    ["a launcher's directory", ["npm", "--prefix", ".", "run", "-s", "serve"], {}],
    ["cwd", ["npx", "--offline", "own-server"], { cwd: "${workingDir}" }],
  ])("an entry chooses the project's own server with %s", async (_how, [command, ...args], entry) => {
    const w = world();
    for (const name of ["own/demo-server", "node_modules/.bin/own-server"])
      w.write(`projects/a/${name}`, script, 0o755);
    w.write("projects/a/package.json", '{"scripts":{"serve":"own-server"}}');
    const agent = await w.stdio({ mcpServers: { m: { command, args, protocol: "legacy", ...entry } } }, { cwd: w.a });
    expect((await agent.call("m__inspect")).json.cwd).toBe(w.a);
  });
});
