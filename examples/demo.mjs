// `npm run demo`: two agents, in two worktrees of one repository, on one gateway.
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { styleText } from "node:util";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { createGateway } from "workgate";

const base = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "workgate-demo-")));
const paint = (style, text) => (process.stdout.isTTY ? styleText(style, text) : text);
const heading = (text) => console.log(`\n${paint("bold", text)}`);
const git = (...args) =>
  execFileSync("git", ["-c", "user.name=demo", "-c", "user.email=demo@example.com", ...args], {
    cwd: base,
    stdio: "pipe",
  });

git("init", "shop");
git("-C", "shop", "commit", "--allow-empty", "--no-gpg-sign", "-m", "Begin");
const everything = fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-everything/dist/index.js"));
// Without a sandbox a pinned session runs no command, unless its host trusts it. These agents are only scripts.
const hasSandbox = spawnSync("bwrap", ["--ro-bind", "/", "/", "--unshare-pid", "true"]).status === 0;
const gateway = await createGateway({
  stateDir: path.join(base, "state"),
  mcpServers: { developer: { builtin: "developer" }, everything: { command: process.execPath, args: [everything] } },
  workspace: { allowedPaths: [path.join(base, "trees")] },
  policy: hasSandbox ? {} : { sandbox: "off" },
});

async function startAgent(url, branch, colour) {
  const workingDir = path.join(base, "trees", branch);
  git("-C", "shop", "worktree", "add", "-b", branch, workingDir);
  fs.writeFileSync(path.join(workingDir, `${branch}.js`), "");
  const { token } = await gateway.sessions.create({ workingDir });
  const client = new Client({ name: branch, version: "1.0.0" });
  await client.connect(
    new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { authorization: `Bearer ${token}` } } }),
  );
  async function call(name, input, pick = (text) => text) {
    const { content, isError } = await client.callTool({ name, arguments: input });
    const lines = pick(content[0].text).trim().replaceAll(base, "…").replaceAll("\n", "\n      ");
    console.log(
      `  ${paint(colour, branch)} calls ${name} ${JSON.stringify(input)}\n      ${paint(isError ? "red" : "reset", lines)}`,
    );
  }
  return { client, call };
}

try {
  const { url } = await gateway.listen({ port: 0 });
  const agents = [await startAgent(url, "checkout", "cyan"), await startAgent(url, "search", "magenta")];
  console.log(`One gateway at ${url}, and two agents, each in its own git worktree.`);

  heading("Both run the same command at the same time, and each sees its own branch.");
  await Promise.all(
    agents.map(({ call }) => call("developer__execute_command", { command: "git status --short --branch" })),
  );

  heading("A published server that knows nothing of workgate gets the right directory too.");
  const directoryIn = (text) => `GOOSE_WORKING_DIR=${JSON.parse(text).GOOSE_WORKING_DIR}`;
  await Promise.all(agents.map(({ call }) => call("everything__get-env", {}, directoryIn)));

  heading("One reaches into the other's worktree, and is refused.");
  await agents[0].call("developer__read_file", { path: "../search/search.js" });
  await Promise.all(agents.map(({ client }) => client.close()));
} finally {
  await gateway.close();
  fs.rmSync(base, { recursive: true, force: true });
}
