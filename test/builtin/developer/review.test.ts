import fs from "node:fs";
import { applyPatch } from "diff";
import { expect, it, onTestFinished, vi } from "vitest";
import { fileTools, sha } from "../../support/file-tools.js";

function reviewing(source) {
  const tools = fileTools();
  tools.put("f", source);
  return {
    ...tools,
    prepare: (edits) => tools.call("prepare_edit", { path: "f", edits, versionToken: sha(source) }),
    approve: ({ approvalToken }, more = {}, options = {}) =>
      tools.call("approve_edit", { approvalToken, confirmation: "APPROVE", ...more }, options),
  };
}

const TOP = [{ afterLine: 0, content: "top" }];

it("applies edits of every form against the file as it was read", async () => {
  const { prepare, approve, text } = reviewing("a\r\nb\r\nc\r\nd");
  const prepared = await prepare([
    { afterLine: -1, content: "end" },
    { search: "d", replace: "D", content: null },
    { startLine: 1, endLine: 2, content: "A" },
    { afterLine: 0, content: "one" },
    { afterLine: 0, content: "two" },
  ]);
  expect(prepared.said).toContain(prepared.approvalToken);
  expect(text("f")).toBe("a\r\nb\r\nc\r\nd");
  const { backupPath, versionToken } = await approve(prepared, { createBackup: true });
  expect([text("f"), text(backupPath), versionToken]).toEqual([
    "one\r\ntwo\r\nA\r\nc\r\nD\r\nend",
    "a\r\nb\r\nc\r\nd",
    sha(text("f")),
  ]);
});

it.each([1, 2, 819, 820, 10_000, 20_000])(
  "gives a diff that is exactly the edit, at line %i of a long file",
  async (line) => {
    const source = Array.from({ length: 20_000 }, (_, n) => `${String(n % 10_000).padStart(4)}\n`).join("");
    const { prepare, approve, text } = reviewing(source);
    const prepared = await prepare([{ startLine: line, endLine: line, content: "new\nlines" }]);
    await approve(prepared);
    expect(prepared.diff).toContain(
      `@@ -${Math.max(1, line - 3)},${Math.min(20_000, line + 3) - Math.max(1, line - 3) + 1} `,
    );
    expect(applyPatch(source, prepared.diff) === text("f")).toBe(true);
  },
);

it("refuses edits that overlap, mix forms, do not match or cannot be shown", async () => {
  const { prepare, call } = reviewing("a\nb\n");
  expect(
    (
      await prepare([
        { startLine: 1, endLine: 2, content: "" },
        { search: "b", replace: "" },
      ])
    ).error,
  ).toContain("overlap at line 2");
  expect(await prepare([{ afterLine: 0, content: "", search: "a" }])).toMatchObject({ code: "invalid_arguments" });
  expect(await prepare([...TOP, { search: "z", replace: "" }])).toMatchObject({
    code: "no_match",
    error: expect.stringMatching(/^Edit 2/),
  });
  expect(await prepare([{ afterLine: 0, content: "x".repeat(200_000) }])).toMatchObject({ code: "too_large" });
  expect(await call("prepare_edit", { path: "f", edits: TOP, versionToken: sha("") })).toMatchObject({
    code: "version_mismatch",
  });
});

it("applies once, for its own session, with the word, on an unchanged file", async () => {
  const { prepare, approve, call, text } = reviewing("a\n");
  const [first, second] = [await prepare(TOP), await prepare(TOP)];
  expect((await call("list_pending_edits", {}, { owner: "other" })).edits).toEqual([]);
  expect(await call("cancel_edit", { approvalToken: first.approvalToken }, { owner: "other" })).toMatchObject({
    code: "not_found",
  });
  expect(await approve(first, {}, { owner: "other" })).toMatchObject({ code: "not_found" });
  expect(await approve(first, { confirmation: "yes" })).toMatchObject({ code: "invalid_arguments" });
  const results = await Promise.all([approve(first), approve(first), approve(second)]);
  expect([results.map(({ code }) => code), text("f")]).toEqual([
    [undefined, "not_found", "version_mismatch"],
    "top\na\n",
  ]);
});

it("forgets an edit that is cancelled, five minutes old, or whose session ends, and holds only so many", async () => {
  const { prepare, approve, call, server } = reviewing("a\n");
  const waiting = async () => (await call("list_pending_edits")).edits.map(({ approvalToken }) => approvalToken);
  const [cancelled, old] = [await prepare(TOP), await prepare(TOP)];
  await call("cancel_edit", { approvalToken: cancelled.approvalToken });
  expect(await waiting()).toEqual([old.approvalToken]);
  vi.setSystemTime(Date.now() + 5 * 60_000);
  onTestFinished(() => void vi.useRealTimers());
  expect(await approve(old)).toMatchObject({ code: "not_found" });
  for (let n = 0; n < 100; n++) await prepare(TOP);
  expect(await prepare(TOP)).toMatchObject({ code: "busy" });
  await server.release("session");
  expect(await waiting()).toEqual([]);
});

it("cleans up old backups, and nothing else", async () => {
  const { call, put, names } = fileTools();
  const kept = [".env.backup.20200101000000", ".gooseignore.backup.x", "f", "f.backup.99999999999999"];
  for (const name of [...kept, "f.backup.20200101000000", "g.backup.20200101000000", "d/h.backup.29990101000000"])
    put(name, "");
  fs.utimesSync(put("d/i.backup.29990101000000", ""), 0, 0);
  expect((await call("cleanup_backups", { path: "f" })).deleted).toEqual(["f.backup.20200101000000"]);
  expect((await call("cleanup_backups")).deleted).toEqual(["d/i.backup.29990101000000", "g.backup.20200101000000"]);
  expect(await call("cleanup_backups", { olderThanHours: 0 })).toMatchObject({ count: 1 });
  expect(names()).toEqual([...kept, "d"].sort());
});
