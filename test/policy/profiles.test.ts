import fc from "fast-check";
import { expect, test } from "vitest";
import { Failure } from "../../src/errors.js";
import { judgeCommand } from "../../src/policy/commands/index.js";
import type { Confinement } from "../../src/policy/confinement.js";
import { checkHost } from "../../src/policy/hosts.js";
import { checkPath } from "../../src/policy/paths.js";
import { createPolicy, narrowPolicy } from "../../src/policy/policy.js";
import { allowsToolName, askRuleFor } from "../../src/policy/tools.js";
import { confined } from "../support/bundled.js";

const [REFUSED, ASKED, OPEN] = [0, 1, 2];
const TOOLS = ["a__read", "a__write", "b__read"];
const COMMANDS = [
  "ls",
  "git status",
  "git -C x push",
  "ls | env git push",
  "PATH=. ls",
  "$x",
  "cat .env",
  "ls > a.key",
];
const FOLDERS = ["out", "out/in", "other", "root/vendor"];
const FILES = ["root/plain", "root/.env", "root/.env.example", "root/a.key", ...FOLDERS.map((name) => `${name}/file`)];
const URLS = ["https://a.example", "https://b.a.example", "http://localhost:3000"];

const some = (choices: string[]) => fc.shuffledSubarray(choices);
const partly = (shape: object) => fc.record(shape, { requiredKeys: [] });
const rules = (choices: string[]) => partly({ allow: some(choices), deny: some(choices), ask: some(choices) });

function settings(at: (name: string) => string) {
  const patterns = some([".env*", "!.env", "*.key", "!*.key", "vendor/", "!*"]);
  return partly({
    tools: rules(["*", "a__*", "*__read", "b__read"]),
    commands: rules(["*", "ls", "git", "git push", "cat"]),
    paths: partly({ readable: some(FOLDERS.map(at)), writable: some(FOLDERS.map(at)) }),
    exclude: partly({ patterns, secrets: patterns, paths: some(["vendor", "plain"]) }),
    hosts: some(["*", "a.example", "*.example", "localhost:3000"]),
    readOnly: fc.boolean(),
    network: fc.boolean(),
    sshAgent: fc.boolean(),
    sandbox: fc.constantFrom("off", "auto", "required"),
  });
}

function passes(check: () => unknown) {
  try {
    check();
    return OPEN;
  } catch (error) {
    if (error instanceof Failure) return REFUSED;
    throw error;
  }
}

/** How freely a session may do each of a fixed set of things. */
async function freedoms(confinement: Confinement, at: (name: string) => string) {
  const { policy, root } = confinement;
  const found = {
    writing: Number(!policy.readOnly),
    network: Number(policy.network),
    sshAgent: Number(policy.sshAgent),
    sandbox: ["required", "auto", "off"].indexOf(policy.sandbox),
  };
  for (const name of TOOLS)
    found[name] = !allowsToolName(policy, name) ? REFUSED : askRuleFor(policy, name) ? ASKED : OPEN;
  for (const url of URLS) found[url] = passes(() => checkHost(policy, new URL(url)));
  for (const use of ["read", "write"]) {
    for (const file of FILES) found[`${use} ${file}`] = passes(() => checkPath(confinement, at(file), use));
  }
  for (const line of COMMANDS) {
    const { verdict } = await judgeCommand(line, confinement, { cwd: root, sandboxed: false });
    found[line] = { deny: REFUSED, ask: ASKED, allow: OPEN }[verdict];
  }
  return found;
}

test("no profile allows what its policy refuses, or skips a question that its policy asks", async () => {
  const { confinement, at, write } = confined();
  for (const file of FILES) write(file, "");
  const narrowed = new Set();
  const property = fc.asyncProperty(settings(at), settings(at), async (configured, profile) => {
    const policy = createPolicy(configured);
    const before = await freedoms({ ...confinement, policy }, at);
    const after = await freedoms({ ...confinement, policy: narrowPolicy(policy, profile) }, at);
    expect(Object.keys(before).filter((thing) => after[thing] > before[thing])).toEqual([]);
    for (const thing of Object.keys(before)) if (after[thing] < before[thing]) narrowed.add(thing);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
  // Each kind was open in some policy and closed by its profile.
  const kinds = [
    "a__read",
    "ls",
    "write out/file",
    "read root/a.key",
    URLS[0],
    "writing",
    "network",
    "sshAgent",
    "sandbox",
  ];
  expect([...narrowed]).toEqual(expect.arrayContaining(kinds));
});
