import { execSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { createPolicy } from "../../src/policy/policy.js";
import { refusalHint } from "../../src/sandbox/hints.js";
import { View } from "../../src/sandbox/view.js";
import { shellSession } from "../support/commands.js";
import { lacks } from "../support/needs.js";

test("a push to a remote on the same disk names the setting that would let it pass", () => {
  const hint = (output: string) => refusalHint(output, new View(true), createPolicy());
  expect(hint("error: remote unpack failed: unable to create temporary object directory")).toContain("paths.writable");
  expect(hint("! [rejected] main -> main (fetch first)")).toBeUndefined();
});

describe.skipIf(lacks("sandbox"))("a failure that the sandbox causes", () => {
  test.each([
    ["a sibling", "cat ../other/file"],
    ["a change of directory", "cd ../other"],
    ["a name with spaces", "cat '../other/my file'"],
    ["a link", "cat linked/file"],
    ["a linked node_modules", `node -e 'require("answer")'`],
    ["git's alternates", "git log"],
    [
      "a cause on a later line",
      "printf 'error: failed to read `%s`\\n\\nCaused by:\\n  No such file\\n' \"$PWD/../other/file\"",
    ],
  ])("names the hidden place and the setting: %s", async (_name, command) => {
    const { run, at, base, link } = shellSession({ sandbox: "required" });
    execSync("git init -q other && git -C other commit -q --allow-empty -m one && git clone -q --shared other root", {
      cwd: base,
    });
    for (const name of ["linked", "node_modules"]) link(`root/${name}`, at("other"));
    expect((await run(command)).hint).toMatch(new RegExp(`sandbox hides ${at("other")},.*policy\\.paths\\.readable`));
  });

  test("is not claimed for a file that is missing anyway, and tells a pinned session nothing of what exists", async () => {
    const { run, as, dir } = shellSession({ sandbox: "required" });
    dir("other");
    const missing =
      "cat none ../none /no/such /tmp/wgt-none /proc/0/none; cat none /dev/null; node -e 'require(\"none\")'";
    expect((await run(missing)).hint).toBeUndefined();
    const pinned = as("hosted", { pinned: true, policy: createPolicy({ sandbox: "required" }) });
    expect((await pinned("cat ../none/x")).hint.replace("none", "other")).toBe((await pinned("cat ../other/x")).hint);
  });

  test.each(["openpgp", "ssh"])("says so when git cannot sign with %s", async (format) => {
    const { run, root, write } = shellSession({ sandbox: "required" });
    const key = write("home/.ssh/id.pub", "");
    execSync(`git init -q && git config gpg.format ${format} && git config user.signingKey ${key}`, { cwd: root });
    expect((await run("git commit -S --allow-empty -m one")).hint).toMatch(
      /sandbox hides signing keys.*policy\.sshAgent/,
    );
  });
});
