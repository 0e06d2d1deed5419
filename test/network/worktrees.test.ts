import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { WebSocket } from "undici";
import { expect, test } from "vitest";
import { findProgram } from "../../src/platform/programs.js";
import { BIN, developer, world } from "../support/gateway.js";
import { PACKAGE } from "../support/library.js";
import { lacks } from "../support/needs.js";

const NOBODY = 65_534;
const TREES = Array.from({ length: 8 }, (_, index) => `tree-${index}`);
const SLOW = { timeout: 90_000 };

/** Under root, gives the world to another user, with a copy of the package and of Node if that user cannot reach them. */
function notRoot(w: ReturnType<typeof world>) {
  const usual = { home: fs.realpathSync(PACKAGE), node: process.execPath };
  if (process.getuid() !== 0) return usual;
  const ids = { uid: NOBODY, gid: NOBODY };
  execFileSync("chown", ["-R", `${NOBODY}:${NOBODY}`, w.base]);
  if (spawnSync(process.execPath, [BIN, "--version"], { ...ids, cwd: "/" }).status === 0) return { ...usual, ids };
  const home = w.dir("copy");
  const parts = ["dist", "package.json", "test", "node_modules"].map((name) => PACKAGE + name);
  execFileSync("cp", ["-RH", ...parts, process.execPath, home]);
  return { home, node: `${home}/node`, ids };
}

test.skipIf(lacks("bubblewrap") || lacks("chromium"))(
  "eight worktrees each run a dev server on port 3000, and each session, its browser and the host get the right one",
  { timeout: 240_000 },
  async () => {
    const w = world();
    const git = (...args: string[]) => execFileSync("git", ["-C", w.dir("shop"), ...args], { stdio: "pipe" });
    git("init");
    git("-c", "user.name=n", "-c", "user.email=n@example.com", "commit", "--allow-empty", "-m", "first");
    for (const tree of TREES) {
      git("worktree", "add", w.at(`projects/${tree}`));
      w.write(`projects/${tree}/index.html`, `<body>${tree}</body>`);
    }
    w.dir("config");
    const { home, node, ids } = notRoot(w);
    const args = [`${home}/test/network/browser-server.mjs`, findProgram("chromium")];
    const config = {
      mcpServers: { developer, browser: { command: node, args, scope: "session", sandbox: true } },
      policy: { paths: { readable: [home] } },
      // Chromium calls its maker's hosts unasked, and a test may reach none.
      profiles: { offline: { network: { allow: [] } } },
    };
    const { pinned, api } = await w.serve(config, { program: [node, `${home}/dist/cli/main.js`], ids });

    const check = async (tree: string) => {
      const profile = tree === TREES[0] ? "offline" : null;
      const agent = await pinned({ id: tree, workingDir: w.at(`projects/${tree}`), profile });
      const run = (command: string, options = {}) => agent.call("developer__execute_command", { command, ...options });
      expect((await run("id -u")).data.stdout).toMatch(/^[1-9]\d*\n$/);
      await run(`${node} ${home}/node_modules/vite/bin/vite.js --port 3000 --strictPort`, { background: true });
      const ports = async () => (await api("GET", `/v1/sessions/${tree}`)).body.ports;
      await expect.poll(ports, SLOW).toMatchObject([{ port: 3000 }]);
      return { tree, agent, run, url: (await ports())[0].url };
    };
    const sessions = await Promise.all(TREES.map(check));

    for (const { tree, run, url } of sessions) {
      expect((await run("curl -s localhost:3000")).data.stdout).toContain(`<body>${tree}</body>`);
      expect(await (await fetch(url)).text()).toContain(`<body>${tree}</body>`);
    }
    const [{ agent, url }] = sessions;
    expect((await agent.call("browser__read", { url: "http://localhost:3000" })).text).toBe(TREES[0]);
    const reloads = new WebSocket(url.replace("http", "ws"), "vite-hmr");
    expect((await once(reloads, "message"))[0].data).toBe('{"type":"connected"}');
    reloads.close();
  },
);
