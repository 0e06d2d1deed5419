import { expect, test } from "vitest";
import { mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const REFUSED = "argument_not_allowed";

async function start(rule: object, vars = {}, more = {}) {
  const w = inProcessWorld();
  const policy = { arguments: [{ tools: ["m__inspect"], ...rule }] };
  const served = await w.serve({ mcpServers: { m: mirror() }, policy, ...more });
  const agent = await served.pinned({ workingDir: w.a, id: "s", vars });
  /** Takes the arguments as JSON text, so that keys can repeat. */
  const judge = async (text: string) =>
    (await agent.call("m__inspect", { x: 0 }, { rewrite: (whole) => whole.replace('{"x":0}', () => text) })).code;
  const judgeAll = async (cases: Record<string, string>) => {
    const found = {};
    for (const text of Object.keys(cases)) found[text] = await judge(text);
    expect(found).toEqual(cases);
  };
  return { ...w, ...served, agent, judge, judgeAll };
}

test("under allow, every value that a server might read must match", async () => {
  const { judgeAll, agent } = await start(
    { argument: "repo", allow: ["${session:REPO}", "public/*", "7"] },
    { REPO: "acme/api" },
  );
  await judgeAll({
    '{"repo":"acme/api"}': "ok",
    '{"repo":"acme\\u002fapi"}': "ok",
    '{"repo":["acme/api","public/docs"]}': "ok",
    '{"repo":7}': "ok",
    '{"repo":"acme/api2"}': REFUSED,
    '{"repo":["acme/api","acme/web"]}': REFUSED,
    '{"repo":[["acme/web"]]}': REFUSED,
    '{"repo":[]}': REFUSED,
    '{"repo":null}': REFUSED,
    '{"repo":{"name":"acme/api"}}': REFUSED,
    '{"repo":"acme/api","repo":"acme/web"}': REFUSED,
    '{"repo":"acme/api","Repo":"acme/web"}': REFUSED,
    '{"Repo":"acme/api"}': REFUSED,
    "{}": REFUSED,
  });
  expect((await agent.call("m__inspect", { repo: "other" })).text).not.toContain("acme/api");
  expect((await agent.call("m__echo", { text: "" })).code).toBe("ok");
});

test("a variable is literal text, and one that is missing or empty allows nothing", async () => {
  const { judgeAll, api } = await start({ argument: "repo", allow: ["${session:ORG}/*"] }, { ORG: "a*?" });
  await judgeAll({ '{"repo":"a*?/x"}': "ok", '{"repo":"abc/x"}': REFUSED });
  for (const vars of [{}, { ORG: "" }]) {
    await api("PATCH", "/v1/sessions/s", { vars });
    await judgeAll({ '{"repo":"/x"}': REFUSED, '{"repo":"${session:ORG}/x"}': REFUSED });
  }
});

test("a dotted path leads through objects and lists", async () => {
  const { judgeAll } = await start({ argument: "issue.repo", allow: ["api"] });
  await judgeAll({
    '{"issue":{"repo":"api"}}': "ok",
    '{"issue":[{"repo":"api"},{"repo":"api"}]}': "ok",
    '{"issue":[{"repo":"api"},{}]}': REFUSED,
    '{"issue":{"repo":"api"},"issue.repo":"web"}': REFUSED,
    '{"issue":"{\\"repo\\":\\"api\\"}"}': REFUSED,
    '{"issue":7}': REFUSED,
  });
});

test("deny looks inside objects and at other spellings of a number, and lets a missing argument pass", async () => {
  const { judgeAll } = await start({ argument: "target", deny: ["prod*", "100"] });
  await judgeAll({
    "{}": "ok",
    '{"target":"staging"}': "ok",
    '{"TARGET":"production"}': REFUSED,
    '{"target":{"names":["prod"]}}': REFUSED,
    '{"target":1e2}': REFUSED,
  });
});

test("ask holds the call for the host, who can look at one session's calls", async () => {
  const { judge, api } = await start({ argument: "branch", ask: ["main"] });
  expect(await judge('{"branch":"topic"}')).toBe("ok");
  const held = judge('{"branch":"main"}');
  const waiting = async (session: string) => (await api("GET", `/v1/approvals?session=${session}`)).body.approvals;
  await expect.poll(() => waiting("s")).toMatchObject([{ rule: "branch: main", arguments: { branch: "main" } }]);
  expect(await waiting("other")).toEqual([]);
  await api("POST", `/v1/approvals/${(await waiting("s"))[0].id}`, { approve: true });
  expect(await held).toBe("ok");
});

test("tool search is no way round a rule", async () => {
  const { agent } = await start({ argument: "repo", allow: ["api"] }, {}, { gateway: { toolSearch: true } });
  const call = async (repo: string) =>
    (await agent.call("call_tool", { name: "m__inspect", arguments: { repo } })).code;
  expect([await call("api"), await call("web")]).toEqual(["ok", REFUSED]);
});

test("a session that has used its calls is told when to try again, and troubles no other", async () => {
  const w = inProcessWorld();
  const { agent } = await w.serve({ mcpServers: { m: mirror() }, policy: { limits: { callsPerMinute: 2 } } });
  const client = await agent();
  const call = (session: string) => client.call("m__echo", { text: "" }, { session, dir: w.a });
  const answers = await Promise.all([call("one"), call("one"), call("one"), call("two")]);
  expect(
    answers
      .slice(0, 3)
      .map(({ code }) => code)
      .sort((one, other) => one.localeCompare(other)),
  ).toEqual(["busy", "ok", "ok"]);
  expect(answers[3].code).toBe("ok");
  expect(answers.find(({ code }) => code === "busy").text).toMatch(/callsPerMinute.*Try again in \d+ s/);
  expect(await client.toolNames({ session: "one" })).toContain("m__echo");
});

test.each([false, true])(
  "a profile applies to its directories, however the agent comes (modern: %s)",
  async (modern) => {
    const w = inProcessWorld();
    const link = w.link("private", w.a);
    const { agent, pinned } = await w.serve({
      mcpServers: { m: mirror() },
      workspace: { allowedPaths: [w.projects], defaultDir: w.b },
      profiles: { private: { appliesTo: [link], tools: { deny: ["m__echo"] } }, other: {} },
    });
    const offers = async (client, options = {}) => [
      (await client.toolNames(options)).includes("m__echo"),
      (await client.call("m__echo", { text: "" }, options)).code === "ok",
    ];
    const [yes, no] = [
      [true, true],
      [false, false],
    ];
    expect(await offers(await agent({ modern }), { dir: w.b })).toEqual(yes);
    expect(await offers(await agent({ modern }), { dir: w.dir("projects/a/deep") })).toEqual(no);
    // A modern agent cannot be asked for its roots in the course of a list, so there only the call is refused.
    for (const roots of [[w.a], [w.b, w.a]])
      expect(await offers(await agent({ modern, roots }))).toEqual([modern, false]);
    expect(await offers(await agent({ modern, query: { dir: w.a, profile: "other" } }))).toEqual(no);
    expect(await offers(await pinned({ workingDir: w.a }, { modern }))).toEqual(no);

    for (const [from, to] of [
      [w.a, w.b],
      [w.b, w.a],
    ]) {
      const mover = await agent({ modern, query: { dir: from, session: from } });
      expect((await mover.call("set_current_directory", { path: to })).code).toBe("ok");
      expect(await offers(mover)).toEqual(no);
    }
  },
);
