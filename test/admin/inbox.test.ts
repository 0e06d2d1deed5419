import { describe, expect, test, vi } from "vitest";
import { developer, mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const RUN = "developer__execute_command";
const never = () => new Promise(() => {});

async function gateway(policy: object, more = {}) {
  const w = inProcessWorld();
  const served = await w.serve({ mcpServers: { developer, m: mirror() }, policy, ...more });
  const waiting = async () => (await served.api("GET", "/v1/approvals")).body.approvals;
  const held = () => vi.waitUntil(async () => (await waiting())[0], { timeout: 20_000 });
  const answer = async (body: object) => served.api("POST", `/v1/approvals/${(await held()).id}`, body);
  const lastLine = async () => (await served.api("GET", "/v1/audit")).body.entries.at(-1);
  const owner = (options = {}) => served.agent({ query: { dir: w.a }, ...options });
  return { ...w, ...served, waiting, held, answer, lastLine, owner };
}

describe("an owner's held call is in the inbox while its agent is asked", () => {
  const policy = { tools: { ask: ["m__wire"] } };

  test("the inbox answers first, and the agent's question is withdrawn", async () => {
    const { owner, held, answer, lastLine } = await gateway(policy);
    const agent = await owner({ answer: never });
    const call = agent.call("m__wire", {}, { meta: { "claudecode/toolUseId": "toolu_1", progressToken: "p" } });
    const approval = await held();
    expect(approval).toMatchObject({ agent: "test", toolCallId: "toolu_1", canRemember: true });
    expect(Date.parse(approval.expiresAt) - Date.parse(approval.createdAt)).toBeCloseTo(300_000, -4);
    await expect.poll(() => agent.heardOf("elicitation/create")).toHaveLength(1);
    expect(agent.heardOf("notifications/progress")).toMatchObject([{ progressToken: "p", progress: 0 }]);
    await answer({ approve: true, by: "ada", reason: "only this once" });
    expect(await call).toMatchObject({ code: "ok", text: expect.stringContaining("said: only this once") });
    expect(agent.heardOf("notifications/cancelled")).toHaveLength(1);
    expect(await lastLine()).toMatchObject({
      agent: "test",
      approvedBy: "ada",
      reason: 'Held by tools.ask: m__wire. Approved by ada: "only this once".',
    });
  });

  test.each([false, true])("the agent answers first, and the call leaves the inbox (modern: %s)", async (modern) => {
    const { owner, held, waiting, api } = await gateway(policy);
    let id = "";
    const agent = await owner({ modern, answer: async () => (({ id } = await held()), { action: "decline" }) });
    expect((await agent.call("m__wire")).code).toBe("approval_denied");
    expect([await waiting(), (await api("POST", `/v1/approvals/${id}`, { approve: true })).status]).toEqual([[], 404]);
  });

  test("a modern agent that answers late gets the outcome of the first answer", async () => {
    const { owner, answer } = await gateway(policy);
    const refuseThenAccept = async () => (await answer({ approve: false, reason: "no" }), { action: "accept" });
    const result = await (await owner({ modern: true, answer: refuseThenAccept })).call("m__wire");
    expect(result).toMatchObject({ code: "approval_denied", text: expect.stringContaining('refused: "no"') });
  });

  test("with approvals.via inbox, the agent is not asked", async () => {
    const { owner, answer } = await gateway(policy, { approvals: { via: "inbox" } });
    const agent = await owner({ answer: () => ({ action: "decline" }) });
    const [result] = await Promise.all([agent.call("m__wire"), answer({ approve: true })]);
    expect([result.code, agent.heardOf("elicitation/create")]).toEqual(["ok", []]);
  });

  test("progress goes on rising while it is held", async () => {
    const { owner, held, answer } = await gateway(policy);
    const agent = await owner();
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    const call = agent.call("m__wire", {}, { meta: { progressToken: "p" } });
    await held();
    vi.advanceTimersByTime(20_000);
    await answer({ approve: true });
    await call.finally(() => vi.useRealTimers());
    const steps = agent.heardOf("notifications/progress").map(({ progress }) => progress);
    expect(steps.length).toBeGreaterThanOrEqual(3);
    expect(steps).toEqual([...new Set(steps)].sort((a, b) => a - b));
  });
});

describe("remember", () => {
  test("holds for that rule and that session, and hides no other rule", async () => {
    const { owner, answer, held, lastLine } = await gateway({ commands: { ask: ["touch", "mkdir"] } });
    const agent = await owner();
    const run = (command: string, session = "one") => agent.call(RUN, { command }, { session });
    await Promise.all([run("touch x"), answer({ approve: true, by: "ada", remember: true })]);
    expect((await run("touch y")).code).toBe("ok");
    expect(await lastLine()).toMatchObject({ approvedBy: "ada", reason: expect.stringContaining("remembered") });
    for (const [command, session, rule] of [
      ["touch z && mkdir d", "one", "mkdir"],
      ["touch z", "two", "touch"],
    ]) {
      const call = run(command, session);
      expect(await held()).toMatchObject({ rule, session });
      await answer({ approve: false });
      expect((await call).code).toBe("approval_denied");
    }
  });

  test("a remembered rule for an argument does not lift one for the tool", async () => {
    const tools = { ask: ["m__echo"] };
    const { owner, answer, held } = await gateway({
      tools,
      arguments: [{ tools: ["m__*"], argument: "to", ask: ["prod"] }],
    });
    const agent = await owner();
    await Promise.all([agent.call("m__wire", { to: "prod" }), answer({ approve: true, remember: true })]);
    expect((await agent.call("m__wire", { to: "prod" })).code).toBe("ok");
    const call = agent.call("m__echo", { to: "prod" });
    expect((await held()).rule).toBe("m__echo");
    await Promise.all([call, answer({ approve: false })]);
  });

  test("a remembered rule for one tool's argument does not lift the like rule for another tool", async () => {
    const rules = ["m__wire", "m__echo"].map((tool) => ({ tools: [tool], argument: "to", ask: ["prod"] }));
    const { owner, answer } = await gateway({ arguments: rules });
    const agent = await owner();
    await Promise.all([agent.call("m__wire", { to: "prod" }), answer({ approve: true, remember: true })]);
    const call = agent.call("m__echo", { to: "prod", text: "" });
    await Promise.race([call, answer({ approve: false })]);
    expect((await call).code).toBe("approval_denied");
  });

  test("is refused for a guarded file, and with a refusal", async () => {
    const { owner, answer, held } = await gateway({});
    const call = (await owner()).call("developer__write_file", {
      path: ".mcp.json",
      content: '{"mcpServers":{"a":{"command":"a"}}}',
    });
    expect((await held()).canRemember).toBe(false);
    for (const approve of [true, false]) expect((await answer({ approve, remember: true })).status).toBe(400);
    await answer({ approve: false });
    expect((await call).code).toBe("approval_denied");
  });
});

describe("the audit's reason", () => {
  test("names the setting, its rule and the command", async () => {
    const policy = { commands: { deny: ["id"] }, tools: { deny: ["m__e*"] } };
    const { owner, lastLine, outside } = await gateway(policy);
    const agent = await owner();
    await agent.toolNames();
    for (const [tool, input, reason] of [
      [RUN, { command: `${"true\n".repeat(600)}id -u` }, /`id -u`.*'id' in commands\.deny/],
      ["m__echo", {}, /'m__e\*' in tools\.deny/],
      ["m__nothing", {}, /No server offers/],
      ["developer__read_file", { path: ".env" }, /policy\.exclude.*: \.env/],
      ["developer__read_file", { path: `${outside}/f` }, /outside.*policy\.paths/],
    ] as const) {
      await agent.call(tool, input);
      expect(await lastLine()).toMatchObject({ decision: "deny", reason: expect.stringMatching(reason) });
    }
  });

  test("tells a refusal from no answer, and from an agent that has gone", async () => {
    const policy = { commands: { ask: ["touch"] } };
    const { owner, answer, held, lastLine } = await gateway(policy);
    const agent = await owner();
    const command = "true && touch x";
    await Promise.all([agent.call(RUN, { command }), answer({ approve: false })]);
    const reason = "Held by commands.ask: touch (`touch x`). Refused by owner.";
    expect(await lastLine()).toMatchObject({ code: "approval_denied", reason });

    const leaving = new AbortController();
    void agent.call(RUN, { command }, { signal: leaving.signal });
    await held();
    leaving.abort();
    await expect.poll(held).toMatchObject({ agentGone: true });
    await agent.exchange("DELETE");
    await expect
      .poll(lastLine)
      .toMatchObject({ code: "cancelled", reason: expect.stringMatching(/The agent has gone/) });

    const hasty = await gateway(policy, { limits: { approvalSeconds: 0.05 } });
    await (await hasty.owner()).call(RUN, { command });
    expect(await hasty.lastLine()).toMatchObject({
      code: "approval_denied",
      reason: expect.stringContaining("Nobody answered"),
    });
  });

  test("is not shown to the model", async () => {
    const { owner } = await gateway({ tools: { deny: ["m__echo"] } }, { gateway: { toolsets: ["audit"] } });
    const agent = await owner();
    await agent.call("m__echo");
    expect((await agent.call("get_audit_log")).wire).not.toContain("tools.deny");
  });
});
