// A host that runs three agents at once, each pinned to a git worktree of its own. It works in a scratch repository,
// which it removes at the end. Run it with `node examples/host.mjs` after `npm run build`.
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { createGateway } from "workgate";

const TASKS = ["docs", "parser", "tests"];

const scratch = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "workgate-host-")));
const [repository, trees] = ["repository", "trees"].map((name) => path.join(scratch, name));
const git = (...args) => execFileSync("git", ["-C", repository, ...args], { encoding: "utf8" }).trim();

fs.mkdirSync(repository);
fs.mkdirSync(trees);
git("init", "--quiet");
git("config", "user.name", "Example");
git("config", "user.email", "example@example.com");
git("config", "commit.gpgSign", "false");
git("commit", "--quiet", "--allow-empty", "--message", "Start");

// Without a sandbox a pinned session runs no command, unless its host trusts it. These agents are only scripts.
const hasSandbox = spawnSync("bwrap", ["--ro-bind", "/", "/", "--unshare-pid", "true"]).status === 0;
const gateway = await createGateway({
  mcpServers: { developer: { builtin: "developer" } },
  workspace: { allowedPaths: [trees] },
  policy: hasSandbox ? {} : { sandbox: "off" },
  stateDir: path.join(scratch, "state"),
});

try {
  const { url } = await gateway.listen({ port: 0 });
  for (const task of TASKS) git("worktree", "add", "--quiet", "-b", task, path.join(trees, task));
  console.log((await Promise.all(TASKS.map((task) => supervise(task, url)))).join("\n"));
} finally {
  await gateway.close();
  fs.rmSync(scratch, { recursive: true, force: true });
}

/** The host's part: it makes the session, hands over the token, and checks the work in the same session. */
async function supervise(task, url) {
  const session = await gateway.sessions.create({ id: task, workingDir: path.join(trees, task), ttlSeconds: 600 });
  const trespass = await agent(task, url, session.token);
  const log = await session.callTool("developer__execute_command", { command: "git show --name-only --format=%s:" });
  await gateway.sessions.delete(session.id);
  return `${log.structuredContent.stdout.trim().replace(/\s+/g, " ")} (outside its worktree: ${trespass})`;
}

/** Stands in for a real agent, which also gets only a URL and a token. It never learns or names its directory. */
async function agent(task, url, token) {
  const client = new Client({ name: "example-agent", version: "1.0.0" });
  const requestInit = { headers: { authorization: `Bearer ${token}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
  const call = (name, input) => client.callTool({ name: `developer__${name}`, arguments: input });
  try {
    await call("write_file", { path: `${task}.md`, content: `Notes on ${task}\n` });
    await call("execute_command", { command: `git add . && git commit --message "Work on ${task}"` });
    const trespass = await call("write_file", { path: "../stray.md", content: "" });
    return trespass._meta["workgate/error"].code;
  } finally {
    await client.close();
  }
}
