import { mkdirSync, writeFileSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { attempt, smallText } from "../../platform/files.js";
import { baseDirectory } from "../../platform/paths.js";
import { VERSION } from "../../version.js";
import type { Backend, SandboxStatus } from "../backend.js";
import { describeChecks, selfTest } from "../self-test.js";
import { SeatbeltGroup } from "./group.js";

const SYSTEM = `workgate ${VERSION}, Node ${process.versions.node}, ${os.type()} ${os.release()} on ${os.arch()}`;

/** macOS's sandbox. The path is absolute, since a command could put another program of that name on the PATH. */
export function seatbelt(program = "/usr/bin/sandbox-exec"): Backend {
  const backend: Backend = {
    canMount: false,
    createGroup: () => new SeatbeltGroup(program),

    async probe(afresh = false): Promise<SandboxStatus> {
      const record = path.join(baseDirectory(process.env.XDG_CACHE_HOME, ".cache"), "workgate/self-test");
      const passed = `Passed with ${SYSTEM} (${os.version()}) and ${program}.\n`;
      // Sandboxes do not nest, and this gateway may run in one although an earlier one did not. So a shell is always tried.
      const isKnown = !afresh && smallText(record) === passed;
      const checks = await selfTest(backend, isKnown ? "shell" : "all");
      const report = describeChecks(`Self-test of Seatbelt, with ${SYSTEM}`, checks);
      const failed = checks.find(({ verdict }) => verdict === "FAILED");
      // A failure is not kept, since it may come of where this gateway was started.
      attempt(() => {
        mkdirSync(path.dirname(record), { recursive: true });
        if (!isKnown) writeFileSync(record, failed ? "" : passed);
      });
      if (failed === undefined) return { available: true, report };
      const remedy =
        "If workgate itself runs in a sandbox, start it outside. Otherwise report what `workgate check` prints";
      return {
        available: false,
        report,
        reason: `Seatbelt failed its self-test at "${failed.name}" (${failed.detail}). ${remedy}.`,
      };
    },
  };
  return backend;
}
