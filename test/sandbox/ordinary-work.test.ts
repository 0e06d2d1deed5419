import { describe, expect, test } from "vitest";
import { lacks } from "../support/needs.js";
import { scatter, sleepers, uniqueSeconds } from "../support/processes.js";
import { HAS_MOUNTS } from "./back-end.js";
import { hosted, USERS } from "./hosted.js";

describe.skipIf(lacks("sandbox")).each(USERS)("in a sandbox, as %s", (user) => {
  test("npm installs a local tarball, through a cache of that root's own", async () => {
    const { ok, outside, has } = hosted(user);
    await outside(`mkdir -p app/lib other && cd app && echo {} > package.json && cd lib
      echo '{"name":"lib","version":"1.0.0"}' > package.json && echo 'module.exports = 42' > index.js`);
    await ok("app", "npm pack ./lib && npm install --offline --no-audit ./lib-1.0.0.tgz");
    expect(await ok("app", `node -p 'require("lib")'; ls "$npm_config_cache"`)).toMatch(/^42\n_cacache/);
    expect([await ok("other", 'ls "$XDG_CACHE_HOME"'), has("home/.npm"), has("home/.cache/npm")]).toEqual([
      "",
      false,
      false,
    ]);
  });

  test("a Python virtual environment is made and used", async () => {
    const { ok, outside, at } = hosted(user, () => ["/usr/bin"]);
    await outside("mkdir app");
    await ok("app", "python3 -m venv --without-pip .venv");
    const prefix = await ok("app", "source .venv/bin/activate && python -c 'import sys; print(sys.prefix)'");
    expect(prefix).toBe(`${at("src/app/.venv")}\n`);
    await ok(
      "app",
      ".venv/bin/python -c 'from concurrent.futures import ProcessPoolExecutor as P; P(1).submit(int).result()'",
    );
  });

  test("mktemp and a terminal work, also on a read-only root", async () => {
    const { ok, outside, at } = hosted(user);
    await outside("mkdir app");
    expect(await ok("app", 'dirname "$(mktemp -d)"', { readOnly: true }, { tty: true })).toContain(at("temp/app-tmp"));
  });

  test.runIf(HAS_MOUNTS).each([true, false])(
    "a server that one call starts, the next reaches and ends (network: %s)",
    async (network) => {
      const { ok, outside } = hosted(user);
      const run = (command: string) => ok("app", command, { sandbox: "required", network });
      await outside("mkdir app other");
      const server = `const server = http.createServer((_, response) => response.end("hello"));
      server.listen(0, "127.0.0.1", () => fs.writeFileSync("port", String(server.address().port)))`;
      const pid = Number(await run(`node -e '${server}' > log 2>&1 & echo $!`));
      await run("until [ -s port ]; do sleep 0.05; done");
      expect(await run(`node -e "fetch('http://127.0.0.1:$(cat port)').then((r) => r.text()).then(console.log)"`)).toBe(
        "hello\n",
      );
      expect(await ok("other", "cat /proc/[0-9]*/cmdline")).not.toContain("createServer");
      await run(`kill ${pid} && while kill -0 ${pid}; do sleep 0.05; done`);
    },
  );

  test("eight worktrees commit at once, while one of them and the main checkout prune", async () => {
    const { ok, outside } = hosted(user);
    const names = Array.from({ length: 8 }, (_, n) => `tree${n}`);
    await outside(`git init -q main && cd main && git commit -q --allow-empty -m first
      for name in ${names.join(" ")}; do git worktree add -q -b $name ../$name; done`);
    const commits = "for n in 1 2 3 4 5; do echo $n > file && git add file && git commit -qm $n || exit; done";
    const prunes = "for n in 1 2 3 4 5; do git worktree prune 2>&1 || exit; done";
    const said = await Promise.all([
      ok("main", prunes),
      ok("tree0", prunes),
      ...names.map((name) => ok(name, commits)),
    ]);
    expect(said.join("")).toBe("");
    await ok("tree1", "git checkout -qb next && echo x > file && git stash -q && git pack-refs --all && git gc -q");
    const counts = await outside(
      `for name in ${names.join(" ")}; do git -C $name rev-list --count HEAD; done; git -C main fsck`,
    );
    expect(counts).toBe("6\n".repeat(8));
  });

  test("masks hold after git's configuration or a secret is saved again from outside", async () => {
    const { run, outside, read } = hosted(user);
    const policy = { sandbox: "required" as const, exclude: { secrets: ["*.key"] } };
    const attempt = () =>
      run("app", "git config core.fsmonitor planted; grep -r s3cret --exclude-dir=.git .; echo tried", policy);
    await outside("git init -q app && mkdir -p app/deep/er && echo s3cret > app/deploy.key");
    const saves = [
      "true",
      "git config one.two three",
      "echo s3cret > new && mv new deploy.key",
      "for n in 1 2; do rm deploy.key; echo s3cret > deploy.key; done",
      "echo s3cret > deep/er/later.key",
    ];
    for (const save of saves) {
      await outside(`cd app && ${save}`);
      expect([(await attempt()).stdout, read("src/app/.git/config").includes("planted")]).toEqual(["tried\n", false]);
    }
  });

  test("a secret does not get out by a moved or locked folder", async () => {
    const { run, ok, outside } = hosted(user);
    const policy = { sandbox: "required" as const, exclude: { secrets: ["/conf/prod/key"] } };
    await outside("mkdir -p app/conf/prod && echo s3cret > app/conf/prod/key");
    await run("app", "mv conf open; mv conf/prod conf/open; ln conf/pro?/k?y alias", policy);
    await ok("app", `touch f && node -e 'fs.renameSync("f", "conf/prod/f")' && chmod 0 conf`, policy);
    expect((await run("app", "chmod 700 conf; grep -r s3cret .", policy)).stdout).toBe("");
    await outside("chmod 700 app/conf");
  });

  test("nothing is left after SIGKILL", async () => {
    const { ok, outside, child, execPath } = hosted(user);
    const seconds = uniqueSeconds();
    await outside(`mkdir app; sleep ${seconds} &`);
    await ok("app", `(${scatter(seconds, execPath)}) &`);
    await expect.poll(() => sleepers(seconds)).toBe(5);
    child.kill("SIGKILL");
    await expect.poll(() => [child.signalCode, sleepers(seconds)]).toEqual(["SIGKILL", 0]);
  });

  test.runIf(HAS_MOUNTS)("ssh accepts the system's configuration, and no mount can be undone", async () => {
    const { ok, run, outside } = hosted(user);
    await outside("mkdir app other && echo s3cret > other/file");
    await ok("app", "! command -v ssh || ssh -G example.invalid");
    expect(
      (await run("app", "umount -l ..; mount -o remount,rw /; cat ../other/file; touch ~/planted")).stderr,
    ).toMatch(/No such file[^]*Read-only file system/);
  });
});

test.runIf(HAS_MOUNTS)(
  "where bwrap does not work, auto warns once with the remedy, and what needs a sandbox does not run",
  async () => {
    const { run, ok, outside, has, warnings } = hosted(USERS[0] ?? "", ({ write, at }) => {
      write("broken/bwrap", "#!/bin/sh\necho not-today >&2; exit 1\n", 0o755);
      return [at("broken")];
    });
    await outside("mkdir app");
    for (const policy of [{ sandbox: "required" as const }, { network: false }, { readOnly: true }]) {
      expect((await run("app", "touch ran", policy)).code).toBe("sandbox_unavailable");
    }
    expect(has("src/app/ran")).toBe(false);
    for (const command of ["true", "touch ran"]) await ok("app", command, {});
    expect([has("src/app/ran"), warnings]).toEqual([
      true,
      [expect.stringMatching(/Linux.*workgate|not-today.*restart/)],
    ]);
  },
);

test
  .runIf(process.platform === "linux")
  .each(["echo 'bwrap: Creating new namespace failed: Resource temporarily unavailable' >&2; exit 1", "kill -9 $$"])(
  "a trial of the sandbox that fails for want of resources lets nothing run unconfined: %s",
  async (script) => {
    const { run, outside, has } = hosted(USERS[0] ?? "", ({ write, at }) => {
      write("short/bwrap", `#!/bin/sh\n${script}\n`, 0o755);
      return [at("short")];
    });
    await outside("mkdir app");
    expect([(await run("app", "touch ran", {})).code, has("src/app/ran")]).toEqual(["busy", false]);
  },
);
