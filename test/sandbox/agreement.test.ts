import { execSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { createToolset as commands } from "../../src/builtin/developer/commands/index.js";
import { createToolset as files } from "../../src/builtin/developer/files/index.js";
import { combineToolsets } from "../../src/builtin/server.js";
import { removeTempDir, tempDirFor } from "../../src/platform/temp.js";
import type { CallContext } from "../../src/policy/context.js";
import { createPolicy } from "../../src/policy/policy.js";
import { caller, confined, toolsetOptions } from "../support/bundled.js";
import { scratchHome } from "../support/home.js";
import { lacks } from "../support/needs.js";
import { HAS_MOUNTS } from "./back-end.js";

const FOLDERS = [
  ["", "home", "home/notes", "home/.ssh", "home/.aws", "home/.config/workgate", "state", "state/logins", "data"],
  ["data/deep", "src", "src/plain", "src/plain/deep", "src/main", "src/main/app", "src/main/.git", "src/tree"],
  ["src/main/.git/hooks", "src/main/.git/worktrees/tree", "src/main/.git/worktrees/other", "src/other"],
].flat();
const SPECIAL = ["src/main/.git/config", "src/tree/.git", "src/plain/gateway.json", "src/plain/.workgateignore"];
const SECRETS = ["src/plain/deep/a.key", "src/other/a.key", "data/a.key"];
const ROOTS = ["src/plain", "src/main", "src/main/app", "src/tree", "home", ""];
const GRANTS = ["", "home", "home/.aws", "home/.ssh/file", "state/logins", "data", "data/deep", "src", "src/other"];

/** Prints, for each path on its input, what reading gives and whether a byte can be added. */
const PROBE = `while IFS= read -r file; do
  printf '%s\\0' "$(cat "$file")"
  if printf '\\n' >> "$file"; then printf 'yes\\0'; else printf 'no\\0'; fi
done < "$TMPDIR/paths" 2> /dev/null`;

const some = (names: string[], maxLength: number) => fc.uniqueArray(fc.constantFrom(...names), { maxLength });
const sessions = fc.record({
  parent: fc.constantFrom("/var/tmp", "/tmp"),
  root: fc.constantFrom(...ROOTS),
  otherRoots: some(["data", "src/plain", "src/other"], 1),
  readable: some(GRANTS, 2),
  writable: some(GRANTS, 2),
  allowed: fc.constantFrom(undefined, "", "src"),
  pinned: fc.boolean(),
  readOnly: fc.constantFrom(false, false, false, true),
  hasSecrets: fc.boolean(),
  links: fc.array(fc.tuple(fc.constantFrom(...FOLDERS), fc.boolean()), { minLength: 3, maxLength: 3 }),
});

/** A small machine in which every folder has a file that holds its own name. */
function machine(parent: string) {
  const base = fs.realpathSync(fs.mkdtempSync(path.join(parent, "wgt-")));
  onTestFinished(() => fs.rmSync(base, { recursive: true, force: true }));
  const at = (name: string) => path.join(base, name);
  const git = "git -c user.name=n -c user.email=n@example.com";
  execSync(
    `git init -q src/main && cd src/main && ${git} commit -q --allow-empty -m one &&
      git worktree add -q ../tree && git worktree add -q ../other`,
    { cwd: base },
  );
  const names = [...FOLDERS.map((folder) => path.join(folder, "file")), ...SPECIAL, ...SECRETS];
  for (const name of names) {
    fs.mkdirSync(path.dirname(at(name)), { recursive: true });
    if (!fs.existsSync(at(name))) fs.writeFileSync(at(name), `# ${name}`);
  }
  return { at, paths: names.map(at) };
}

describe.skipIf(lacks("sandbox"))("the file tools and a sandboxed command", () => {
  test("agree on what can be read and written, at every path outside the system and toolchains", async () => {
    const machines = { "/var/tmp": machine("/var/tmp"), "/tmp": machine("/tmp") };
    const toolset = combineToolsets("", [commands(toolsetOptions), files(toolsetOptions)]);
    const usual = confined().confinement;
    const call = caller(toolset, usual);
    const verdicts = new Map<string, number>();
    let runs = 0;

    const property = fc.asyncProperty(sessions, async (session) => {
      const { at, paths: existing } = machines[session.parent];
      scratchHome({ HOME: at("home") });
      const [owner, root] = [`session-${runs++}`, path.resolve(at(session.root))];
      const places = (names: string[]) => names.map((name) => path.resolve(at(name)));
      const confinement: CallContext = {
        ...usual,
        root,
        workingDir: root,
        otherRoots: session.pinned ? [] : places(session.otherRoots),
        allowedPaths: session.allowed === undefined ? undefined : [root, ...places([session.allowed])],
        pinned: session.pinned,
        tempDir: tempDirFor(owner),
        stateDir: at("state"),
        configFile: at("src/plain/gateway.json"),
        policy: createPolicy({
          sandbox: "required",
          readOnly: session.readOnly,
          paths: { readable: places(session.readable), writable: places(session.writable) },
          exclude: { secrets: session.hasSecrets ? ["*.key"] : undefined },
        }),
      };
      const use = async (tool: string, input: object) =>
        (await call(tool, input, { owner, confinement })).structuredContent as Record<string, string>;

      const targets = [...session.links.map(([folder]) => at(folder)), "/tmp"];
      const links = targets.map((target, index) => {
        const link = path.join(root, `link${index}`);
        fs.symlinkSync(session.links[index]?.[1] ? path.relative(root, target) || "." : target, link);
        return link;
      });
      const created = FOLDERS.map((folder) => at(path.join(folder, `new-${owner}`)));
      // Whatever the policy, a read-only session's commands have a temporary directory, and it has no tool that writes.
      const temporary = session.readOnly
        ? []
        : [`${confinement.tempDir}/own`, "../file", ...(HAS_MOUNTS ? [`/tmp/${owner}`, `${links.pop()}/linked`] : [])];
      const paths = [...existing, ...created, ...links.slice(0, 3).map((link) => `${link}/file`), ...temporary];
      paths.push(`${tempDirFor("another")}/file`);
      // A checkout below the root is the session's to make and remove, and is checked after each command instead.
      if (session.root !== "src/tree") paths.splice(paths.indexOf(at("src/tree/.git")), 1);
      fs.mkdirSync(confinement.tempDir, { recursive: true });
      for (const name of [owner, "own", "linked"]) fs.writeFileSync(`${confinement.tempDir}/${name}`, name);
      fs.writeFileSync(`${confinement.tempDir}/paths`, `${paths.join("\n")}\n`);
      fs.writeFileSync(`${confinement.tempDir}/probe`, PROBE);

      try {
        const said = (await use("execute_command", { command: 'bash "$TMPDIR/probe"' })).stdout?.split("\0") ?? [];
        const [byCommand, byTools]: [string[], string[]] = [[], []];
        for (const [index, file] of paths.entries()) {
          const read = (await use("read_file", { path: file })).content?.trim() ?? "";
          const { success } = await use("write_file", { path: file, content: "\n", mode: "append" });
          byCommand.push(`${file}: reads "${said[2 * index]?.trim()}", writes: ${said[2 * index + 1]}`);
          byTools.push(`${file}: reads "${read}", writes: ${success ? "yes" : "no"}`);
          const verdict = success ? "write" : read === "" ? "hidden" : "read";
          verdicts.set(verdict, (verdicts.get(verdict) ?? 0) + 1);
        }
        expect(byCommand).toEqual(byTools);
      } finally {
        for (const file of [...targets.map((_, index) => path.join(root, `link${index}`)), ...created])
          fs.rmSync(file, { force: true });
        await toolset.release?.(owner);
        await removeTempDir(confinement.tempDir);
      }
    });
    await fc.assert(property, { seed: 13, numRuns: 20, endOnFailure: true });
    expect(Math.min(...["write", "read", "hidden"].map((verdict) => verdicts.get(verdict) ?? 0))).toBeGreaterThan(50);
  }, 120_000);
});
