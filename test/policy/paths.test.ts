import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";
import fc from "fast-check";
import { afterEach, describe, expect, it, vi } from "vitest";
import { isInside } from "../../src/platform/paths.js";
import { tempBase, tempDirFor } from "../../src/platform/temp.js";
import { checkPath } from "../../src/policy/paths.js";
import { createPolicy } from "../../src/policy/policy.js";
import { realPathOf } from "../../src/platform/real-path.js";
import { confined } from "../support/bundled.js";

afterEach(() => void vi.unstubAllEnvs());

function verdict(confinement, given, use = "read") {
  try {
    return checkPath(confinement, given, use);
  } catch (error) {
    return error.code;
  }
}

describe("the root", () => {
  it("holds whole segments, and files that do not exist yet", () => {
    const { confinement, root, at, write } = confined();
    write("root-other/file", "");
    expect(verdict(confinement, "new/deep/file", "write")).toBe(`${root}/new/deep/file`);
    expect(verdict(confinement, "-rf")).toBe(`${root}/-rf`);
    for (const given of [at("root-other/file"), "../root-other/file", "missing/../../x", "~"]) {
      expect(verdict(confinement, given), given).toBe("path_not_allowed");
    }
    expect(() => checkPath(confinement, "../x", "read")).toThrow(
      expect.objectContaining({ details: { attemptedPath: at("x"), allowedPaths: [root, confinement.tempDir] } }),
    );
  });

  it("is not left by a link, a dangling link, or either reading of `..` after one", () => {
    const { confinement, root, at, dir, link } = confined();
    link("root/out", dir("outside/deep"));
    link("root/dangling", at("outside/new"));
    link("root/in", dir("root/a/b"));
    for (const given of ["out/x", "dangling", "out/../x", "missing/../out/x", "in/../../x"]) {
      expect(verdict(confinement, given, "write"), given).toBe("path_not_allowed");
    }
    expect(verdict(confinement, "in/../x")).toBe(`${root}/a/x`);
    expect(realPathOf(`${root}/dangling/x`)).toBe(at("outside/new/x"));
  });

  it("refuses what is no path", () => {
    const { confinement, link } = confined();
    link("root/loop", "loop");
    for (const given of ["", "a\0b", "loop/x", "x".repeat(300), "x/".repeat(3000)]) {
      expect(verdict(confinement, given)).toBe("invalid_arguments");
    }
  });

  it("finds a name in either Unicode normalisation", () => {
    const { confinement, write } = confined();
    const file = write("root/cafe\u0301/re\u0301sume\u0301", "");
    expect(verdict(confinement, "caf\u00e9/r\u00e9sum\u00e9")).toBe(file);
  });

  it("is never left by a random path through a random tree of links", () => {
    const name = fc.constantFrom("a", "b", "c", "d");
    const route = fc.array(fc.oneof(name, fc.constantFrom("..", ".", "root", "outside")), {
      minLength: 1,
      maxLength: 5,
    });
    const links = fc.array(
      fc.tuple(fc.constantFrom("root", "root/a", "root/a/a", "outside"), name, route, fc.boolean()),
    );
    const { confinement, root, at, dir, base } = confined();
    let written = 0;
    const property = fc.property(links, fc.array(route, { minLength: 20, maxLength: 20 }), (tree, routes) => {
      for (const top of ["root", "outside"]) fs.rmSync(at(top), { recursive: true, force: true });
      for (const folder of ["root/a/a", "outside/a"]) dir(folder);
      for (const [folder, entry, target, isAbsolute] of tree) {
        if (fs.lstatSync(at(`${folder}/${entry}`), { throwIfNoEntry: false })) continue;
        fs.symlinkSync([...(isAbsolute ? [base] : []), ...target].join("/"), at(`${folder}/${entry}`));
      }
      for (const given of routes.map((names) => names.join("/"))) {
        const real = verdict(confinement, given, "write");
        if (!path.isAbsolute(real)) continue;
        expect(isInside(root, real)).toBe(true);
        try {
          fs.appendFileSync(`${root}/${given}`, "");
        } catch {
          continue;
        }
        // The kernel is the judge of where the write landed.
        expect(fs.realpathSync.native(`${root}/${given}`)).toBe(real);
        written++;
      }
    });
    fc.assert(property, { seed: 5, numRuns: 60 });
    expect(written).toBeGreaterThan(50);
  });
});

describe("grants", () => {
  it("open readable, writable and temporary directories, and readOnly closes all to writes", () => {
    const { confinement, at } = confined();
    const paths = { readable: [at("docs")], writable: [at("out")] };
    const granted = { ...confinement, policy: createPolicy({ paths }) };
    const verdicts = (use, given = granted) =>
      ["docs/x", "out/x", "temp/session/x", "temp/other/x"].map((name) => verdict(given, at(name), use) === at(name));
    expect(verdicts("read")).toEqual([true, true, true, false]);
    expect(verdicts("write")).toEqual([false, true, true, false]);
    expect(verdicts("write", { ...confinement, policy: createPolicy({ paths, readOnly: true }) })).not.toContain(true);
    expect(verdict(granted, at("docs/.env"))).toBe("path_excluded");
  });

  it("do not open another session's temporary directory, even inside the root", () => {
    const root = path.dirname(tempBase());
    const { confinement } = confined({}, { root, workingDir: root, tempDir: tempDirFor("one") });
    expect(verdict(confinement, `${tempDirFor("one")}/x`)).toBe(`${tempDirFor("one")}/x`);
    expect(verdict(confinement, `${tempDirFor("two")}/x`)).toBe("path_not_allowed");
  });

  it("open only a configured allowedPaths to a session that is not set", () => {
    const { confinement, root, at } = confined({}, { root: undefined, workingDir: undefined });
    expect(() => checkPath(confinement, `${root}/x`, "read")).toThrow("Start the agent in a project.");
    const listed = { ...confinement, allowedPaths: [root] };
    expect(["x", at("x"), `${root}/x`, `${root}/a/.env`].map((given) => verdict(listed, given))).toEqual([
      "directory_not_set",
      "directory_not_set",
      `${root}/x`,
      "path_excluded",
    ]);
  });
});

describe("protected files", () => {
  it("of git cannot be written, in any repository, worktree or submodule, or in any letter case", () => {
    const { confinement, root, link } = confined();
    execFileSync("git", ["init", "-q", "--bare", `${root}/bare`]);
    link("root/alias", ".git/hooks");
    const fixed = [".git", ".git/config", ".GIT/Hooks/pre-commit", "alias/x", "nested/.git/hooks/x", "tree/.git"];
    fixed.push(".git/modules/a/b/config", ".git/worktrees/w/commondir", ".git/config.worktree", "bare/hooks/update");
    for (const given of fixed) expect(verdict(confinement, given, "write"), given).toBe("path_not_allowed");
    for (const given of [".git/info/exclude", ".gitignore", "src/config", "src/hooks/use.ts", ".husky/pre-commit"]) {
      expect(verdict(confinement, given, "write")).toBe(`${root}/${given}`);
    }
    expect(verdict(confinement, ".git/config")).toBe(`${root}/.git/config`);
  });

  it("include the configuration, the ignore files and what those link to", () => {
    const { confinement, write, link } = confined();
    link("root/.gooseignore", write("root/rules", ""));
    link("root/deep/.workgateignore", write("root/deep/er/list", ""));
    const configured = { ...confinement, configFile: write("root/gateway.json", "{}") };
    for (const given of [
      "gateway.json",
      "rules",
      "deep/er/list",
      ".gooseignore",
      "sub/.workgateignore",
      "sub/.WorkgateIgnore",
    ]) {
      expect(verdict(configured, given, "write"), given).toBe("path_not_allowed");
    }
  });

  it("keep their parents from being moved or deleted, though the root may be named", () => {
    const { confinement, root, write } = confined();
    for (const name of ["a/b/.git/config", "c/d/.env", "e/plain"]) write(`root/${name}`, "");
    expect(["a", "c", "e", "."].map((given) => verdict(confinement, given, "write"))).toEqual([
      "path_not_allowed",
      "path_excluded",
      `${root}/e`,
      root,
    ]);
  });

  it("hide the state directory and credentials inside the root, unless a grant names the credentials", () => {
    const { confinement, root, dir, link } = confined();
    vi.stubEnv("HOME", root);
    link("root/.aws", dir("root/dotfiles/aws"));
    const home = (readable) => ({
      ...confinement,
      stateDir: `${root}/state`,
      policy: createPolicy({ paths: { readable } }),
    });
    for (const given of ["state/token", "~/.ssh/id_ed25519", ".SSH/id", ".npmrc", "dotfiles/aws/credentials"]) {
      expect(verdict(home([root, `${root}/state`]), given), given).toBe("path_not_allowed");
    }
    expect(verdict(home([`${root}/.ssh`]), ".ssh/config")).toBe(`${root}/.ssh/config`);
    expect(verdict(home([`${root}/.ssh`]), ".ssh/config", "write")).toBe("path_not_allowed");
  });
});
