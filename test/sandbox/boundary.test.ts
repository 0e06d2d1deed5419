import { execSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createPolicy, type PolicySettings } from "../../src/policy/policy.js";
import { startConfined } from "../../src/sandbox/index.js";
import { shellSession } from "../support/commands.js";
import { lacks } from "../support/needs.js";
import { sleepers, uniqueSeconds } from "../support/processes.js";
import { HAS_MOUNTS, IS_MODEL } from "./back-end.js";

const policyOf = (settings: PolicySettings) => createPolicy({ sandbox: "required", ...settings });
/** The policy judges literal paths before the sandbox is reached, so these tests hand them over unread. */
const read = (file: string) => `f='${file}'; cat "\${f%/}"`;
const plant = (file: string) => `printf %s '${file}' | xargs -I{} cp /etc/passwd {}`;

async function listening(address: string | net.ListenOptions) {
  const server = net.createServer((socket) => socket.end("reached")).listen(address);
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return server;
}

describe.skipIf(lacks("sandbox"))("the sandbox", () => {
  test.each(["root", "home", "."])("hides the gateway's files and credentials, with the root at %s", async (name) => {
    const { as, at, write, has, dir } = shellSession();
    const configFile = write("root/gateway.json", "s3cret");
    const files = ["state/token", "home/.ssh/id", "home/.netrc", "home/.config/workgate/other.json"].map((file) =>
      write(file, "s3cret"),
    );
    write("home/.npmrc", "fund=false\n//example.com/:_authToken=s3cret\nregistry=https://me:s3cret@example.com/\n");
    const run = as("one", { root: dir(name), configFile, pinned: true, policy: policyOf({}) });
    for (const file of [configFile, ...files]) {
      expect((await run(read(file))).stdout).toBe("");
      expect((await run(`${plant(file)}`)).exitCode).toBeGreaterThan(0);
      expect(fs.readFileSync(file, "utf8")).toBe("s3cret");
    }
    expect((await run(HAS_MOUNTS ? read(at("home/.npmrc")) : 'cat "$NPM_CONFIG_USERCONFIG"')).stdout).toBe(
      "fund=false\n\nregistry=https://example.com/\n",
    );
    await run("touch mine");
    expect(has(`${name}/mine`)).toBe(true);
  });

  test("lets no default configuration be planted, with the root at home", async () => {
    const { as, at, has } = shellSession();
    const run = as("one", { root: at("home"), policy: policyOf({}) });
    await run(`mkdir -p .config/workgate; ${plant(".config/workgate/gateway.config.json")}; touch ran`);
    expect([has("home/ran"), has("home/.config/workgate/gateway.config.json")]).toEqual([true, false]);
  });

  test.runIf(HAS_MOUNTS)("gives each package manager a cache that it can write, and cargo its settings", async () => {
    const { run, write } = shellSession({ sandbox: "required" });
    write("home/.cargo/config.toml", '[registry]\ndefault = "ours"\ntoken = "s3cret"\n');
    const caches =
      "$npm_config_cache $PNPM_HOME $PIP_CACHE_DIR $UV_CACHE_DIR $CARGO_HOME $GOMODCACHE $GRADLE_USER_HOME";
    const result = await run(`set -u; mkdir -p ${caches} "\${MAVEN_OPTS##*=}" && cat "$CARGO_HOME/config.toml"`);
    expect(result).toMatchObject({ success: true, stdout: '[registry]\ndefault = "ours"\n\n' });
  });

  test("shows a read-only session nothing of the user's own cache", async () => {
    const { as, write } = shellSession();
    const token = write("home/.cache/hub/token", "s3cret");
    expect((await as("one", { policy: policyOf({ readOnly: true }) })(read(token))).stdout).toBe("");
  });

  test("keeps a root's cache for its next session, but not for a directory made again in its place", async () => {
    const { as, root } = shellSession();
    const run = (owner: string, command: string) => as(owner, { policy: policyOf({}) })(command);
    await run("one", 'touch "$XDG_CACHE_HOME/left"');
    expect((await run("two", 'ls "$XDG_CACHE_HOME"')).stdout).toBe("left\n");
    fs.renameSync(root, `${root}-before`);
    fs.mkdirSync(root);
    expect(await run("three", 'ls "$XDG_CACHE_HOME"')).toMatchObject({ success: true, stdout: "" });
  });

  test("opens nothing in the state directory, whatever policy.paths names", async () => {
    const { as, at, write } = shellSession();
    const login = write("state/logins/a.json", "s3cret");
    const run = as("one", { policy: policyOf({ paths: { writable: [at("state/logins")] } }) });
    expect((await run(read(login))).stdout).toBe("");
  });

  test("opens what policy.paths names, and nothing beside it", async () => {
    const { as, at, write, has, base } = shellSession();
    for (const file of ["docs/a", "other/a", "out/a", "home/.ssh/known", "home/.ssh/id", "home/.aws/config"])
      write(file, "text");
    const paths = { readable: ["docs", "home/.ssh/known", "home/.aws"].map(at), writable: [at("out")] };
    const run = as("one", { allowedPaths: [base], policy: policyOf({ paths }) });
    const sees = async (file: string) => (await run(read(at(file)))).stdout === "text";
    const seen = await Promise.all(
      ["docs/a", "home/.ssh/known", "home/.aws/config", "other/a", "home/.ssh/id"].map(sees),
    );
    expect(seen).toEqual([true, true, true, false, false]);
    expect((await run(read(at("other/a")))).hint).toMatch(/policy\.paths\.readable/);
    expect((await run(plant(at("docs/b")))).text).toMatch(/sandbox refused.*policy\.paths\.writable/);
    expect((await run(plant(at("planted")))).code).toBe("command_failed");
    await run(plant(at("out/b")));
    expect([has("docs/b"), has("out/b")]).toEqual([false, true]);
  });

  test("keeps ignore files, hooks and git's configuration as they are, also in nested repositories", async () => {
    const { run, write, root, read: readFile, has } = shellSession({ sandbox: "required" });
    for (const file of ["root/.workgateignore", "root/a/b/.gooseignore"]) write(file, "private\n");
    execSync("git init -q && rm -r .git/hooks && git init -q nested", { cwd: root });
    const targets = [".workgateignore", "a/b/.gooseignore", ".git/config", ".git/hooks/x", "nested/.git/hooks/x"];
    for (const file of targets) expect((await run(plant(file))).code).toBe("command_failed");
    for (const command of ["mv a moved", "mv .git moved", "rm .workgateign*"])
      expect((await run(command)).hint).toMatch(/sandbox/);
    expect((await run("git config core.fsmonitor x")).stderr).toMatch(/git -c/);
    expect([readFile("root/a/b/.gooseignore"), has("root/moved")]).toEqual(["private\n", false]);
    await run("git init -q made");
    expect((await run("git -C made config a.b c && rm -rf made")).success).toBe(true);
  });

  test("mounts a git directory only if it points back", async () => {
    const { as, base, at, write } = shellSession();
    execSync("git init -q main && cd main && git commit -q --allow-empty -m s3cret && git worktree add -q ../tree", {
      cwd: base,
    });
    const run = as("one", { allowedPaths: [base], policy: policyOf({}) });
    write("root/own/commondir", at("main/.git"));
    write("root/own/gitdir", at("root/.git"));
    for (const forged of ["main/.git", "main/.git/worktrees/tree", "root/own"]) {
      write("root/.git", `gitdir: ${at(forged)}\n`);
      expect((await run("ls ..")).stdout).not.toContain("main");
    }
  });

  test("lets a submodule commit, and set nothing that runs a program", async () => {
    const { as, base, at } = shellSession();
    const script = `git init -q lib && git -C lib commit -q --allow-empty -m one && cd root && git init -q &&
      git -c protocol.file.allow=always submodule -q add ../lib vendor/lib`;
    execSync(script, { cwd: base });
    const within = as("two", { root: at("root/vendor/lib"), allowedPaths: [base], policy: policyOf({}) });
    expect((await within("git commit --allow-empty -m two")).success).toBe(true);
    expect((await within("git config core.fsmonitor x")).code).toBe("command_failed");
  });

  test("lets a root below a repository's top read it and commit, unless the session is pinned", async () => {
    const { as, base, root, dir, write, has } = shellSession();
    write("root/top.txt", "top");
    write("root/top.key", "s3cret");
    execSync("git init -q", { cwd: root });
    const below = {
      root: dir("root/app"),
      allowedPaths: [base],
      policy: policyOf({ exclude: { secrets: ["*.key"] } }),
    };
    const result = await as("one", below)("cat ../top.*; touch ../planted f; git add f && git commit -qm one");
    expect([result.stdout, result.exitCode, has("root/planted")]).toEqual(["top", 0, false]);
    expect((await as("two", { ...below, pinned: true })("ls -A ..")).stdout).toBe("app\n");
  });

  test("with readOnly, leaves only the temporary directory writable", async () => {
    const { run, root, has } = shellSession({ readOnly: true });
    execSync("git init -q && git commit -q --allow-empty -m one", { cwd: root });
    expect((await run('git status && git log && touch "$TMPDIR/x"')).success).toBe(true);
    for (const command of ["touch x", "git tag t"]) expect((await run(command)).hint).toMatch(/policy\.readOnly/);
    expect(has("root/x")).toBe(false);
  });

  test.runIf(HAS_MOUNTS)(
    "gives each session its own /tmp, which is its TMPDIR and outlasts a new sandbox",
    async () => {
      const { as, root, read: readFile } = shellSession();
      const [one, two] = ["one", "two"].map((owner) => as(owner, { policy: policyOf({}) }));
      await one?.("echo kept > /tmp/note");
      execSync("git init -q", { cwd: root });
      expect([(await one?.("cat /tmp/note"))?.stdout, readFile("temp/one/note")]).toEqual(["kept\n", "kept\n"]);
      expect((await two?.("cat /tmp/note"))?.code).toBe("command_failed");
    },
  );

  test("keeps tools on the PATH working under allowedPaths, and shows nothing else there", async () => {
    const { as, base, at, write, link } = shellSession();
    const script = (data: string) => `#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../${data}"\n`;
    write("tools/bin/one", script("lib/data"), 0o755);
    write("tools/lib/data", "1");
    write("home/.manager/shims/two", script("data"), 0o755);
    write("home/.manager/data", "2");
    link("home/.local/bin/three", write("home/.local/pipx/three/bin/three", script("share/data"), 0o755));
    write("home/.local/pipx/three/share/data", "3");
    for (const file of ["tools/notes", "other/bin/file", "home/.local/share/notes"]) write(file, "s3cret");
    link("root/bin/planted", at("other/bin/file"));
    link("root/swapped", at("other/bin"));
    const folders = ["tools/bin", "home/.manager/shims", "home/.local/bin", "root/bin", "root/swapped"].map(at);
    vi.stubEnv("PATH", [...folders, process.env.PATH].join(":"));
    const run = as("one", { allowedPaths: [base], policy: policyOf({}) });
    expect((await run("one && two && three && git config user.name; grep -rs s3cret ..")).stdout).toBe("123n\n");
  });

  test("passes the SSH agent and the network only where the policy does", async () => {
    const { as, at, write } = shellSession();
    vi.stubEnv("SSH_AUTH_SOCK", at("agent"));
    await listening(at("agent"));
    const { port } = (await listening({ host: "127.0.0.1", port: 0 })).address() as net.AddressInfo;
    write("home/.ssh/known_hosts", " host");
    write("home/.ssh/id", " s3cret");
    const connect = (to: string) => `node -e 'net.connect(${to}).pipe(process.stdout)'`;
    const under = (settings: PolicySettings, command: string) => as("one", { policy: policyOf(settings) })(command);
    const agent = `${connect(`"${at("agent")}"`)}; cat ~/.ssh/*`;
    expect([(await under({}, agent)).stdout, (await under({ sshAgent: true }, agent)).stdout]).toEqual([
      "",
      "reached host",
    ]);
    expect((await under({}, connect(`${port}, "127.0.0.1"`))).stdout).toBe("reached");
    expect((await under({ network: false }, connect(`${port}, "127.0.0.1"`))).hint).toMatch(/policy\.network/);
  });

  test.skipIf(IS_MODEL)(
    "moves a terminal to a new sandbox when a mask falls off, and leaves running what runs",
    async () => {
      const { run, call, write, at } = shellSession({ sandbox: "required", exclude: { secrets: ["*.key"] } });
      const seconds = uniqueSeconds();
      write("root/a.key", "old");
      await run(`MARK=kept; sleep ${seconds} &`, { terminalId: "t" });
      fs.renameSync(write("root/new", "s3cret"), at("root/a.key"));
      expect((await run("grep -r s3cret .; echo $MARK", { terminalId: "t" })).stdout).toBe("kept\n");
      const { processes } = await call("list_processes");
      const { pid } = processes.find(({ command }: { command: string }) => command === `sleep ${seconds}`);
      await call("kill_process", { pid });
      expect(sleepers(seconds)).toBe(0);
    },
  );

  test.runIf(HAS_MOUNTS)("outlives a command that kills all it can see", async () => {
    const { run } = shellSession({ sandbox: "required" });
    // The guard keeps this from ever running outside a sandbox.
    const result = await run("grep -q workgate/launcher /proc/1/cmdline && kill -9 1 $PPID $$");
    expect([result.exitCode, (await run("echo alive")).stdout]).toEqual([137, "alive\n"]);
  });

  test.runIf(HAS_MOUNTS)("takes a server, which shares it with the session's commands and keeps it open", async () => {
    const { run, toolset, confinement, root, write } = shellSession({ sandbox: "auto" });
    const seconds = uniqueSeconds();
    const script = `read line; echo "$line"; cat ${write("state/token", "s3cret")}; exec sleep ${seconds} >&-`;
    const launch = { command: "sh", args: ["-c", script], cwd: root, env: process.env };
    const server = await startConfined("session", confinement, launch);
    onTestFinished(() => server.end(0));
    server.stdin.write("hello\n");
    expect(await text(server.stdout)).toBe("hello\n");
    expect((await run("cat /proc/[0-9]*/cmdline")).stdout).toContain(seconds);
    await toolset.release("session");
    expect(sleepers(seconds)).toBe(1);
    await server.end();
    expect([sleepers(seconds), execSync("ps -A -ww -o command=", { encoding: "utf8" }).includes(root)]).toEqual([
      0,
      false,
    ]);

    const missing = await startConfined("session", confinement, { ...launch, command: "no-such-program" });
    expect((await missing.exited).error).toMatchObject({ code: "ENOENT" });
    await missing.end();
    const unconfined = { ...confinement, policy: createPolicy({ sandbox: "off" }) };
    await expect(startConfined("session", unconfined, launch)).rejects.toMatchObject({ code: "sandbox_unavailable" });
  });
});
