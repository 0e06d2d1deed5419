import fs from "node:fs";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { MIRROR, mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { bothEras, ERAS, inspect } from "../support/relay.js";

const rootsSeenBy = async (agent, server: string, options) =>
  (await agent.call(`${server}__ask`, { request: { method: "roots/list" } }, options)).json.result?.roots.map(
    ({ uri }) => uri,
  );

test.each(ERAS)("a %s server gets what its scope promises", async (era) => {
  const w = inProcessWorld();
  const mcpServers = Object.fromEntries(
    ["shared", "directory", "session"].map((scope) => [scope, mirror({ era }, { scope })]),
  );
  const agent = await w.stdio({ mcpServers }, { env: { AGENT_SESSION_ID: "inherited" } });
  expect((await agent.call("shared__echo", { text: "" })).code).toBe("ok");
  for (const scope of ["directory", "session"])
    expect((await agent.call(`${scope}__echo`)).code).toBe("directory_not_set");

  const callers = [
    { session: "1", dir: w.a },
    { session: "2", dir: w.a },
    { session: "3", dir: w.b },
  ];
  for (const [scope, processes] of Object.entries({ shared: 1, directory: 2, session: 3 })) {
    const seen = await Promise.all([...callers, ...callers].map((caller) => inspect(agent, caller, scope)));
    expect(new Set(seen.map(({ pid }) => pid)).size).toBe(processes);
    for (const [index, { session, dir }] of callers.entries()) {
      const { cwd, env, params } = seen[index];
      const roots = (await rootsSeenBy(agent, scope, { session })) ?? [];
      expect(params._meta["agent-working-dir"]).toBe(dir);
      expect([cwd, env.GOOSE_WORKING_DIR, roots]).toEqual(
        scope === "shared" ? [w.stateDir, undefined, []] : [dir, dir, [pathToFileURL(dir).href]],
      );
      expect(env.AGENT_SESSION_ID).toBe(scope === "session" ? session : undefined);
    }
  }
});

test("placeholders become one literal value each, and an explicit cwd wins", async () => {
  const w = inProcessWorld();
  const root = w.dir("projects/it's $& ${HOME} 漢");
  const below = w.dir(`${root}/sub dir`);
  const args = [MIRROR, "{}", "${workingDir}", "--root=${root}", "${sessionId}"];
  const m = { command: process.execPath, args, env: { FILE: "${workingDir}/x" }, cwd: "${root}", scope: "session" };
  const fixed = mirror({}, { scope: "directory", cwd: w.outside });
  const agent = await w.stdio({ mcpServers: { m, fixed } }, { args: ["--dir", root, "--session", "${root}; x"] });
  await agent.call("set_current_directory", { path: below });
  expect(await inspect(agent)).toMatchObject({
    cwd: root,
    argv: [below, `--root=${root}`, "${root}; x"],
    env: { FILE: `${below}/x` },
  });
  const nested = await inspect(agent, {}, "fixed");
  expect(nested).toMatchObject({ cwd: w.outside, env: { GOOSE_WORKING_DIR: below } });
  expect((await inspect(agent, { session: "other", dir: below }, "fixed")).pid).not.toBe(nested.pid);
});

test("pathMap changes _meta, roots and the variable, by the longest whole prefix, and nothing else", async () => {
  const w = inProcessWorld();
  const pathMap = { [w.projects]: "/all", [w.a]: "/workspace" };
  const mcpServers = bothEras({}, { scope: "directory", pathMap, env: { HERE: "${workingDir}" } });
  const agent = await w.stdio({ mcpServers });
  const dir = w.dir("projects/a/my pkg");
  for (const server of ERAS) {
    expect((await agent.call(`${server}__inspect`, { path: dir }, { dir })).json).toMatchObject({
      cwd: dir,
      env: { GOOSE_WORKING_DIR: "/workspace/my pkg", HERE: dir },
      params: { arguments: { path: dir }, _meta: { "agent-working-dir": "/workspace/my pkg" } },
    });
    expect(await rootsSeenBy(agent, server, { dir })).toEqual(["file:///workspace/my%20pkg"]);
  }
  for (const [given, seen] of [
    [w.dir("projects/ab"), "/all/ab"],
    [w.outside, w.outside],
  ])
    expect((await inspect(agent, { dir: given }, "legacy")).params._meta["agent-working-dir"]).toBe(seen);
});

test("a server inherits the base variables and those it names, and never the gateway's or a session's", async () => {
  const w = inProcessWorld();
  const base = { LC_TIME: "C", TZ: "UTC", https_proxy: "http://127.0.0.1:9", SSL_CERT_DIR: w.outside };
  const env = {
    ...base,
    API_KEY: "k",
    AWS_REGION: "r",
    GOOSE_WORKING_DIR: w.a,
    AGENT_SESSION_ID: "s",
    CLAUDE_PROJECT_DIR: w.a,
  };
  const mcpServers = {
    m: mirror({}, { inheritEnv: ["AWS_*"], env: { TZ: "GMT" } }),
    all: mirror({}, { inheritEnv: ["*"] }),
  };
  const agent = await w.stdio({ mcpServers }, { env });
  const [some, all] = [(await inspect(agent)).env, (await inspect(agent, {}, "all")).env];
  expect(some).toMatchObject({ ...base, TZ: "GMT", HOME: w.home, AWS_REGION: "r" });
  expect([some.API_KEY, all.API_KEY]).toEqual([undefined, "k"]);
  expect(Object.keys({ ...some, ...all }).filter((name) => /^(WORKGATE|GOOSE|AGENT|CLAUDE)_/.test(name))).toEqual([]);
});

test("a directory that is made again gets a new instance", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio({ mcpServers: { m: mirror({}, { scope: "directory" }) } }, { args: ["--dir", w.a] });
  const before = await inspect(agent);
  fs.rmdirSync(w.a);
  expect((await agent.call("m__inspect")).code).toBe("directory_invalid");
  fs.mkdirSync(w.a);
  const after = await inspect(agent);
  expect([after.cwd, after.pid === before.pid]).toEqual([w.a, false]);
});
