import fc from "fast-check";
import { expect, test } from "vitest";
import { Failure } from "../../src/errors.js";
import { resolveConfig } from "../../src/config/load.js";
import { argumentsRule } from "../../src/pipeline/rules/arguments.js";
import { judgeCommand } from "../../src/policy/commands/index.js";
import type { CallContext } from "../../src/policy/context.js";
import { checkHost } from "../../src/policy/hosts.js";
import { checkPath } from "../../src/policy/paths.js";
import { createPolicy, narrowPolicy } from "../../src/policy/policy.js";
import { allowsToolName, askRulesFor } from "../../src/policy/tools.js";
import { membersOf } from "../../src/protocol/members.js";
import { Policies } from "../../src/session/policies.js";
import { newRecord } from "../../src/session/record.js";
import { Session } from "../../src/session/session.js";
import { confined } from "../support/bundled.js";

const [REFUSED, ASKED, OPEN] = [0, 1, 2];
const FREEDOMS = { deny: REFUSED, ask: ASKED, allow: OPEN };
const REPOS = ["api", "app", "web"];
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
    limits: partly({ callsPerMinute: fc.integer({ min: 1, max: 3 }) }),
    arguments: fc.array(
      rules(["*", "api", "a*", "${session:REPO}"]).map((lists) => ({ tools: ["a__*"], argument: "repo", ...lists })),
      { maxLength: 2 },
    ),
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
async function freedoms(confinement: CallContext, at: (name: string) => string) {
  const { policy, root } = confinement;
  const found = {
    writing: Number(!policy.readOnly),
    network: Number(policy.network),
    sshAgent: Number(policy.sshAgent),
    sandbox: ["required", "auto", "off"].indexOf(policy.sandbox),
    calls: policy.callsPerMinute ?? Infinity,
  };
  for (const repo of REPOS) {
    const call = { route: { ruleName: "a__read" }, params: membersOf(JSON.stringify({ arguments: { repo } })) };
    found[`repo ${repo}`] = FREEDOMS[(await argumentsRule({ call, context: confinement } as never)).verdict];
  }
  for (const name of TOOLS)
    found[name] = !allowsToolName(policy, name) ? REFUSED : askRulesFor(policy, name).length > 0 ? ASKED : OPEN;
  for (const url of URLS) found[url] = passes(() => checkHost(policy, new URL(url)));
  for (const use of ["read", "write"]) {
    for (const file of FILES) found[`${use} ${file}`] = passes(() => checkPath(confinement, at(file), use));
  }
  for (const line of COMMANDS) {
    const { verdict } = await judgeCommand(line, confinement, { cwd: root, sandboxed: false });
    found[line] = FREEDOMS[verdict];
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
    "calls",
    "repo web",
    "sandbox",
  ];
  expect([...narrowed]).toEqual(expect.arrayContaining(kinds));
});

test("no session's policy is wider than the gateway's, and no child's than its parent's", async () => {
  const { confinement, at, write } = confined();
  for (const file of FILES) write(file, "");
  const config = resolveConfig({}, { baseDir: at("root") });
  const own = fc.record({
    policy: settings(at),
    profile: fc.constantFrom(undefined, "named"),
    repo: fc.constantFrom(...REPOS),
  });
  const narrowed = new Set();
  const property = fc.asyncProperty(settings(at), settings(at), own, own, async (policy, profile, top, child) => {
    const policies = new Policies({ ...config, policy, profiles: new Map([["named", profile]]) });
    const recordOf = (given, id: string) => ({
      ...newRecord(id, given.profile),
      host: { tokenHash: "", root: confinement.root, policy: given.policy, vars: { REPO: given.repo } },
    });
    const freedomsOf = (record, ancestors = []) => {
      const session = new Session("pinned", record.id, true, record);
      session.adopt(record, ancestors);
      return freedoms({ ...confinement, ...policies.of(session, confinement), vars: session.settings.vars }, at);
    };
    const parent = recordOf(top, "top");
    const chain = [
      await freedomsOf(recordOf({ profile: top.profile, repo: top.repo }, "plain")),
      await freedomsOf(parent),
      await freedomsOf(recordOf(child, "child"), [parent]),
    ];
    for (const [index, [before, after]] of [chain.slice(0, 2), chain.slice(1)].entries()) {
      expect(Object.keys(before).filter((thing) => after[thing] > before[thing])).toEqual([]);
      for (const thing of Object.keys(before)) if (after[thing] < before[thing]) narrowed.add(`${index} ${thing}`);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 100 });
  const kinds = ["a__read", "ls", "read root/a.key", "repo web", "calls", "writing"];
  expect([...narrowed]).toEqual(expect.arrayContaining(kinds.flatMap((kind) => [`0 ${kind}`, `1 ${kind}`])));
});
