import { expect, test, vi } from "vitest";
import { Listeners } from "../../src/catalogue/listeners.js";
import { ConnectionState } from "../../src/session/origin.js";

test("listeners are found by the sessions that their line serves now, and told once", () => {
  const [listeners, line] = [new Listeners(), new ConnectionState()];
  const [connection, stream] = [0, 1].map(() => ({
    sessions: line.served,
    attended: () => [],
    listChanged: vi.fn(),
    sessionEnded() {},
    close() {},
  }));
  listeners.add(connection);
  listeners.add(stream, true);
  line.onServed = (key) => listeners.review(connection, key);
  for (let key = 0; key <= 1024; key++) line.serve({ key: String(key) } as never);
  expect([listeners.of("0").length, listeners.of("1").length]).toEqual([0, 2]);

  listeners.listChanged("tools", new Set(["1", "2"]));
  listeners.listChanged("prompts", new Set(["0"]));
  expect([connection, stream].map(({ listChanged }) => listChanged.mock.calls)).toEqual([[["tools"]], [["tools"]]]);

  for (const listener of listeners) listeners.delete(listener);
  line.serve({ key: "late" } as never);
  expect([listeners.of("1"), listeners.of("late"), listeners["bySession"].size]).toEqual([[], [], 0]);
});
