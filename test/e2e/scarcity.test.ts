import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import readline from "node:readline";
import { describe, expect, onTestFinished, test } from "vitest";
import { PipeAgent, WebAgent } from "../support/agent.js";
import { expectAlive, times } from "../support/endurance.js";
import { BIN, developer, mirror, OWNER_TOKEN, world } from "../support/gateway.js";
import { lacks } from "../support/needs.js";

/** Runs the command behind a program that takes something away from it. */
function launchUnder(w: ReturnType<typeof world>, [program, ...prefix]: string[], args: string[], env = {}) {
  const spawned = spawn(program, [...prefix, process.execPath, BIN, ...args], { cwd: w.a, env: { ...w.env, ...env } });
  const [child, exited] = [Object.assign(spawned, { log: "" }), once(spawned, "exit")];
  child.stderr.on("data", (chunk) => (child.log += chunk));
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  return child;
}

describe.skipIf(lacks("bubblewrap"))("a full disk", () => {
  async function onSmallDisk() {
    const w = world();
    const mount = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--size", "262144", "--tmpfs", w.dir("state")];
    const config = w.config({
      mcpServers: { m: mirror({ journal: w.journal }, { concurrency: 1 }), developer },
      policy: { sandbox: "off" },
    });
    const agent = await new PipeAgent(launchUnder(w, mount, ["stdio", "--config", config]), {}).start();
    // The disk exists only for the gateway and its children.
    const onDisk = (line: string) =>
      agent.call("developer__execute_command", { command: `sh ${w.write(`${w.a}/job`, `cd ${w.stateDir}; ${line}`)}` });
    return {
      w,
      agent,
      fill: () => onDisk("cat /dev/zero > filler; ! echo x > more"),
      clear: () => onDisk("rm filler"),
    };
  }

  test("refuses a change that must be stored, runs other calls, and recovers", async () => {
    const { w, agent, fill, clear } = await onSmallDisk();
    const [session, below] = ["named", w.dir("projects/a/below")];
    const move = async () => (await agent.call("set_current_directory", { path: below }, { session })).code;
    expect(await agent.directory({ session })).toBe(w.a);
    expect((await fill()).code).toBe("ok");

    expect(await move()).toBe("io_error");
    expect([await agent.directory({ session }), await agent.directory({ session: "new", dir: w.b })]).toEqual([
      w.a,
      w.b,
    ]);
    await times(100, () => expectAlive(agent, agent.child));
    await expect.poll(() => agent.child.log).toContain("The audit cannot be written");

    await clear();
    expect([await move(), await agent.directory({ session })]).toEqual(["ok", below]);
  });

  test("is named, with the path, when it keeps a sandbox or a background gateway from starting", async () => {
    const w = world();
    const mount = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--size", "4096", "--tmpfs", w.dir("state")];
    const filled = [...mount, "sh", "-c", `cat /dev/zero > ${w.stateDir}/filler; exec "$@"`, "sh"];
    const config = ["--config", w.config({ mcpServers: { developer } })];
    const agent = await new PipeAgent(launchUnder(w, filled, ["stdio", ...config], { TMPDIR: w.stateDir }), {}).start();
    const { text } = await agent.call("developer__execute_command", { command: "true" });
    expect(text).toMatch(new RegExp(`out of disk space \\(.*'${w.stateDir}/`));
    const connect = launchUnder(w, filled, ["connect", ...config]);
    await expect.poll(() => connect.log).toMatch(new RegExp(`disk is full \\(.*'${w.stateDir}/.*Free some space`));
  });

  test("does not cut off an agent that falls behind for a while", async () => {
    const { w, agent, fill } = await onSmallDisk();
    await fill();
    agent.child.stdout.pause();
    const results = times(10, async () => (await agent.call("m__large", { length: 3_000_000 })).text.length);
    await expect.poll(() => w.received("tools/call")).toHaveLength(10);
    agent.child.stdout.resume();
    expect(new Set(await results)).toEqual(new Set([3_000_000]));
  });
});

test.skipIf(lacks("bubblewrap"))("a shortage of descriptors is not taken for a machine without a sandbox", async () => {
  const w = world();
  const dist = (file: string) => JSON.stringify(new URL(`../../dist/${file}`, import.meta.url).href);
  const script = `import fs from "node:fs";
    import { sandboxStatus } from ${dist("sandbox/index.js")};
    import ${dist("sandbox/bubblewrap/index.js")};
    const held = [];
    try { for (;;) held.push(fs.openSync("/dev/null")); } catch {}
    const during = await sandboxStatus().catch(({ code }) => code);
    held.forEach((each) => fs.closeSync(each));
    console.log(JSON.stringify([during, await sandboxStatus()]));`;
  const { stdout } = spawnSync(
    "sh",
    ["-c", 'ulimit -n 100; exec "$@"', "sh", process.execPath, w.write("short.mjs", script)],
    { encoding: "utf8" },
  );
  expect(JSON.parse(stdout)).toEqual(["busy", { available: true }]);
});

test.each([
  ["cut short", (file: string) => fs.truncateSync(file, fs.statSync(file).size >> 1)],
  ["of the wrong shape", (file: string) => fs.writeFileSync(file, '{"version":1,"id":7,"tools":{}}')],
])("state files that are %s cost only what they held", async (_name, damage) => {
  const w = world();
  const config = w.config({ mcpServers: { m: mirror() } });
  const first = await w.serve(config);
  const [lost, kept] = [await first.pinned({ workingDir: w.a }), await first.pinned({ workingDir: w.b })];
  await lost.toolNames();
  first.child.kill("SIGTERM");
  await first.child.exited;
  for (const name of fs.readdirSync(w.stateDir, { recursive: true, encoding: "utf8" })) {
    const file = w.at(`state/${name}`);
    if (fs.statSync(file).isFile() && !w.read(file).includes(kept.session.id)) damage(file);
  }

  const { url, child, api } = await w.serve(config);
  lost.url = kept.url = url;
  expect((await lost.call("m__inspect")).status).toBe(401);
  expect([await kept.directory(), await kept.toolNames()]).toEqual([w.b, expect.arrayContaining(["m__echo"])]);
  expect((await api("GET", "/v1/sessions")).body.sessions.map(({ id }) => id)).toEqual([kept.session.id]);
  expect(child.log).toContain("set aside");
});

describe("more connections than there are descriptors", () => {
  async function limitedTo(descriptors: number) {
    const w = world();
    const config = w.config({ mcpServers: { m: mirror(), d: mirror({}, { scope: "directory" }), developer } });
    const limit = ["sh", "-c", `ulimit -n ${descriptors}; exec "$@"`, "sh"];
    const child = launchUnder(w, limit, ["serve", "--config", config, "--port", "0"], { WORKGATE_LOG_LEVEL: "warn" });
    const url = new URL((await once(readline.createInterface({ input: child.stdout }), "line"))[0].split(" ").at(-1));
    const agent = new WebAgent(`${url.href}?dir=${w.a}`, { token: OWNER_TOKEN });
    onTestFinished(() => agent.sockets.destroy());
    await (await agent.start()).toolNames();
    await expectAlive(agent, child);

    /** Opens idle connections until some are turned away, and gives a function that closes them. */
    async function crowd() {
      let refused = 0;
      const idlers = Array.from({ length: descriptors }, () =>
        net
          .connect(Number(url.port), url.hostname)
          .on("error", () => {})
          .on("close", () => refused++)
          .resume(),
      );
      const leave = () => idlers.forEach((socket) => socket.destroy());
      onTestFinished(leave);
      await expect.poll(() => refused).toBeGreaterThan(0);
      return leave;
    }
    const command = async () => (await agent.call("developer__execute_command", { command: "true" })).code;
    const start = async () => (await agent.call("d__inspect", {}, { dir: w.b })).code;
    return { agent, child, crowd, command, start };
  }

  test("are turned away, and leave enough to start servers and commands", async () => {
    const { crowd, command, start } = await limitedTo(400);
    await crowd();
    expect([await command(), await start()]).toEqual(["ok", "ok"]);
  });

  test("under a limit too low for that, fail what needs a descriptor until they have gone", async () => {
    // Commands start reliably from about 100, and from about 160 also among a crowd.
    const { agent, child, crowd, command, start } = await limitedTo(120);
    expect(await command()).toBe("ok");
    const leave = await crowd();
    expect((await agent.call("m__echo", { text: "still" })).text).toBe("still");
    expect([await command(), await start()]).toEqual([
      expect.not.stringMatching(/^(ok|no answer)$/),
      "server_unavailable",
    ]);
    expect((await agent.call("m__exit")).code).toBe("server_unavailable");

    leave();
    await expect.poll(start).toBe("ok");
    await expect.poll(command).toBe("ok");
    expect((await agent.call("m__echo", { text: "again" })).text).toBe("again");
    expect(child.log).not.toContain("Background work failed");
  });
});
