import { expect, test, vi } from "vitest";
import { Notices } from "../../../../src/builtin/developer/commands/notices.js";
import type { ToolCall } from "../../../../src/builtin/server.js";

const watchOf = (host: string) => ({
  collect: async () => ({ notes: [`Refused ${host}.`], facts: { refusedHosts: [host] } }),
});

test("a terminal's news comes with the session's next result and with its own, and is audited once", async () => {
  const [notices, terminal, report] = [new Notices(), { id: "t" }, vi.fn()];
  const call = { report } as unknown as ToolCall;
  await notices.collect(terminal, watchOf("a:1"));
  const told = [{}, {}, terminal, terminal].map((subject) => notices.deliver(subject, call));
  expect(told).toEqual([["Terminal t: Refused a:1."], [], ["Refused a:1."], []]);
  void notices.collect(terminal, watchOf("b:1"));
  await notices.close();
  expect(report.mock.calls.flatMap(([facts]) => facts.refusedHosts ?? [])).toEqual(["a:1", "b:1"]);
});
