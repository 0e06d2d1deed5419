import { describe, expect, onTestFinished, test, vi } from "vitest";
import { SocketHelper } from "../../src/network/helper.js";
import { createPolicy } from "../../src/policy/policy.js";
import { BubblewrapSandbox } from "../../src/sandbox/bubblewrap/sandbox.js";
import { policyChanged } from "../../src/sandbox/index.js";
import { lacks } from "../support/needs.js";
import { gitSession } from "./git-support.js";

/** Calls `meanwhile` between each plan and the start of its sandbox. */
function beforeEachStart(meanwhile: (count: number) => void) {
  const start = BubblewrapSandbox.start.bind(BubblewrapSandbox);
  let count = 0;
  const spy = vi.spyOn(BubblewrapSandbox, "start").mockImplementation((view, group) => {
    meanwhile(++count);
    return start(view, group);
  });
  onTestFinished(() => spy.mockRestore());
}

describe.skipIf(lacks("bubblewrap"))("a sandbox that is starting", () => {
  test("outlasts a run of the user's git commands", async () => {
    const { ok, user } = gitSession();
    user("start");
    beforeEachStart((count) => count <= 6 && user(`git config user.name name${count}`));
    expect(await ok("git config user.name")).toBe("name6");
  });

  test("is busy, and not broken, if those never end", async () => {
    const { run, user } = gitSession();
    user("start");
    beforeEachStart((count) => user(`git config user.name name${count}`));
    expect((await run("true")).code).toBe("busy");
  });

  test("runs its command even if the network is turned off meanwhile", async () => {
    const { ok } = gitSession({ network: { allow: [] } });
    const spy = vi.spyOn(SocketHelper.prototype, "listen").mockImplementation(function (
      this: SocketHelper,
      ...address
    ) {
      spy.mockRestore();
      void policyChanged("session", createPolicy({ network: false }));
      return this.listen(...address);
    });
    onTestFinished(() => spy.mockRestore());
    expect(await ok("echo on")).toBe("on");
  });
});
