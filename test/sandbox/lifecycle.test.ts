import { spawnSync } from "node:child_process";
import fs from "node:fs";
import { describe, expect, test, vi } from "vitest";
import { findProgram } from "../../src/platform/programs.js";
import { createPolicy, type PolicySettings } from "../../src/policy/policy.js";
import { holdSandbox, startConfined } from "../../src/sandbox/index.js";
import { shellSession } from "../support/commands.js";
import { lacks } from "../support/needs.js";
import { sleepers, uniqueSeconds } from "../support/processes.js";
import { hosted, USERS } from "./hosted.js";

const OWN_LOOPBACK: PolicySettings = { sandbox: "required", network: false };
/** A development server that reads and writes the file that a request names, and says how that went. */
const SERVER = `
const fs = require("fs");
require("http").createServer(({ method, url }, response) => {
  try {
    response.end(method === "GET" ? "read:" + fs.readFileSync("." + url) : (fs.appendFileSync("." + url, "#"), "written"));
  } catch (error) {
    response.end(error.code);
  }
}).listen(3000, "127.0.0.1");`;
const ask = (file: string, method = "GET") =>
  `f=${file}; curl -s --noproxy '*' --retry 20 --retry-delay 1 --retry-connrefused -X ${method} "http://127.0.0.1:3000/$f"`;
const VIEW = "readlink /proc/self/ns/mnt";

/** A repository in which the server runs. */
async function serving(user: string, policy: PolicySettings) {
  const host = hosted(user);
  await host.outside("git init -q a && mkdir more && cd a && echo page > page && echo s3cret > old.pem");
  host.write("src/a/server.cjs", SERVER);
  const pid = (await host.ok("a", `${host.execPath} server.cjs >/dev/null 2>&1 & echo $!`, policy)).trim();
  expect(await host.ok("a", ask("page"), policy)).toBe("read:page\n");
  return { ...host, pid };
}

describe.skipIf(lacks("bubblewrap")).each(USERS)("a session's sandboxes, for %s", (user) => {
  const secrets = { ...OWN_LOOPBACK, exclude: { secrets: ["*.pem"] } };

  test("lays a mask again that fell off, also for what already runs, and keeps the sandbox", async () => {
    const { ok, outside, pid } = await serving(user, secrets);
    const view = await ok("a", VIEW, secrets);
    await outside("cd a && git config user.name other && echo s3cret > saved && mv saved old.pem");
    expect(await ok("a", VIEW, secrets)).toBe(view);
    expect(await ok("a", ask(".git/config", "PUT"), secrets)).toBe("EROFS");
    expect(await ok("a", ask("old.pem"), secrets)).toBe("read:");
    expect(await ok("a", ask("old.pem", "PUT"), secrets)).toBe("EROFS");
    expect(await ok("a", `git config user.name; kill ${pid}`, secrets)).toBe("other\n");
  });

  test("lets a later sandbox reach and signal what an earlier one runs, but not get around its own masks", async () => {
    const { ok, run, outside, pid, at } = await serving(user, secrets);
    const view = await ok("a", VIEW, secrets);
    await outside(
      "cd a && git config user.name other && mkdir keys.pem && echo s3cret | tee new.pem 'a b.pem' > keys.pem/key; mkfifo pipe.pem",
    );
    expect(await ok("a", VIEW, secrets)).not.toBe(view);
    expect(await ok("a", ask("page"), secrets)).toBe("read:page\n");
    expect(await ok("a", ask("new.pem"), secrets)).toBe("read:");
    expect(await ok("a", ask("pipe.pem"), secrets)).toBe("read:");
    expect(await ok("a", ask("keys.pem/key"), secrets)).toBe("ENOENT");
    expect(await ok("a", ask(".git/config", "PUT"), secrets)).toBe("EROFS");
    for (const earlier of ["1", pid]) {
      const through = await run("a", `p=/proc/${earlier}/root; cat "$p${at("src/a/page")}"`, secrets);
      expect(through).toMatchObject({ stdout: "", stderr: expect.stringContaining("Permission denied") });
    }
    await ok("a", `kill ${pid}; while kill -0 ${pid} 2>/dev/null; do sleep 0.05; done`, secrets);
  });

  test("keeps an earlier sandbox out of a later one's view, and gives both the same rights", async () => {
    const { ok, run, outside, at } = hosted(user);
    await outside("mkdir a more; echo more > more/file");
    const wider = { ...OWN_LOOPBACK, paths: { readable: [at("src/more")] } };
    const rights = "id -u; id -g; grep -E '^(CapEff|CapPrm|NoNewPrivs)' /proc/self/status";
    const first = await ok("a", rights, OWN_LOOPBACK);
    expect(await ok("a", rights, wider)).toBe(first);
    const pid = (await ok("a", "sleep 300 >/dev/null 2>&1 & echo $!", wider)).trim();
    const through = await run(
      "a",
      `kill -0 ${pid} && p=/proc/${pid}/root && cat "$p${at("src/more/file")}"`,
      OWN_LOOPBACK,
    );
    expect(through).toMatchObject({ stdout: "", stderr: expect.stringContaining("Permission denied") });
  });

  test("gives each session its own loopback, with one proxy for all its sandboxes", async () => {
    const policy: PolicySettings = { sandbox: "required", network: { allow: [] } };
    const { ok, run, outside, at } = await serving(user, policy);
    await outside("mkdir b");
    expect((await run("b", "curl -s --noproxy '*' http://127.0.0.1:3000/", policy)).exitCode).toBe(7);
    const refused = "curl -s --noproxy '' http://127.0.0.2:9/";
    for (const each of [policy, { ...policy, paths: { readable: [at("src/more")] } }]) {
      expect(await ok("a", ask("page"), each)).toBe("read:page\n");
      expect(await ok("a", refused, each)).toContain("network.allow");
    }
  });

  test("ends every sandbox with the gateway", async () => {
    const { ok, outside, at, child } = hosted(user);
    await outside("mkdir a more");
    const seconds = uniqueSeconds();
    const daemon = `env -i setsid sleep ${seconds} >/dev/null 2>&1 &`;
    await ok("a", daemon);
    await ok("a", daemon, { sandbox: "required", paths: { readable: [at("src/more")] } });
    await vi.waitFor(() => expect(sleepers(seconds)).toBe(2), 5000);
    child.kill("SIGKILL");
    await vi.waitFor(() => expect(sleepers(seconds)).toBe(0), 5000);
  });

  test.skipIf(spawnSync("prlimit", ["--version"]).status !== 0)(
    "says so when descriptors run out, and works again once there are some",
    async () => {
      const { ok, run, outside, child } = hosted(user);
      await outside("mkdir a b");
      await ok("a", "true");
      const setLimit = (count: number) =>
        expect(
          spawnSync("prlimit", [`--pid=${child.pid}`, `--nofile=${count}:`], {
            uid: fs.statSync(`/proc/${child.pid}`).uid,
            gid: fs.statSync(`/proc/${child.pid}`).gid,
          }).status,
        ).toBe(0);
      const open = fs.readdirSync(`/proc/${child.pid}/fd`).length;
      const failures = [];
      for (let spare = 0; spare < 24; spare++) {
        setLimit(open + spare);
        const result = await run("b", "true");
        if (!result.success) failures.push(JSON.stringify(result));
      }
      setLimit(1024);
      expect(failures.length).toBeGreaterThan(0);
      for (const failure of failures) {
        expect(failure).toMatch(/out of file descriptors.*ulimit -n/);
        expect(failure).not.toContain("policy.sandbox");
      }
      await ok("b", "true");
    },
  );
});

describe.runIf(USERS.includes("root")).skipIf(lacks("bubblewrap"))("root's sandboxes", () => {
  test("can work with the files of other owners", async () => {
    const { ok, outside, at } = hosted("root");
    await outside("mkdir a more; echo one > a/file; chown 1234:1234 a/file; chmod 600 a/file");
    for (const policy of [OWN_LOOPBACK, { ...OWN_LOOPBACK, paths: { readable: [at("src/more")] } }]) {
      expect(await ok("a", "echo two >> file && cp -p file copy && stat -c %u:%g copy", policy)).toBe("1234:1234\n");
    }
  });

  test("share a loopback but no processes where there are no user namespaces", async () => {
    const bwrap = findProgram("bwrap");
    const { ok, outside, at } = hosted("root", ({ write, dir }) => {
      const refuse = `case " $* " in *" --unshare-user "*) echo 'bwrap: No space left on device' >&2; exit 1 ;; esac`;
      fs.chmodSync(write("bin/bwrap", `#!/bin/sh\n${refuse}\nexec ${bwrap} "$@"\n`), 0o755);
      return [dir("bin")];
    });
    await outside("mkdir a more");
    const namespaces = async (policy: PolicySettings) =>
      (await ok("a", "readlink /proc/self/ns/{net,pid}", policy)).split("\n");
    const first = await namespaces(OWN_LOOPBACK);
    const second = await namespaces({ ...OWN_LOOPBACK, paths: { readable: [at("src/more")] } });
    expect([second[0] === first[0], second[1] === first[1]]).toEqual([true, false]);
  });
});

describe.skipIf(lacks("bubblewrap"))("a session's sandboxes", () => {
  const git = (root: string, ...args: string[]) => expect(spawnSync("git", args, { cwd: root }).status).toBe(0);

  test("keep every terminal and its shell while the user configures git", async () => {
    const { run, root } = shellSession({ sandbox: "required" });
    git(root, "init", "-q");
    const shells = [];
    for (let count = 0; count < 20; count++) {
      shells.push((await run("echo $$", { terminalId: `t${count}` })).stdout);
      git(root, "config", "user.name", `n${count}`);
    }
    expect(await run("echo $$; git config user.name", { terminalId: "t0" })).toMatchObject({
      stdout: `${shells[0]}n19\n`,
    });
  });

  test("mask a replaced file again for what runs, without waiting for a command", async () => {
    const { run, root, write, read, at } = shellSession({ sandbox: "required", exclude: { secrets: ["*.pem"] } });
    write("root/key.pem", "old");
    // It reports what it reads, once the flag shows that the file has been replaced.
    const report =
      'f=key.p; until [ -e flag ]; do sleep 0.02; done; while sleep 0.02; do echo "[$(cat ${f}em)]" >> seen; done';
    await run(report, { background: true });
    fs.renameSync(write("root/saved", "new"), at("root/key.pem"));
    fs.writeFileSync(`${root}/flag`, "");
    await vi.waitFor(() => expect(read("root/seen")).toMatch(/\[\]\n$/), 5000);
  });

  test("protect a repository that the user has made anew", async () => {
    const { run, root, has } = shellSession({ sandbox: "required" });
    git(root, "init", "-q");
    await run("true");
    fs.rmSync(`${root}/.git`, { recursive: true });
    git(root, "init", "-q");
    await run("d=.git; mv $d moved");
    expect([has("root/.git/config"), has("root/moved")]).toEqual([true, false]);
  });

  test("go on after a command has killed all that it can", async () => {
    const { run, as, dir } = shellSession({ sandbox: "required" });
    const later = as("session", { policy: createPolicy({ sandbox: "required", paths: { readable: [dir("more")] } }) });
    await run("true");
    // In the sandbox, this reaches the session's own processes alone.
    await later('[ "$(tr "\\0" " " </proc/1/cmdline | grep -c workgate/launcher)" = 1 ] && kill -9 -1');
    await vi.waitFor(async () => expect(await later("echo on")).toMatchObject({ stdout: "on\n" }), 5000);
    expect(await run("echo on")).toMatchObject({ stdout: "on\n" });
  });

  test("end the daemons of a sandbox that a new policy forbids, and no others", async () => {
    const { run, as, dir, confinement } = shellSession({ sandbox: "required" });
    const wider = as("session", { policy: createPolicy({ sandbox: "required", paths: { writable: [dir("more")] } }) });
    const [kept, forbidden] = [uniqueSeconds(), uniqueSeconds()];
    await wider(`env -i setsid sleep ${forbidden} >/dev/null 2>&1 &`);
    await run(`env -i setsid sleep ${kept} >/dev/null 2>&1 &`);
    await vi.waitFor(() => expect([sleepers(kept), sleepers(forbidden)]).toEqual([1, 1]), 5000);
    const hold = holdSandbox("session");
    await hold.closeForbidden(confinement);
    await hold.release();
    expect([sleepers(kept), sleepers(forbidden)]).toEqual([1, 0]);
    expect(await run("echo on")).toMatchObject({ stdout: "on\n" });
  });

  test("share their loopback with a server whose view differs", async () => {
    const { run, confinement, root, dir } = shellSession(OWN_LOOPBACK);
    const own = (await run("readlink /proc/self/ns/net")).stdout;
    const policy = createPolicy({ ...OWN_LOOPBACK, paths: { readable: [dir("more")] } });
    const launch = { command: "readlink", args: ["/proc/self/ns/net"], cwd: root, env: process.env };
    const server = await startConfined("session", { ...confinement, policy }, launch);
    expect(String(await server.stdout.toArray())).toBe(own);
    expect(own.trim()).not.toBe(fs.readlinkSync("/proc/self/ns/net"));
    await server.end();
  });
});
