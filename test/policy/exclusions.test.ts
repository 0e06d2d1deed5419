import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import fc from "fast-check";
import { expect, it, onTestFinished, vi } from "vitest";
import { ignoresCase } from "../../src/platform/names.js";
import { Exclusions } from "../../src/policy/exclusions.js";
import { checkNotExcluded, checkPath } from "../../src/policy/paths.js";
import { createPolicy, narrowPolicy } from "../../src/policy/policy.js";
import { confined } from "../support/bundled.js";

function excluded(confinement, names) {
  return names.filter((name) => {
    try {
      checkNotExcluded(confinement, `${confinement.root}/${name}`);
      return false;
    } catch (error) {
      expect(error.code).toBe("path_excluded");
      return true;
    }
  });
}

it("excludes .env files and their backups by default, in the contract's words", () => {
  const { confinement, root } = confined();
  const names = [".env", "a/.env.local", ".env.example", "a/.env.sample", ".envrc"];
  expect(excluded(confinement, names)).toEqual([".env", "a/.env.local"]);
  expect(() => checkPath(confinement, "./a/../b/.env", "read")).toThrow(
    expect.objectContaining({
      message: "Path 'b/.env' is excluded by project configuration",
      details: { attemptedPath: `${root}/b/.env`, matchedPattern: ".env" },
    }),
  );
});

it("excludes a backup as its original", () => {
  const { confinement } = confined({ exclude: { patterns: ["*.pem"], paths: ["key"] } });
  const names = ["a.pem", "key", "key.backup.20250101000000"].map((name) => `${name}.backup.20260101000000`);
  expect(excluded(confinement, [...names, "a.txt.backup.20260101000000"])).toEqual(names);
});

it("counts patterns and literal paths from the root and from each repository's top", () => {
  const { confinement, dir } = confined({ exclude: { patterns: ["/build"], paths: ["./vendor/", "a[1]", "root/up"] } });
  for (const top of ["root/repo/.git", ".git"]) dir(top);
  const hidden = ["build/x", "repo/build", "vendor/x", "repo/vendor", "a[1]", "up/x"];
  expect(excluded(confinement, [...hidden, "plain/build", "plain/vendor", "vendored", "a1"])).toEqual(hidden);
});

it("counts them from a grant above the root too, though not against the root itself", () => {
  const { confinement, base } = confined();
  const policy = createPolicy({ paths: { readable: [base] }, exclude: { secrets: ["secrets", "/root"] } });
  const names = ["../b/secrets/key", "../b/plain/key", "own"];
  expect(excluded({ ...confinement, policy }, names)).toEqual(["../b/secrets/key"]);
});

it("lets `!` act only within its own list or file", () => {
  const { confinement, write } = confined({ exclude: { patterns: ["*.key"], secrets: ["*.p12"] } });
  const policy = narrowPolicy(confinement.policy, { exclude: { patterns: ["!a.key", "*.log", "!kept.log"] } });
  write("root/.gooseignore", "!a.key\n!a.p12\n*.tmp");
  write("root/sub/.workgateignore", "!a.tmp");
  const hidden = ["a.key", "a.p12", "a.log", "sub/a.tmp"];
  expect(excluded({ ...confinement, policy }, [...hidden, "kept.log"])).toEqual(hidden);
  const secrets = new Exclusions(confinement, "secrets");
  expect(hidden.filter((name) => secrets.match(`${confinement.root}/${name}`, false))).toEqual(["a.p12"]);
});

it("excludes by a link's name as well as by its target's", () => {
  const { confinement, write, link, dir } = confined({ exclude: { paths: ["vendor"] } });
  link("root/.env", write("root/settings", ""));
  link("root/alias", write("root/.env.local", ""));
  link("root/vendor", dir("root/third-party"));
  link("root/loop", "loop");
  const hidden = [".env", "alias", "vendor/x", "third-party/x"];
  expect(excluded(confinement, [...hidden, "settings", "loop"])).toEqual(hidden);
});

it("refuses a read of an excluded directory whether or not it exists", () => {
  const { confinement, root } = confined({ exclude: { patterns: ["build/"] } });
  expect(() => checkPath(confinement, "build", "read")).toThrow("is excluded");
  expect(checkPath(confinement, "build", "write")).toBe(`${root}/build`);
});

it.each([
  ["UTF-8 with a mark", (text) => Buffer.from(`\ufeff${text}`)],
  ["UTF-16LE", (text) => Buffer.from(`\ufeff${text}`, "utf16le")],
  ["UTF-16BE", (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16()],
  ["UTF-8 with a Latin-1 comment", (text) => Buffer.concat([Buffer.from("# caf\xe9\n", "latin1"), Buffer.from(text)])],
  ["UTF-8 joined from two files with marks", (text) => Buffer.from(`\ufeff# first\n\ufeff${text}`)],
])("reads an ignore file in %s with CRLF, above the root, and never a stale one", (_name, encode) => {
  const { confinement, write } = confined();
  const names = ["one", "two", "caf\u00e9", "cafe\u0301"];
  write(".workgateignore", encode("one\r\ncaf\u00e9\r\n"));
  expect(excluded(confinement, names)).toEqual(["one", "caf\u00e9", "cafe\u0301"]);
  write(".workgateignore", encode("two\r\ncaf\u00e8\r\n"));
  expect(excluded(confinement, names)).toEqual(["two"]);
});

it.each([
  ["a UTF-16 line after UTF-8", [Buffer.from("one\n"), Buffer.from("two\r\n", "utf16le")], 2],
  ["a UTF-8 line after UTF-16", [Buffer.from("\ufeffone\r\n", "utf16le"), Buffer.from("two\n")], 2],
  ["an odd number of bytes after UTF-16", [Buffer.from("\ufeffone\r\n", "utf16le"), Buffer.from("four\n")], 2],
  ["a Latin-1 pattern", [Buffer.from("# note\none\ncaf\xe9\n", "latin1")], 3],
  ["UTF-16 with no mark", [Buffer.from("one\r\n", "utf16le")], 1],
])("excludes all below an ignore file with %s, and names the file and line", (_name, parts, line) => {
  const { confinement, root, write } = confined();
  const file = write("root/sub/.workgateignore", Buffer.concat(parts));
  const below = ["sub/one", "sub/two", "sub/caf\u00e9", "sub/deep/other"];
  expect(excluded(confinement, [...below, "one", "sub/.workgateignore"])).toEqual(below);
  expect(() => checkPath(confinement, "sub/other", "read")).toThrow(`line ${line} of ${file}`);
  expect(() => new Exclusions(confinement).checkListable(`${root}/sub`)).toThrow(`line ${line} of ${file}`);
});

it("does not wait on an ignore file that is a pipe, and fails closed on one too large to read", () => {
  const { confinement, root, write } = confined();
  execFileSync("mkfifo", [`${root}/.gooseignore`]);
  write("root/sub/.gooseignore", "#".repeat(2 << 20));
  expect(excluded(confinement, ["x", "sub/x"])).toEqual(["sub/x"]);
});

it("ignores letter case where the disk may", () => {
  const { confinement } = confined({ exclude: { paths: ["vendor"] } });
  const platform = vi.spyOn(process, "platform", "get").mockReturnValue("darwin");
  onTestFinished(() => platform.mockRestore());
  expect(excluded(confinement, [".ENV", "Vendor/x"])).toEqual([".ENV", "Vendor/x"]);
});

it.each(["", "sub/"])("ignores letter case in a folder 'root/%s' that does so under one that does not", (folder) => {
  const { confinement, root, write } = confined({ exclude: { paths: [`${folder}vendor`] } });
  write(`root/${folder}.env`, "");
  const mounted = `${root}/${folder}`;
  const { lstatSync } = fs;
  // As on exFAT through FUSE, each spelling has an inode number of its own.
  const disk = vi.spyOn(fs, "lstatSync").mockImplementation((file: string, options) => {
    if (!file.startsWith(mounted)) return lstatSync(file, options);
    const stats = lstatSync(mounted + file.slice(mounted.length).toLowerCase(), options);
    return stats && Object.assign(stats, { ino: disk.mock.calls.length });
  });
  onTestFinished(() => disk.mockRestore());
  const names = [".ENV", "Vendor/x", "new/.Env.local"].map((name) => folder + name);
  expect(excluded(confinement, [...names, `${folder}.ENV.example`])).toEqual(names);
});

it("takes two names that differ in case for two files, where the disk does", () => {
  const { confinement, root, write } = confined();
  for (const name of [".env", ".enV"]) write(`root/${name}`, "");
  const isOneFile = fs.existsSync(`${root}/.ENV`);
  expect(excluded(confinement, [".env", ".enV"])).toEqual(isOneFile ? [".env", ".enV"] : [".env"]);
});

it("agrees with git check-ignore on random patterns", () => {
  const { confinement, root, write } = confined({ exclude: { patterns: [] } });
  execFileSync("git", ["init", "-q", root]);
  const folders = ["", "a/", "b/", "a/b/", "a/a/", "b/c d/"];
  const files = folders.flatMap((folder) => ["x.js", "ab", "X.JS", "#c", "c[1]"].map((name) => folder + name));
  for (const file of files) write(`root/${file}`, "");
  const names = [...files, ...folders.slice(1).map((folder) => folder.slice(0, -1))];
  const segment = fc.constantFrom(
    "a",
    "b",
    "*",
    "**",
    "?",
    "*.js",
    "a*",
    "[ab]",
    "[!a]*",
    "\\#c",
    "c\\[1]",
    "c d",
    "x.js ",
  );
  const pattern = fc
    .tuple(
      fc.constantFrom("", "", "!", "/", "!/", "#"),
      fc.array(segment, { minLength: 1, maxLength: 3 }),
      fc.boolean(),
    )
    .map(([lead, segments, isDirectory]) => lead + segments.join("/") + (isDirectory ? "/" : ""));
  const ignoredByGit = (ignoreCase: boolean) =>
    spawnSync(
      "git",
      ["-c", "core.excludesFile=", "-c", `core.ignoreCase=${ignoreCase}`, "check-ignore", "-z", "--stdin"],
      {
        cwd: root,
        input: names.join("\0"),
      },
    )
      .stdout.toString()
      .split("\0");
  const property = fc.property(
    fc.array(pattern, { minLength: 1, maxLength: 5 }),
    fc.constantFrom("", "a/"),
    (list, folder) => {
      const written = [".gitignore", ".workgateignore"].map((name) => write(`root/${folder}${name}`, list.join("\n")));
      const theirs = (ignoresCase(root) ? [false, true] : [false]).flatMap(ignoredByGit);
      const ours = excluded(confinement, names);
      for (const file of written) fs.rmSync(file);
      expect(ours).toEqual(names.filter((name) => theirs.includes(name)));
    },
  );
  fc.assert(property, { seed: 5, numRuns: 150 });
});

it("counts a parent session's rules from the parent's root", () => {
  const { confinement, root, dir } = confined({
    exclude: { patterns: ["/sub/key", "sub/*.pem"], paths: ["sub/vendor"] },
  });
  const sub = dir("root/sub");
  const child = {
    ...confinement,
    root: sub,
    workingDir: sub,
    ancestors: [{ ...confinement, address: "parent", root }],
  };
  for (const name of ["key", "a.pem", "vendor/x"]) expect(() => checkPath(child, name, "read")).toThrow("is excluded");
  expect(checkPath(child, "deep/key", "write")).toBe(`${sub}/deep/key`);
});
