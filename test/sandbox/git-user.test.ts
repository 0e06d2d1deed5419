import { describe, expect, test } from "vitest";
import { lacks } from "../support/needs.js";
import { hosted, USERS } from "./hosted.js";

describe.skipIf(lacks("sandbox"))(`git in a sandbox, as ${USERS.at(-1)}`, () => {
  test("changes settings, and cannot hide a planted one behind permissions", async () => {
    const { ok, outside, has, at } = hosted(USERS.at(-1) ?? "");
    await outside("git init -q app && cd app && git commit -q --allow-empty -m one");
    await ok("app", "git remote add origin /some/where && git branch -m renamed");
    await ok(
      "app",
      `for name in a b; do git init -q $name; git -C $name commit -q --allow-empty -m x; git add $name
        git -C $name config core.fsmonitor 'touch ${at("src/ran")}; false'; done
      chmod 555 a/.git; chmod 111 b b/.git`,
    );
    const seen = await outside(
      "cd app; git status -s >/dev/null; chmod -R u+rwx .; git remote; git branch --show-current",
    );
    expect([seen, has("src/ran")]).toEqual(["origin\nrenamed\n", false]);
  });
});
