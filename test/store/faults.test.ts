import fs from "node:fs";
import { expect, test } from "vitest";
import { addressOf } from "../../src/session/record.js";
import { mirror, world } from "../support/gateway.js";
import { hostWorld } from "../support/library.js";

const settings = { mcpServers: { m: mirror() } };
const fileOf = (id: string) => `state/sessions/${addressOf(id)}.json`;

test("a damaged session file costs that session alone, and is logged", async () => {
  const { serve, a, write, read, has } = world();
  const { api, pinned, child } = await serve(settings);
  const whole = await pinned({ workingDir: a, id: "whole" });
  const damages: ((text: string) => string)[] = [
    (text) => text.slice(0, 40),
    (text) => text.replace(/"createdAt":\d+/, '"createdAt":1e300'),
    (text) => text.replace('"vars":{"A":"b"}', '"vars":"text"'),
    (text) => text.replace('"tokenHash"', '"tokenHush"'),
  ];
  for (const [index, damage] of damages.entries()) {
    const file = fileOf(`s${index}`);
    const agent = await pinned({ workingDir: a, id: `s${index}`, vars: { A: "b" } });
    write(file, damage(read(file)));
    expect((await api("GET", "/v1/sessions")).body).toMatchObject({ sessions: [{ id: "whole" }] });
    expect([(await agent.call("m__inspect")).status, has(`${file}.damaged`)]).toEqual([401, true]);
    await expect.poll(() => child.log).toContain(`${file}.damaged`);
  }
  expect(await whole.directory()).toBe(a);
});

test("a newer release's session is left alone by every route", async () => {
  const { serve, a, write, read } = world();
  const { api, pinned, agent } = await serve(settings);
  const holder = await pinned({ workingDir: a, id: "s" });
  const newer = read(fileOf("s")).replace('"version":1', '"version":3');
  write(fileOf("s"), newer);
  expect((await api("GET", "/v1/sessions")).body).toEqual({ sessions: [] });
  const attempts = [
    await api("DELETE", "/v1/sessions/s"),
    await api("POST", "/v1/sessions", { workingDir: a, id: "s" }),
  ];
  for (const { status, text } of attempts)
    expect([status, text]).toEqual([503, expect.stringContaining("newer workgate")]);
  expect((await holder.call("m__inspect")).status).toBe(401);
  expect((await (await agent()).call("m__inspect", {}, { session: "s", dir: a })).code).toBe("io_error");
  expect(read(fileOf("s"))).toBe(newer);
});

test("when nothing can be written, changes fail whole, and calls and deletions go on", async () => {
  const { open, runHost, a, b, dir, stateDir } = hostWorld();
  const gateway = await open(settings);
  const { token } = await gateway.sessions.create({ workingDir: a, id: "s" });
  await gateway.sessions.create({ workingDir: a, id: "other" });
  await gateway.close();
  // A limit of 0 on the size of files fails each write as a full disk does.
  const { status, stdout } = await runHost(
    `const { sessions, close } = await (await import("workgate")).createGateway(${JSON.stringify(settings)});
    const session = await sessions.resume("${token}");
    const codeOf = (work) => work.then((result) => result?._meta?.["workgate/error"].code ?? "ok", ({ code }) => code);
    console.log(JSON.stringify([
      await codeOf(sessions.create({ workingDir: "${a}" })),
      await codeOf(sessions.update("s", { workingDir: "${b}" })),
      await codeOf(session.callTool("set_current_directory", { path: "${dir("projects/a/sub")}" })),
      JSON.parse((await session.callTool("m__inspect")).content[0].text).params._meta["agent-working-dir"],
      await codeOf(sessions.delete("other")),
    ]));
    await close();`,
    "ulimit -f 0",
  );
  expect([status, JSON.parse(stdout)]).toEqual([0, ["io_error", "io_error", "io_error", a, "ok"]]);
  expect(fs.readdirSync(`${stateDir}/sessions`)).toEqual([`${addressOf("s")}.json`]);
});

test("a damaged list cache holds up no list, although a crash has left it locked", async () => {
  const w = world();
  const config = w.config({ mcpServers: { m: mirror() } });
  const first = await w.stdio(config);
  await first.toolNames();
  const cached = () => fs.readdirSync(w.dir("state/lists")).filter((name) => name.endsWith(".json"));
  await expect.poll(cached).not.toEqual([]);
  await first.child.crash();
  const file = w.write(`state/lists/${cached()[0]}`, "{");
  // Its holder's id has since been given to a process that lives.
  fs.writeFileSync(`${file}.lock`, String(process.pid));
  expect(await (await w.stdio(config)).toolNames()).toContain("m__echo");
  // The lock is as it was, so nothing has waited for it to become stale.
  expect(fs.readFileSync(`${file}.lock`, "utf8")).toBe(String(process.pid));
  fs.rmSync(`${file}.lock`);
});
