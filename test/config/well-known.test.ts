import { expect, test } from "vitest";
import { getsRootsByDefault, recommendedSettings } from "../../src/config/well-known.js";

const FILESYSTEM = "@modelcontextprotocol/server-filesystem";
const pathArguments = ["path", "paths", "source", "destination"];

function settingsOf(line: string, more = {}) {
  const [command, ...args] = line.split(" ");
  return recommendedSettings({ command, args, ...more })?.settings;
}

test.each([
  [`npx -y ${FILESYSTEM}@1.2 ~/notes . \${workingDir}`, { pathArguments, extraPaths: ["~/notes"] }],
  [`node /lib/node_modules/${FILESYSTEM}/dist/index.js /notes`, { pathArguments, extraPaths: ["/notes"] }],
  ["/usr/bin/mcp-server-filesystem", { pathArguments }],
  ["npx @playwright/mcp@latest", { scope: "session", args: ["@playwright/mcp@latest", "--isolated"] }],
  ["chrome-devtools-mcp --isolated=true", { scope: "session" }],
  ["npx @playwright/mcp --user-data-dir=/profile", undefined],
  ["npx chrome-devtools-mcp --browserUrl http://127.0.0.1:9222", undefined],
  ["docker run -i mcp/filesystem /projects", undefined],
  ["npx other-mcp-server-filesystem /notes", undefined],
])("%s", (line, settings) => {
  expect(settingsOf(line)).toEqual(settings);
  expect(settingsOf(line, settings)).toBeUndefined();
});

test.each([
  [["npx", "-y", FILESYSTEM], true],
  [["npx", "-p", FILESYSTEM, "mcp-server-filesystem"], true],
  [["sh", "-c", `npx ${FILESYSTEM}`], true],
  [["node", "/copy/index.js"], true],
  [["docker", "run", "mcp/filesystem:1"], true],
  [["npx", FILESYSTEM, "/src/next.js"], false],
  [["sh", "-c", `npx ${FILESYSTEM} /notes`], false],
  [["docker", "run", "mcp/filesystem", "/projects"], false],
  [["my-wrapper"], false],
])("the filesystem server behind %j gets roots: %s", (words, gets) => {
  expect([getsRootsByDefault("secure-filesystem-server", words), getsRootsByDefault("other", words)]).toEqual([
    gets,
    true,
  ]);
});
