// Makes a test file's sessions use the Seatbelt back end, with the model in the place of macOS. A Mac uses the real one.
import { afterAll, vi } from "vitest";
import { removeStandIns } from "./stand-ins.js";

vi.mock("../../../src/sandbox/bubblewrap/index.js", async () => {
  const { seatbelt } = await import("../../../src/sandbox/seatbelt/index.js");
  const { modelled } = await import("./stand-ins.js");
  // The self-test has tests of its own.
  return { bubblewrap: { ...seatbelt(modelled()), probe: async () => ({ available: true }) } };
});
afterAll(removeStandIns);
