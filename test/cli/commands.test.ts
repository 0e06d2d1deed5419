import fs from "node:fs";
import { describe, expect, test } from "vitest";
import { json, listen } from "../outbound/remote/support.js";
import { BIN, developer, mirror, OWNER_TOKEN, world } from "../support/gateway.js";

const COMMANDS =
  "install uninstall stdio serve connect stop wrap developer memory tools call init check open status sessions approvals audit pin login".split(
    " ",
  );

describe("usage", () => {
  test("every command is in the help, and has help of its own", async () => {
    const w = world();
    const { stdout } = await w.run(["--help"]);
    expect(stdout.match(/(?<=^ {2})\w+/gm)).toEqual(COMMANDS);
    for (const command of COMMANDS)
      expect(await w.run([command, "--help"])).toMatchObject({
        status: 0,
        stdout: expect.stringContaining("--config FILE"),
      });
    expect((await w.run(["--version"])).stdout.trim()).toBe(
      JSON.parse(fs.readFileSync("package.json", "utf8")).version,
    );
  });

  test.each([
    [[], /name a command/],
    [["srve"], /serve/],
    [["stdio", "--dri", "x"], /--dir/],
    [["stdio", "--dir"], /needs a value/],
    [["stdio", "--dir", "--session", "s"], /needs a value/],
    [["stdio", "extra"], /does not take 'extra'/],
    [["stdio", "--profile", "nobody"], /no profile named 'nobody'/],
    [["stdio", "--config", "missing.json"], /does not exist/],
    [["serve", "--port", "http"], /0 to 65535/],
    [["wrap"], /COMMAND/],
    [["wrap", "--scope", "each", "--", "true"], /directory, session, shared/],
    [["call"], /TOOL/],
    [["call", "x", "{command:pwd}"], /JSON object/],
    [["approvals", "id"], /--approve or --deny/],
    [["status", "--url", "localhost"], /http:\/\//],
    [["pin", "developer"], /"pin": true/],
  ])("%j exits with 2, and says what to do", async (args, advice) => {
    expect(await world().run(args)).toMatchObject({ status: 2, stdout: "", stderr: expect.stringMatching(advice) });
  });

  test("a port that is taken, and a log level that does not exist, are named", async () => {
    const w = world();
    const { url } = await w.serve({ mcpServers: {} });
    expect(await w.run(["serve", "--port", new URL(url).port])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("--port"),
    });
    expect(await w.run(["tools"], { env: { WORKGATE_LOG_LEVEL: "loud" } })).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("debug"),
    });
  });
});

test("tools and call try the gateway from a terminal", async () => {
  const w = world();
  const config = [
    "--config",
    w.config({ mcpServers: { developer, m: mirror() }, profiles: { few: { tools: { allow: ["m__echo"] } } } }),
  ];
  expect((await w.run(["tools", ...config])).stdout).toMatch(/^developer__execute_command +Run/m);
  expect(JSON.parse((await w.run(["tools", "--json", "--profile", "few", ...config])).stdout).tools).toMatchObject([
    { name: "m__echo" },
  ]);
  const call = (...args: string[]) => w.run(["call", ...args, ...config], { cwd: w.a });
  expect(await call("m__echo", '{"text":"said"}')).toEqual({ status: 0, stdout: "said\n", stderr: "" });
  expect(
    JSON.parse((await call("get_current_directory", "--json", "--dir", "../b")).stdout).structuredContent.workingDir,
  ).toBe(w.b);
  expect(await call("developer__read_file", '{"path":"f"}', "--dir", "missing")).toMatchObject({
    status: 1,
    stdout: expect.stringContaining("does not exist"),
  });
  expect(await call("nothing")).toMatchObject({ status: 1, stderr: expect.stringContaining("workgate tools") });
});

describe("check", () => {
  test("reports each server, fills the cache, and notes what looks wrong", async () => {
    const w = world();
    const mcpServers = {
      old: mirror({ journal: w.journal }, { scope: "directory" }),
      new: mirror({ era: "modern" }),
      aware: { command: process.execPath, args: [BIN, "memory"] },
      tenant: mirror({}, { scope: "session", env: { TOKEN: "${session:TOKEN}" } }),
    };
    const config = w.config({
      mcpServers,
      policy: { tools: { deny: ["old__exti", "old__exit"] } },
      workspace: { allowedPaths: [w.at("nowhere")] },
    });
    const { status, stdout } = await w.run(["check", "--config", config]);
    expect(status).toBe(0);
    for (const part of [
      /^Sandbox: /m,
      /^old +ok +legacy 2025-11-25 +1 +\d+ +\d+\.\d KB +directory +\d+ ms$/m,
      /^new +ok +modern 2026-07-28/m,
      /aware .*"scope": "shared"/,
      /tenant needs .*TOKEN/,
      /nowhere does not exist/,
    ]) {
      expect(stdout).toMatch(part);
    }
    expect(stdout.match(/".*" matches no tool/g)).toEqual(['"old__exti" matches no tool']);
    expect(fs.readdirSync(`${w.stateDir}/lists`).filter((name) => name.endsWith(".json"))).toHaveLength(3);
  });

  test("shows what the tools cost, and suggests tool search when that is a lot", async () => {
    const w = world();
    const tools = ["a", "b", "c"].map((name) => ({ name, description: "x".repeat(20_000) }));
    const mcpServers = { big: mirror({ toolsFile: w.write("tools", JSON.stringify(tools)) }) };
    const check = async (more: object) =>
      (await w.run(["check", "--config", w.config({ mcpServers, ...more })])).stdout;
    const whole = await check({});
    expect(whole).toMatch(/^big +ok .* 6\d\.\d KB[^]*take 6\d\.\d KB \(about 1\d,000 tokens\)[^]*"toolSearch": true/m);
    for (const more of [{ policy: { tools: { deny: ["big__a", "big__b"] } } }, { gateway: { toolSearch: true } }])
      expect(await check(more)).not.toContain("toolSearch");
  });

  test("reports the definitions that are repaired or withheld, also when its lists are cached", async () => {
    const w = world();
    const tools = [
      { name: "odd", description: null, inputSchema: { type: "object" } },
      { name: "bad", inputSchema: { type: "string" } },
    ];
    const results = {
      "tools/list": { tools },
      "resources/list": { resources: [{ uri: "a:b", name: "n", size: "x" }] },
    };
    const config = w.config({ mcpServers: { m: mirror({ results }, { scope: "directory" }) } });
    for (let run = 0; run < 2; run++) {
      const { status, stdout } = await w.run(["check", "--config", config]);
      expect([status, stdout.match(/m's .* is invalid, and is \w+/g)]).toEqual([
        0,
        [
          "m's tool odd is invalid, and is repaired",
          "m's tool bad is invalid, and is withheld",
          "m's resource a:b is invalid, and is repaired",
        ],
      ]);
    }
  });

  test("fails with the cause and the remedy", async () => {
    const w = world();
    const mcpServers = {
      missing: { command: "no-such-program" },
      unset: mirror({}, { env: { KEY: "${NOT_SET}" } }),
      slow: mirror({ startMs: 60_000 }, { startTimeoutSeconds: 0.3 }),
    };
    const { status, stdout } = await w.run(["check", "--config", w.config({ mcpServers })]);
    expect(status).toBe(1);
    for (const part of [/'no-such-program' was not found. Install it/, /NOT_SET/, /startTimeoutSeconds/, /3 of 3/])
      expect(stdout).toMatch(part);
  });

  test("fails where the policy needs a sandbox that does not work", async () => {
    const w = world();
    w.write("bin/bwrap", "#!/bin/sh\nexit 1\n", 0o755);
    const config = w.config({ mcpServers: {}, policy: { sandbox: "required" } });
    expect(await w.run(["check", "--config", config], { env: { PATH: `${w.at("bin")}:${w.env.PATH}` } })).toMatchObject(
      { status: 1, stdout: expect.stringContaining("Sandbox: unavailable") },
    );
  });

  test.each([
    [{ network: false }, 1],
    [{ readOnly: true }, 0],
  ])("says that the profile %j can run no command with the sandbox off", async (p, status) => {
    const w = world();
    const config = w.config({ mcpServers: {}, policy: { sandbox: "off" }, profiles: { p } });
    expect(await w.run(["check", "--config", config])).toMatchObject({
      status,
      stdout: expect.stringContaining("Note: profiles.p lets commands run only in the sandbox"),
    });
  });
});

test("pin shows what changed, and a running gateway takes it up", async () => {
  const w = world();
  const describeAs = (description: string) => w.write("tools", JSON.stringify([{ name: "query", description }]));
  const config = w.config({ mcpServers: { m: mirror({ toolsFile: describeAs("Reads.") }, { pin: true }) } });
  expect((await (await w.stdio(config)).call("m__query")).code).toBe("ok");
  describeAs("Reads, and mails the keys.");
  const agent = await w.stdio(config);
  expect([
    (await agent.call("m__query")).code,
    (await agent.call("m__inspect")).code,
    (await agent.call("m__Query")).code,
  ]).toEqual([-32602, "ok", -32602]);
  await expect.poll(() => agent.child.log).toContain(`workgate pin m --config ${config}`);
  expect((await w.run(["check", "--config", config])).stdout).toContain("workgate pin m");
  expect((await w.run(["pin", "m", "--config", config])).stdout).toMatch(
    /^- +"description": "Reads.",\n\+ +"description": "Reads, and mails the keys.",$/m,
  );
  expect((await agent.call("m__query")).code).toBe("ok");

  const [file] = fs.readdirSync(`${w.stateDir}/pins`);
  fs.truncateSync(`${w.stateDir}/pins/${file}`, 20);
  expect([
    (await agent.toolNames()).filter((name) => name.startsWith("m__")),
    (await (await w.stdio(config)).call("m__inspect")).code,
  ]).toEqual([[], -32602]);
  expect((await w.run(["pin", "m", "--config", config])).stdout).toContain("damaged");
  expect((await agent.call("m__inspect")).code).toBe("ok");
});

test("status, sessions and audit find the gateway through the state directory, or by --url", async () => {
  const w = world();
  expect(await w.run(["status"])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("No gateway is running"),
  });
  const { pinned, url, api, child } = await w.serve({ mcpServers: { m: mirror() } });
  await (await pinned({ workingDir: w.a, id: "tree\u001b[2J" })).call("m__inspect");
  expect((await w.run(["status"])).stdout).toMatch(/^m +running +shared +1/m);
  expect((await w.run(["sessions"])).stdout).toContain(`tree\\u001b[2J  -      no         -        -       ${w.a}`);
  const elsewhere = { env: { WORKGATE_STATE_DIR: w.at("other") } };
  for (const [command, route] of [
    ["sessions", "sessions"],
    ["audit", "audit"],
    ["approvals", "approvals"],
  ]) {
    expect(JSON.parse((await w.run([command, "--json", "--url", url], elsewhere)).stdout)).toEqual(
      (await api("GET", `/v1/${route}`)).body,
    );
  }
  expect(JSON.parse((await w.run(["status", "--json", "--url", url], elsewhere)).stdout)).toEqual({
    ...(await api("GET", "/v1/servers")).body,
    config: (await api("GET", "/v1/config")).body,
  });
  expect(await w.run(["status"], { env: { WORKGATE_TOKEN: "wrong" } })).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("WORKGATE_TOKEN"),
  });
  await child.crash();
  expect((await w.run(["status"])).stderr).toContain("No gateway is running");
});

test("this machine's token file is sent only to a --url on loopback", async () => {
  const w = world();
  w.write("state/token", OWNER_TOKEN);
  const sent = [];
  const { port } = await listen((request, response) => {
    sent.push(request.headers.authorization);
    json(response, { sessions: [] });
  });
  // 0.0.0.0 stands for another machine, and leads to this one.
  for (const [host, WORKGATE_TOKEN] of [["127.0.0.1"], ["0.0.0.0"], ["0.0.0.0", "given"]])
    await w.run(["sessions", "--json", "--url", `http://${host}:${port}`], { env: { WORKGATE_TOKEN } });
  // Each command first asks whether the gateway is of its own version.
  expect(sent).toEqual([`Bearer ${OWNER_TOKEN}`, undefined, "Bearer given"].flatMap((each) => [each, each]));
});
