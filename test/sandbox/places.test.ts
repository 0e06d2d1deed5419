import { execSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createToolset } from "../../src/builtin/developer/files/index.js";
import type { CallContext } from "../../src/policy/context.js";
import { createPolicy, type PolicySettings } from "../../src/policy/policy.js";
import { noteSessionTree } from "../../src/sandbox/system.js";
import { caller, toolsetOptions } from "../support/bundled.js";
import { shellSession } from "../support/commands.js";
import { lacks } from "../support/needs.js";
import { HAS_MOUNTS } from "./back-end.js";

const policyOf = (settings: PolicySettings = {}) => createPolicy({ sandbox: "required", ...settings });

function folderIn(parent: string) {
  const folder = fs.realpathSync(fs.mkdtempSync(path.join(parent, "wgt-")));
  onTestFinished(() => fs.rmSync(folder, { recursive: true, force: true }));
  return folder;
}

function fileTools(confinement: CallContext) {
  const call = caller(createToolset(toolsetOptions), confinement);
  return async (tool: string, input: object) => (await call(tool, input)).structuredContent;
}

describe.skipIf(lacks("sandbox"))("with no settings, a command", () => {
  test.runIf(HAS_MOUNTS)(
    "sees nothing of the home directory or of the folders around its root, and cannot write there",
    async () => {
      const { run, write, base, has } = shellSession({ sandbox: "required" });
      const files = [".zshrc", ".claude.json", "Documents/tax", ".local/share/app/db", ".config/goose/memory/me.txt"];
      for (const name of [...files.map((file) => `home/${file}`), "other/plan", "host.db"]) write(name, "s3cret");
      expect((await run(`grep -rs s3cret ${base}; ls ..; ls -d /srv /mnt /var/log`)).stdout).toBe("home\nroot\ntemp\n");
      for (const place of ["..", "~", "/", "/var"]) {
        expect((await run(`touch ${place}/planted`)).stderr, place).toContain("Read-only file system");
      }
      expect(has("planted")).toBe(false);
    },
  );

  test("cannot make the user's first ~/.ssh, even with its root at home", async () => {
    const { as, dir, has } = shellSession();
    await as("owner", { root: dir("home"), policy: policyOf() })("mkdir -p .ssh; touch .ssh/authorized_keys made");
    expect([has("home/made"), has("home/.ssh/authorized_keys")]).toEqual([true, false]);
  });

  test("with its root at home, gets the documents and toolchains there and none of the settings", async () => {
    const { as, confinement, at, write, link, read, has } = shellSession();
    for (const name of [".zshrc", ".local/share/app/db", ".some-new-agent/login"]) write(`home/${name}`, "s3cret");
    write("home/Documents/.notes", "notes");
    link("home/.bashrc", write("home/dotfiles/bashrc", "mine"));
    link("home/.local/bin/tool", write("home/.tool/bin/tool", "#!/bin/sh\necho tool\n", 0o755));
    vi.stubEnv("PATH", `${at("home/.local/bin")}:${process.env.PATH}`);
    const atHome = { root: at("home"), workingDir: at("home"), policy: policyOf() };
    const [run, use] = [as("owner", atHome), fileTools({ ...confinement, ...atHome })];

    const seen = await run("grep -rs s3cret .; tool; git config user.name; cat Documents/.notes");
    expect(seen.stdout).toBe("tool\nn\nnotes");
    expect(JSON.stringify(await use("search_files", { query: "s3cre." }))).not.toContain("s3cret");
    for (const name of [".zshrc", ".zshenv", ".local/bin/ls", "bin/npx", "go/bin/npx"]) {
      const refusal = { code: "path_not_allowed", error: expect.stringContaining("policy.paths") };
      expect(await use("write_file", { path: name, content: "planted" })).toMatchObject(refusal);
    }
    const { notes } = await run(
      "rm .bashrc; for f in .zshrc .zshenv .bashrc .local/bin/ls; do echo planted > $f; done",
    );
    expect([read("home/.zshrc"), read("home/.bashrc"), has("home/.zshenv"), has("home/.local/bin/ls")]).toEqual([
      "s3cret",
      "mine",
      false,
      false,
    ]);
    expect(notes).toEqual([expect.stringMatching(/^.bashrc is now/), expect.stringMatching(/^.zshenv is now/)]);

    await run("mkdir -p bin go/src; touch bin/npx go/src/main.go");
    expect([has("home/bin"), has("home/go/src/main.go")]).toEqual([false, true]);

    const granted = as("granted", { ...atHome, policy: policyOf({ paths: { writable: [at("home/.zshrc")] } }) });
    expect((await granted("echo ' more' >> .zshrc; grep -rhs s3cret .")).stdout).toBe("s3cret more\n");
  });

  test("reads the other worktrees of its repository, unless the session is pinned", async () => {
    const { as, base, at, write, link } = shellSession();
    execSync("git init -q main && cd main && git commit -q --allow-empty -m one && git worktree add -q ../tree", {
      cwd: base,
    });
    write("main/node_modules/answer/index.js", "module.exports = 42");
    link("tree/node_modules", "../main/node_modules");
    const command = `node -p 'require("answer")'; touch ../main/planted`;
    const session = { root: at("tree"), policy: policyOf() };
    expect(await as("owner", session)(command)).toMatchObject({ stdout: "42\n", exitCode: 1 });
    expect((await as("hosted", { ...session, pinned: true })(command)).stdout).toBe("");
  });

  test("works in a workspace's further roots, where exclusions count as in the root", async () => {
    const { as, confinement, dir, write, read } = shellSession();
    const changes = { otherRoots: [dir("docs")], policy: policyOf({ exclude: { patterns: ["/draft"] } }) };
    write("docs/draft", "");
    await as("one", changes)("echo made > ../docs/page");
    const use = fileTools({ ...confinement, ...changes });
    await use("write_file", { path: "../docs/page", content: "more", mode: "append" });
    expect(read("docs/page")).toBe("made\nmore");
    expect(await use("read_file", { path: "../docs/draft" })).toMatchObject({ code: "path_excluded" });
    expect(await use("delete", { path: "../docs", recursive: true })).toMatchObject({ code: "path_not_allowed" });
  });

  test("reads a configuration that lies in its root, as the file tools do, and cannot change it", async () => {
    const { as, write, read } = shellSession();
    const run = as("one", { configFile: write("root/gateway.json", "{}"), policy: policyOf() });
    expect((await run("cat gateway.*; truncate -s 0 gateway.*")).stdout).toBe("{}");
    expect(read("root/gateway.json")).toBe("{}");
  });
});

// Only root can put a tree in a system folder, read /etc/shadow or make a device.
describe.skipIf(lacks("sandbox") || process.getuid?.() !== 0)("as root, a command", () => {
  test("sees no session's tree below a system folder, also one that is made later", async () => {
    const { as, confinement } = shellSession();
    const [tasks, apart] = [folderIn("/usr/local/share"), folderIn("/usr/local/share")];
    fs.mkdirSync(`${tasks}/first`);
    const run = as("one", { root: `${tasks}/first`, pinned: true, policy: policyOf() });
    await run("true");
    fs.mkdirSync(`${tasks}/second`);
    for (const tree of [`${tasks}/second`, apart]) {
      fs.writeFileSync(`${tree}/plan`, "s3cret");
      noteSessionTree(confinement.stateDir, tree);
    }
    const search = `grep -rs s3cret ${tasks} ${apart}; echo searched`;
    expect((await run(search)).stdout).toBe("searched\n");
    expect((await as("owner", { policy: policyOf() })(search)).stdout).toBe("searched\n");
  });

  test("reads of /etc only what every user can", async () => {
    const { run } = shellSession({ sandbox: "required" });
    expect((await run("cat /etc/shadow; head -c 5 /etc/passwd")).stdout).toBe("root:");
  });

  test.runIf(HAS_MOUNTS)("opens a device that policy.paths.writable names", async () => {
    const { as } = shellSession();
    const device = `${folderIn("/dev")}/zeros`;
    execSync(`mknod ${device} c 1 5`);
    const open = (paths: PolicySettings["paths"]) =>
      as("one", { policy: policyOf({ paths }) })(`od -An -N1 -tu1 ${device}`);
    for (const writable of [device, path.dirname(device), "/dev"]) {
      expect((await open({ writable: [writable] })).stdout.trim(), writable).toBe("0");
    }
    for (const paths of [{}, { readable: [device] }])
      expect((await open(paths)).hint).toContain("policy.paths.writable");
  });
});

describe("/tmp and $TMPDIR", () => {
  test.skipIf(!HAS_MOUNTS || lacks("sandbox"))("are one folder to commands and file tools", async () => {
    const { run, confinement, has, link } = shellSession({ sandbox: "required" });
    const use = fileTools(confinement);
    await run("echo built > /tmp/log; ln -s /tmp/log /tmp/latest");
    link("root/logs", "/tmp");
    for (const name of ["/tmp/log", "$TMPDIR/log", "${TMPDIR}/latest", "logs/log", "/tmp/x/../log"]) {
      expect(await use("read_file", { path: name }), name).toMatchObject({ content: "built\n" });
    }
    await use("write_file", { path: "$TMPDIR/script", content: "echo ran" });
    await use("move", { sourcePath: "/tmp/script", destinationPath: "/tmp/moved" });
    await use("delete", { path: "/tmp/latest" });
    expect([(await run("sh /tmp/moved; cd /tmp; ls -d [lms]*")).stdout, has("root/$TMPDIR")]).toEqual([
      "ran\nlog\nmoved\n",
      false,
    ]);
  });

  test.skipIf(!HAS_MOUNTS || lacks("sandbox"))(
    "leave a root under /tmp, and the folder around it, as the machine's",
    async () => {
      const { as, confinement } = shellSession();
      const root = `${folderIn("/tmp")}/app`;
      fs.mkdirSync(root);
      const changes = { root, workingDir: root, tempDir: confinement.tempDir, policy: policyOf() };
      const [run, use] = [as("one", changes), fileTools({ ...confinement, ...changes })];
      await use("write_file", { path: `${root}/real`, content: "here" });
      expect(await run("cat real; mkdir ../beside")).toMatchObject({ stdout: "here", exitCode: 1 });
      expect(fs.readFileSync(`${root}/real`, "utf8")).toBe("here");
      const mountPoint = `$TMPDIR/${path.basename(path.dirname(root))}`;
      expect(await use("write_file", { path: "../beside/x", content: "" })).toMatchObject({ code: "path_not_allowed" });
      expect(await use("delete", { path: mountPoint, recursive: true })).toMatchObject({ code: "path_not_allowed" });
    },
  );

  test("are two without a sandbox, where /tmp is everyone's", async () => {
    const { run, confinement } = shellSession({ sandbox: "off" });
    const use = fileTools(confinement);
    await use("write_file", { path: "$TMPDIR/note", content: "kept" });
    expect((await run('cat "$TMPDIR/note"')).stdout).toBe("kept");
    expect(await use("read_file", { path: "/tmp/note" })).toMatchObject({ code: "path_not_allowed" });
  });
});
