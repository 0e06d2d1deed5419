// Installs the package elsewhere, from its tarball and from git, and uses it there. The git half sees only what is committed.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { pathToFileURL } from "node:url";

const base = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "workgate-package-")));
const env = {
  ...process.env,
  WORKGATE_STATE_DIR: path.join(base, "state"),
  XDG_CONFIG_HOME: path.join(base, "config"),
};
const run = (cwd, command, ...args) =>
  execFileSync(command, args, { cwd, env, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] }).trim();
const folder = (name) => fs.mkdirSync(path.join(base, name));
const LIBRARY = `
  import { createGateway } from "workgate";
  const gateway = await createGateway({});
  const session = await gateway.sessions.create({ workingDir: process.cwd() });
  const page = await gateway.fetch(new Request("http://localhost/"));
  const { structuredContent } = await session.callTool("developer__search_files", { query: "needle", pattern: "*.txt", path: "notes" });
  console.log(page.status, structuredContent.matches.length);
  await gateway.close();`;

function tryCommand(workgate, cwd) {
  assert.ok(run(cwd, workgate, "call", "developer__execute_command", '{"command":"pwd"}').split("\n").includes(cwd));
}

try {
  run(".", "npm", "pack", "--loglevel=error", "--pack-destination", base);
  const tarball = path.join(
    base,
    fs.readdirSync(base).find((name) => name.endsWith(".tgz")),
  );
  console.log(run(".", "npx", "publint", "run", tarball, "--strict"));

  folder("global");
  run(base, "npm", "install", "--loglevel=error", "--global", "--prefix", path.join(base, "global"), tarball);
  tryCommand(path.join(base, "global/bin/workgate"), path.join(base, "global"));
  console.log("Installed globally from the tarball, the command works.");

  const host = path.join(base, "host");
  folder("host");
  folder("host/notes");
  fs.writeFileSync(path.join(host, "package.json"), "{}");
  fs.writeFileSync(path.join(host, "notes/a.txt"), "needle\n");
  run(host, "npm", "install", "--loglevel=error", `git+${pathToFileURL(process.cwd()).href}`);
  tryCommand(path.join(host, "node_modules/.bin/workgate"), host);
  assert.equal(run(host, process.execPath, "--input-type=module", "-e", LIBRARY), "200 1");
  console.log("Installed from git, the command and the library work.");
} finally {
  fs.rmSync(base, { recursive: true, force: true });
}
