import fs from "node:fs";
import { describe, expect, test } from "vitest";
import { SANDBOX_MODES, shellSession } from "../../../support/commands.js";

const KEY = "sk-live-4f9a81c2d7e6b350";
const t = { terminalId: "t" };

describe.each(SANDBOX_MODES)("with the sandbox %s", (sandbox) => {
  function project() {
    const session = shellSession({ sandbox });
    session.write("root/.env", `PAYMENT_KEY=${KEY}\nSTAGE=development\n`);
    return session;
  }

  test("programs get the values, and results, progress and terminals do not", async () => {
    const { run, call } = project();
    const loaded = await run(
      `"${process.execPath}" --env-file=.env -p 'process.env.PAYMENT_KEY.length + process.env.STAGE'`,
    );
    expect(loaded.stdout).toBe("24development\n");
    const progress: string[] = [];
    const found = await run("grep -r = . | tee /dev/stderr", {}, { progress: (text) => progress.push(text) });
    const lines = "./.env:PAYMENT_KEY=[redacted]\n./.env:STAGE=development\n";
    expect([found.stdout, found.stderr, progress.join("")]).toEqual([lines, lines, lines + lines]);
    expect(found.text).toContain("programs get the real values");
    expect((await run('set -a; . ./.env; echo "$PAYMENT_KEY"', t)).stdout).toBe("[redacted]\n");
    await call("send_input", { ...t, input: 'echo "typed $PAYMENT_KEY"; sh -c "sleep 300; :" "$PAYMENT_KEY"\n' });
    await expect
      .poll(() => call("read_output", { id: "t" }))
      .toMatchObject({ output: "[redacted]\ntyped [redacted]\n" });
    expect((await call("read_output", { id: "t", search: KEY.slice(0, 12) })).output).toBe("");
    await expect.poll(async () => (await call("list_processes")).text).toContain("sleep 300; : [redacted]");
  });

  test("a value is replaced across chunks, and where long output is cut", async () => {
    const { run, call } = project();
    const progress: string[] = [];
    const slowly = '. ./.env; printf %s "${PAYMENT_KEY:0:9}"; sleep 0.4; echo "${PAYMENT_KEY:9} sk-li"';
    expect((await run(slowly, {}, { progress: (text) => progress.push(text) })).stdout).toBe("[redacted] sk-li\n");
    expect(progress.join("")).toBe("[redacted] sk-li\n");
    expect((await run("printf sk-live", t)).stdout).toBe("sk-live");
    const long = await run('. ./.env; yes "$PAYMENT_KEY" | head -n 50000');
    expect(long.stdout).not.toMatch(/sk-|b350/);
    expect((await call("read_output", { id: long.outputId, search: "4f9a" })).output).toBe("");
  });

  test("a prompt that ends as a secret begins is still shown", async () => {
    const { run, call } = project();
    const { terminalId } = await run("printf 'type yes'; read answer", { background: true });
    await expect.poll(() => call("read_output", { id: terminalId })).toMatchObject({ output: "type yes" });
  });

  test("nested, new, edited and linked files count, and a value that was replaced stays secret", async () => {
    const { run, call, write, link } = project();
    for (let n = 0; n < 60; n++) write(`root/packages/p${n}/src/index.js`, "");
    const { terminalId } = await run('read go; . ./.env; echo "$API_TOKEN"; read stay', { background: true });
    write("root/packages/p59/src/.env.local", "DB_PASSWORD=deep-in-the-tree\n");
    write("root/.env", "API_TOKEN=saved-meanwhile\n");
    write("root/shared/values", "SECRET=behind-a-link\n");
    link("root/packages/.env", "../shared/values");
    await call("send_input", { terminalId, input: "\n" });
    await expect.poll(() => call("read_output", { id: terminalId })).toMatchObject({ output: "[redacted]\n" });
    const { stdout } = await run(`echo ${KEY} deep-in-the-tree behind-a-link`);
    expect(stdout).toBe("[redacted] [redacted] [redacted]\n");
    const made = await run('f=packages/p58/src/.env; echo "KEY=made-$RANDOM" > $f; grep -rh KEY packages/p58');
    expect(made.stdout).toBe("KEY=[redacted]\n");
  });

  test("only excluded files hold secrets, wherever the session can read them", async () => {
    const { run, write, dir, confinement } = project();
    write("root/.env.example", "API_KEY=your-key-here\n");
    write("second/.env", "\ufeffAPI_KEY='of another root'\r\n");
    const wider = { ...confinement, otherRoots: [dir("second")] };
    const { stdout } = await run("echo your-key-here of another root", {}, { confinement: wider });
    expect(stdout).toBe("your-key-here [redacted]\n");
  });
});

test("a sibling worktree's file counts", async () => {
  const { run, write } = shellSession({ sandbox: "off" });
  await run("git init -q && git commit -q --allow-empty -m first && git worktree add -q ../sibling");
  write("sibling/.env", `API_KEY=${KEY}\n`);
  expect((await run("grep -rh KEY ../sibling", {}, { owner: "later" })).stdout).toBe("API_KEY=[redacted]\n");
});

test("a grant of the home directory does not hold up a command, nor hide the folders that are granted by name", async () => {
  const { run, write, dir, at, confinement } = shellSession({ sandbox: "off" });
  for (let n = 0; n < 80; n++) dir(`home/many/${n}`);
  write("home/many/79/deep/.env", "API_KEY=found-in-the-background\n");
  write("home/work/a/b/c/.env", `API_KEY=${KEY}\n`);
  for (const folder of ["home/many/79/deep", "home/work"]) dir(`${folder}/.git`);
  const paths = { ...confinement.policy.paths, readable: [at("home"), at("home/work")] };
  const echo = async (text: string) =>
    (await run(`echo ${text}`, {}, { confinement: { ...confinement, policy: { ...confinement.policy, paths } } }))
      .stdout;
  expect(await echo(KEY)).toBe("[redacted]\n");
  await expect.poll(() => echo("found-in-the-background")).toBe("[redacted]\n");
});

test("a named pipe called .env is not read", async () => {
  const { run, at } = shellSession({ sandbox: "off" });
  await run("mkfifo .env");
  expect([(await run("echo ok")).stdout, fs.statSync(at("root/.env")).isFIFO()]).toEqual(["ok\n", true]);
});

test.skipIf(SANDBOX_MODES.length === 1)(
  "a file that the sandbox hides is not read, so guesses at it tell nothing",
  async () => {
    const { run, write, link } = shellSession({ sandbox: "required", exclude: { secrets: [".env.production"] } });
    link("root/.env", write("elsewhere/.env", "KEY=of-another-session\n"));
    write("root/.env.production", "KEY=masked-value\n");
    expect((await run("echo of-another-session masked-value")).stdout).toBe("of-another-session masked-value\n");
  },
);
