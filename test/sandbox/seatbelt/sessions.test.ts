// What a session gets under Seatbelt in the place of mounts and namespaces.
import "./use-model.js";
import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { ProcessTree } from "../../../src/platform/process-tree.js";
import { createPolicy } from "../../../src/policy/policy.js";
import { whySandboxIsForbidden } from "../../../src/sandbox/allowance.js";
import { refusalHint } from "../../../src/sandbox/hints.js";
import { CommandLimits } from "../../../src/sandbox/limits.js";
import { Sandboxes } from "../../../src/sandbox/sandboxes.js";
import { seatbelt } from "../../../src/sandbox/seatbelt/index.js";
import { View } from "../../../src/sandbox/view.js";
import { confined } from "../../support/bundled.js";
import { shellSession } from "../../support/commands.js";
import { lacks } from "../../support/needs.js";
import { sleepers, uniqueSeconds } from "../../support/processes.js";
import { gitSession } from "../git-support.js";
import { confiningNothing } from "./stand-ins.js";

describe.skipIf(lacks("sandbox"))("under Seatbelt", () => {
  test("git and npm get the user's settings without their tokens, and git changes harmless ones", async () => {
    const { ok, run, user, write, at } = gitSession();
    write("home/.gitconfig", "[include]\n\tpath = ~/more/one # note\n[github]\n\ttoken = s3cret\n[user]\nname = n\n");
    write("home/more/one", '[include]\n\tpath = "two"\n');
    write("home/more/two", "[user]\nemail = two@example.com\n[http]\nextraHeader = s3cret\n");
    write("home/.config/git/config", "[alias]\nco = checkout\n");
    write("home/.npmrc", "fund=false\n_authToken=s3cret\n");
    user("start");
    await ok("git commit -q --allow-empty -m one && git co -qb next && git remote add origin https://example.com/a");
    expect(user("git log --format=%ae; git remote")).toBe("two@example.com\norigin");
    const { stdout } = await run(`git config --list; cat "$NPM_CONFIG_USERCONFIG"; grep -rs s3cret ${at("home")}`);
    expect([stdout.includes("fund=false"), stdout.includes("s3cret")]).toEqual([true, false]);
    expect((await run("git config core.fsmonitor planted")).stderr).toContain("was not changed");
  });

  test("/tmp is closed to commands and $TMPDIR is open", async () => {
    const { run, has } = shellSession({ sandbox: "required" });
    expect((await run('touch "$TMPDIR/own"; f=/tmp/wgt-shared; touch $f')).exitCode).toBe(1);
    expect(has("temp/session/own")).toBe(true);
  });

  test("a new secret ends what could still read it, and a new repository does not", async () => {
    const { run, user, write } = gitSession({ exclude: { secrets: ["*.key"] } });
    const seconds = uniqueSeconds();
    await run(`sleep ${seconds}`, { background: true });
    await expect.poll(() => sleepers(seconds)).toBe(1);
    user("start");
    expect([(await run("true")).notes, sleepers(seconds)]).toEqual([undefined, 1]);
    write("root/new.key", "s3cret");
    const { stdout, text: said } = await run("grep -rs s3cret .");
    expect([stdout, sleepers(seconds)]).toEqual(["", 0]);
    expect(said).toMatch(/were ended.*cannot hide .*new\.key/);
  });
});

test.skipIf(lacks("curl"))("the proxy is served on the one port of the machine that the profile names", async () => {
  const server = http.createServer((_request, response) => response.end("reached ")).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  const { confinement, root, at, read } = confined({ network: { allow: [host] } });
  const sandboxes = new Sandboxes(seatbelt(confiningNothing(`printf %s "$2" >${at("profile")}`)), new CommandLimits());
  const tree = new ProcessTree();
  onTestFinished(() => tree.end(0).then(() => sandboxes.close()));
  const script = `echo \${HTTP_PROXY##*:}; for url in ${host} 127.0.0.2:9; do curl -s --noproxy '' http://$url; done`;
  const launch = { command: "bash", args: ["-c", script], cwd: root, env: { PATH: process.env.PATH } };
  const job = await (await sandboxes.current(confinement, launch.env)).start({ ...launch, streams: "output" }, tree);
  const [port, answers] = (await text(job.stdout)).split("\n");
  expect(answers).toMatch(/^reached The connection to 127.0.0.2:9 was refused/);
  expect(read("profile").match(/remote ip "[^"]*"/g)).toEqual([`remote ip "localhost:${port}"`]);
});

test("a port that is no longer granted ends a sandbox that has it in its profile", () => {
  const { confinement } = confined({ network: { localPorts: [5432, 6379] } });
  const terms = { ...confinement, policy: createPolicy({ network: { localPorts: [5432] } }) };
  expect(whySandboxIsForbidden(confinement, terms, false)).toContain("6379");
  expect(whySandboxIsForbidden(confinement, terms, true)).toBeUndefined();
});

test.each([
  ["bash: kill: (512) - Operation not permitted", "kill_process"],
  ["Error: listen EPERM: operation not permitted 0.0.0.0:3000", "cannot listen"],
  ["touch: /tmp/log: Operation not permitted", "$TMPDIR"],
  ["cat: /etc/hosts: Operation not permitted", "The sandbox hides /"],
  ["cat: ../other/file: Operation not permitted", "policy.paths.readable"],
])("the refusal %j gets a hint with %j", (output, hint) => {
  const policy = createPolicy({ network: { allow: ["*"] } });
  expect(refusalHint(output, new View(policy.network, "/own"), policy)).toContain(hint);
});
