import { expect, test } from "vitest";
import { developer } from "../support/gateway.js";
import { hostWorld } from "../support/library.js";

const RUN = "developer__execute_command";
const POLICY = { sandbox: "off", commands: { ask: ["echo"], deny: ["printf"] } } as const;

async function start(config = {}, settings = {}) {
  const w = hostWorld();
  const gateway = await w.open({ policy: POLICY, ...config });
  const session = await gateway.sessions.create({ workingDir: w.a, id: "s", ...settings });
  const lastLine = async () => (await gateway.audit.list({ count: 1 }))[0];
  /** Gives what the session shows of a held command after a change, and then the command's line of the audit. */
  async function shownAfter(command: string, change: () => Promise<unknown>) {
    const running = session.callTool(RUN, { command });
    await expect.poll(() => gateway.approvals.list()).toHaveLength(1);
    await change();
    const { calls } = await gateway.sessions.get("s");
    await gateway.approvals.decide((await gateway.approvals.list())[0].id, true);
    await running;
    return [calls[0].command, (await lastLine()).command];
  }
  return { ...w, gateway, session, lastLine, shownAfter };
}

test("a secret that configure replaces stays masked for the calls that began with it", async () => {
  const configWith = (key: string) => ({
    mcpServers: { developer, unused: { command: "true", env: { API_KEY: key } } },
    policy: POLICY,
  });
  const { gateway, shownAfter } = await start(configWith("the-old-key"));
  const shown = await shownAfter("echo the-old-key", () => gateway.configure(configWith("the-new-key")));
  expect(shown).toEqual(["echo [redacted]", "echo [redacted]"]);
});

test("a server's secret is masked whole, also when it holds a secret of another session's server", async () => {
  const own = (env: object) => ({ command: "sh", args: ["-c", "echo given $GRANT >&2; exit 3"], env });
  const { gateway, session, b } = await start({}, { mcpServers: { own: own({ GRANT: "acme-51HxQ9" }) } });
  await (await gateway.sessions.create({ workingDir: b, mcpServers: { own: own({ KEY: "acme" }) } })).listTools();
  expect((await session.callTool("own__any")).content[0].text).toMatch(/given \[redacted\]$/m);
});

test("a reason that cuts a long command short keeps no part of a secret", async () => {
  const secret = "abcdefghijklmnopqrstuvwxyz0123456789";
  const { session, lastLine } = await start({}, { vars: { KEY: secret } });
  await session.callTool(RUN, { command: `printf ${"x".repeat(160)} ${secret}` });
  expect((await lastLine()).reason).toContain("x [redacted]…");
});

test("values that an update replaces stay masked for the calls that began with them", async () => {
  const { gateway, shownAfter } = await start({}, { env: { TASK: "old-env" }, vars: { KEY: "old-var" } });
  const shown = await shownAfter("echo old-env old-var", () => gateway.sessions.update("s", { env: {}, vars: {} }));
  expect(shown).toEqual(Array(2).fill("echo [redacted] [redacted]"));
});

test("a gateway's secret is masked whole in the audit, also when it holds a value of the session's", async () => {
  const mcpServers = { developer, unused: { command: "true", env: { API_KEY: "sk_test_51HxQ9" } } };
  const { session, lastLine } = await start({ mcpServers }, { env: { NODE_ENV: "test" } });
  await session.callTool(RUN, { command: "true sk_test_51HxQ9" });
  expect((await lastLine()).command).toBe("true [redacted]");
});

test("what a session's server is given is masked in that session's audit, whatever the name", async () => {
  const { session, lastLine } = await start({}, { mcpServers: { own: { command: "true", env: { GRANT: "51HxQ9" } } } });
  await session.callTool(RUN, { command: "true 51HxQ9" });
  expect((await lastLine()).command).toBe("true [redacted]");
});
