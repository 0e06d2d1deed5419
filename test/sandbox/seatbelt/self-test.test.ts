import { afterAll, describe, expect, test } from "vitest";
import { bubblewrap } from "../../../src/sandbox/bubblewrap/index.js";
import { seatbelt } from "../../../src/sandbox/seatbelt/index.js";
import { selfTest } from "../../../src/sandbox/self-test.js";
import { scratchHome } from "../../support/home.js";
import { lacks } from "../../support/needs.js";
import { scratch } from "../../support/scratch.js";
import { confiningNothing, modelled, removeStandIns, standIn } from "./stand-ins.js";

afterAll(removeStandIns);

const NESTED = "echo 'sandbox-exec: sandbox_apply: Operation not permitted' >&2; exit 71";

function withHome() {
  const files = scratch();
  scratchHome({ HOME: files.dir("home"), XDG_CACHE_HOME: undefined });
  return files;
}

const named = (report = "", verdict: string) =>
  report.split("\n").flatMap((line) => (line.startsWith(`  ${verdict} `) ? line.slice(12).split(":")[0] : []));

test.skipIf(lacks("sandbox"))("this machine's own back end passes every check of the self-test", async () => {
  withHome();
  const checks = await selfTest(process.platform === "darwin" ? seatbelt() : bubblewrap);
  expect(checks).toHaveLength(10);
  expect(checks.filter(({ verdict }) => verdict !== "ok")).toEqual([]);
});

test("a back end that confines nothing fails every check of what must be refused", async () => {
  withHome();
  const status = await seatbelt(confiningNothing()).probe();
  expect(status).toMatchObject({
    available: false,
    reason: expect.stringContaining('"a write outside the root is refused" (it was allowed)'),
  });
  expect(named(status.report, "ok")).toEqual(["a shell runs", "the root can be written", "git commits", "Node runs"]);
  expect(named(status.report, "FAILED")).toHaveLength(6);
});

test.each([
  ["refuses to nest", () => standIn(NESTED), /a shell runs.*did not start.*sandbox_apply.*runs in a sandbox/],
  ["is missing", () => "/no/sandbox-exec", /a shell runs.*did not start/],
])("a back end that %s passes no check, not even those of what must be refused", async (_, program, reason) => {
  withHome();
  const status = await seatbelt(program()).probe();
  expect(status).toMatchObject({ available: false, reason: expect.stringMatching(reason) });
  expect(named(status.report, "ok")).toEqual([]);
});

test("a check whose own program cannot run in the sandbox is not taken for a refusal", async () => {
  withHome();
  const { report } = await seatbelt(standIn("echo started; exit 99")).probe();
  expect(named(report, "ok")).toEqual([]);
});

test("a passing shortage is not taken for a machine without a sandbox", async () => {
  withHome();
  const short = standIn("echo 'fork: Resource temporarily unavailable' >&2; exit 1");
  await expect(seatbelt(short).probe()).rejects.toMatchObject({ code: "busy" });
});

describe.skipIf(lacks("bubblewrap"))("the model of Seatbelt", () => {
  test("passes, which is remembered for this version and system, and does not hide that sandboxes no longer start", async () => {
    const { has, write, read, at } = withHome();
    const backend = seatbelt(standIn(`[ ! -e ${at("nested")} ] || { ${NESTED}; }\nexec ${modelled()} "$@"`));
    const tried = async () => named((await backend.probe()).report, "ok").length;
    expect([await tried(), has("home/.cache/workgate/self-test"), await tried()]).toEqual([10, true, 1]);
    write("nested", "");
    expect((await backend.probe()).available).toBe(false);
    write("home/.cache/workgate/self-test", read("home/.cache/workgate/self-test").replace("workgate ", "workgate 0"));
    expect(named((await backend.probe()).report, "FAILED")).toHaveLength(10);
  });

  test("fails at one check if it lets a guarded file's folder be renamed", async () => {
    withHome();
    const { report } = await seatbelt(modelled("file-write-unlink")).probe();
    expect(named(report, "FAILED")).toEqual(["a protected file's folder cannot be renamed"]);
  });
});
