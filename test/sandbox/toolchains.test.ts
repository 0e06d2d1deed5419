import { execSync } from "node:child_process";
import fs from "node:fs";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createPolicy } from "../../src/policy/policy.js";
import { startConfined } from "../../src/sandbox/index.js";
import { shellSession } from "../support/commands.js";
import { lacks } from "../support/needs.js";
import { HAS_MOUNTS } from "./back-end.js";

const policy = createPolicy({ sandbox: "required" });
/** A program that prints a file of its package. */
const printing = (data: string) => `#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/${data}"\n`;

function session(...folders: string[]) {
  const files = shellSession({ sandbox: "required" });
  vi.stubEnv("PATH", [...folders.map(files.dir), process.env.PATH].join(":"));
  for (const name of ["CARGO_HOME", "PNPM_HOME", "XDG_DATA_HOME", "NPM_CONFIG_USERCONFIG", "npm_config_userconfig"]) {
    vi.stubEnv(name, undefined);
  }
  return files;
}

describe.skipIf(lacks("sandbox"))("in a sandbox", () => {
  test("a link on the PATH shows its target's package, and nothing beside that", async () => {
    const { run, write, link, base } = session("home/.local/bin", "home/.cloud/bin");
    const programs = {
      one: ["home/.local/share/one/bin/one", "../data"],
      two: ["home/.local/lib/node_modules/two/cli/two.js", "../../dependency/data"],
      three: ["home/tools/three/dist/three.js", "../data"],
    };
    for (const [name, [file, data]] of Object.entries(programs)) {
      link(`home/.local/bin/${name}`, write(file, printing(data), 0o755));
      write(`${file}/../${data}`, `${name} `);
    }
    write("home/tools/three/package.json", "{}");
    for (const folder of ["home", "home/Downloads", "home/.local/share"]) {
      link(`home/.local/bin/loose${folder.length}`, write(`${folder}/loose`, "#!/bin/sh\nprintf .\n", 0o755));
    }
    const beside = ["notes", "Downloads/tax", ".local/share/app/db", ".cloud/login", "tools/three/.env", "tools/other"];
    for (const name of beside) write(`home/${name}`, "s3cret");
    const { stdout } = await run(
      `one; two; three; for each in ~/.local/bin/loose*; do $each; done; grep -rsl s3cret ${base}`,
    );
    expect(stdout).toBe("one two three ...");
  });

  test("a link on the PATH works as soon as its target is there", async () => {
    const { run, at, write, link } = session("home/.local/bin");
    link("home/.local/bin/late", at("home/tools/late/bin/late"));
    expect((await run("late")).exitCode).toBe(127);
    write("home/tools/late/bin/late", "#!/bin/sh\necho built\n", 0o755);
    expect((await run("late")).stdout).toBe("built\n");
  });

  test("a project that is linked onto the PATH works for its owner, and is hidden from a pinned session", async () => {
    const { as, at, write, link } = session("home/.local/bin");
    link("home/.local/bin/mine", write("src/mine/bin/mine", printing("../data"), 0o755));
    for (const name of ["data", "package.json"]) write(`src/mine/${name}`, "{}");
    execSync("git init -q", { cwd: at("src/mine") });
    expect((await as("owner", { policy })(`mine; ls -A ${at("src/mine/.git")}`)).stdout).toBe("{}");
    expect((await as("hosted", { policy, pinned: true })("mine")).stdout).toBe("");
  });

  test.for([false, true])(
    "Homebrew works though it is a clone, and its databases are hidden (pinned: %s)",
    async (pinned) => {
      const { as, at, dir, write, link } = session("opt/homebrew/bin");
      link(
        "opt/homebrew/bin/tool",
        write("opt/homebrew/Cellar/tool/1/bin/tool", printing("../../../../opt/lib/data"), 0o755),
      );
      write("opt/homebrew/Cellar/lib/2/data", "works");
      link("opt/homebrew/opt/lib", "../Cellar/lib/2");
      write("opt/homebrew/var/postgresql/table", "s3cret");
      dir("opt/homebrew/Library/Homebrew");
      execSync("git init -q", { cwd: at("opt/homebrew") });
      const { stdout } = await as("s", { policy, pinned })(`tool; cat ${at("opt/homebrew/var/postgresql/table")}`);
      expect(stdout).toBe("works");
    },
  );

  test("a link that another project's commands could have planted on the PATH shows nothing", async () => {
    const { run, at, write, link } = session("src/other/bin");
    execSync("git init -q", { cwd: at("src/other") });
    link("src/other/bin/planted", write("home/notes/private/file", "s3cret", 0o755));
    expect((await run("grep -rs s3cret ~")).stdout).toBe("");
  });

  test("a PATH that leads through links works, and a version manager finds what is not on it", async () => {
    const { run, at, write, link } = session();
    write("home/.local/share/fnm/node-versions/v1/bin/tool", "#!/bin/sh\necho one\n", 0o755);
    link("home/.local/share/fnm/aliases/default", "../node-versions/v1");
    vi.stubEnv("PATH", `${link("run/shells/7", at("home/.local/share/fnm/aliases/default"))}/bin:${process.env.PATH}`);
    write("home/.pyenv/versions/3/bin/python", "#!/bin/sh\necho two\n", 0o755);
    write(".tool-versions", "three\n");
    expect((await run("tool; ~/.pyenv/versions/3/bin/python; cat ../.tool-versions")).stdout).toBe("one\ntwo\nthree\n");
  });

  test("a virtual environment finds its Python, and cannot name anything else", async () => {
    const { as, dir, write, link } = session();
    write("pythons/3/lib/python3/os.py", "library");
    write("home/private/bin/notes", "s3cret");
    for (const [project, prefix] of [
      ["honest", "pythons/3"],
      ["forged", "home/private"],
    ]) {
      write(`${project}/.venv/pyvenv.cfg`, "");
      link(`${project}/.venv/bin/python`, write(`${prefix}/bin/python3`, printing("../lib/python3/os.py"), 0o755));
    }
    expect((await as("one", { root: dir("honest"), policy })(".venv/bin/python")).stdout).toBe("library");
    expect((await as("two", { root: dir("forged"), policy })("grep -rs s3cret ~")).stdout).toBe("");
  });

  test("a server sees the package of its script, which commands do not", async () => {
    const { run, write, root, confinement } = session();
    write("home/servers/one/package.json", "{}");
    write("home/servers/one/node_modules/answer/index.js", "module.exports = 42");
    const beside = write("home/servers/notes", "s3cret");
    const script = write(
      "home/servers/one/dist/main.js",
      `console.log(require("answer"), require("fs").existsSync("${beside}"))`,
    );
    const server = await startConfined("session", confinement, {
      command: "node",
      args: [script],
      cwd: root,
      env: { PATH: process.env.PATH },
    });
    onTestFinished(() => server.end(0));
    expect(await text(server.stdout)).toBe("42 false\n");
    expect((await run(`node ${script}`)).hint).toContain("sandbox hides");
  });

  test("a granted cache is the user's own", async () => {
    const { as, at, write } = session();
    write("home/.cache/browsers/one", "there");
    for (const [index, granted] of ["home/.cache", "home/.cache/browsers"].entries()) {
      const run = as(`session-${index}`, {
        policy: createPolicy({ sandbox: "required", paths: { readable: [at(granted)] } }),
      });
      expect((await run('mkdir -p "$npm_config_cache" && cat ~/.cache/browsers/one')).stdout).toBe("there");
    }
  });

  test("git has the user's settings and the files that they name, less their secrets", async () => {
    const { run, write, root, base } = session();
    const settings = [
      "[include]\npath = dotfiles/work\n[core]\nexcludesFile = ~/.ignored\n[github]\ntoken = s3cret",
      '[url "ssh://git@example.com/"]\ninsteadOf = https://s3cret@example.com/',
      '[http]\nextraHeader = Authorization: s3cret\n[credential]\nhelper = "!f() { \\\necho password=s3cret; \\\n}; f"\n',
    ];
    write("home/.gitconfig", settings.join("\n"));
    write("home/dotfiles/work", "[user]\nemail = work@example.com\n[sendemail]\nsmtpPass = s3cret\n");
    write("home/dotfiles/zshrc", "s3cret");
    write("home/.yarnrc", '"//example.com/:_authToken" "s3cret"\n');
    write("home/.ignored", "*.swp\n");
    execSync("git init -q && touch a.swp b", { cwd: root });
    const { stdout } = await run(
      `git config user.email; git status -s; git ls-remote --get-url https://example.com/a; grep -rs s3cret ${base}`,
    );
    expect(stdout).toBe("work@example.com\n?? b\nssh://git@example.com/a\n");
  });

  test.runIf(HAS_MOUNTS)(
    "cargo's home is at the user's path, with the user's programs and the root's own downloads",
    async () => {
      const { run, at, write, has } = session("home/.cargo/bin");
      write("home/.cargo/bin/tool", "#!/bin/sh\necho $CARGO_HOME\n", 0o755);
      for (const name of ["credentials.toml", "registry/private"]) write(`home/.cargo/${name}`, "s3cret");
      const result = await run("tool; grep -rs s3cret ~/.cargo; mkdir ~/.cargo/git && ! touch ~/.cargo/bin/planted");
      expect([result.stdout, result.exitCode, has("home/.cargo/git")]).toEqual([`${at("home/.cargo")}\n`, 0, false]);
    },
  );

  test.runIf(HAS_MOUNTS)(
    "pnpm's store is at the path that the user's pnpm records, and holds only the root's own packages",
    async () => {
      const { run, at, write, has } = session();
      const probe =
        'store=$(sed -n s/^store-dir=//p ~/.config/pnpm/rc); touch "$store/own"; echo $store $pnpm_config_store_dir; ls "$store"';
      const storeAt = (name: string) => `${at(name)} ${at(name)}\nown\n`;
      write("home/.local/share/pnpm/store/v10/files/private", "");
      expect((await run(probe)).stdout).toBe(storeAt("home/.local/share/pnpm/store"));
      write("disk/store/v10/files/private", "");
      fs.writeFileSync(
        write("root/node_modules/.modules.yaml", ""),
        `layoutVersion: 5\nstoreDir: ${at("disk/store/v10")}\n`,
      );
      expect((await run(probe)).stdout).toBe(storeAt("disk/store"));
      expect([has("home/.local/share/pnpm/store/own"), has("disk/store/own")]).toEqual([false, false]);
    },
  );

  test.each([
    ["pnpm", "root/pnpm-lock.yaml", "node_modules/.pnpm/a@1/node_modules/a", "node_modules/.modules.yaml"],
    [
      "uv",
      "root/api/.venv/pyvenv.cfg",
      "api/.venv/lib/python3/site-packages/a",
      "api/.venv/lib/python3/site-packages/b",
    ],
  ])("editing a package that %s hard-linked leaves the user's store as it was", async (_, mark, folder, record) => {
    const { run, at, root, write, dir, read } = session();
    execSync("git init -q", { cwd: root });
    write(mark, "");
    for (const name of ["first", "later"]) {
      const stored = write(`home/store/${name}`, "stored\n", 0o755);
      fs.utimesSync(stored, 1000, 1000);
      fs.linkSync(stored, `${dir(`root/${folder}`)}/${name}`);
      fs.rmSync(at(`root/${record}`), { force: true });
      write(`root/${record}`, name);
      const { stdout } = await run(
        `cd ${folder}; stat -c '%a %Y' ${name} 2>/dev/null || stat -f '%Lp %m' ${name}; echo edit >> ${name}; cat ${name}`,
      );
      expect([stdout, read(`home/store/${name}`)]).toEqual(["755 1000\nstored\nedit\n", "stored\n"]);
    }
    expect(fs.readdirSync(at(`root/${folder}`))).toEqual(["first", "later"]);
  });
});
