import { text } from "node:stream/consumers";
import { errnoOf, Failure } from "../../errors.js";
import { startProcess } from "../../platform/processes.js";
import { findProgram } from "../../platform/programs.js";
import { printable } from "../../telemetry/printable.js";
import type { Backend, SandboxStatus } from "../backend.js";
import { baseArguments } from "./arguments.js";

const PROBE_MS = 10_000;
const SHORTAGE = /EMFILE|ENFILE|EAGAIN|ENOMEM|too many open files|temporarily unavailable|cannot allocate memory/i;
// Looked up once, before any command has had the chance to put others on the PATH.
const [bwrap, bash = "bash"] = [findProgram("bwrap"), findProgram("bash")];

export const bubblewrap: Backend = {
  async probe(): Promise<SandboxStatus> {
    const unavailable = (reason: string): SandboxStatus => ({ available: false, reason });
    if (process.platform !== "linux") {
      return unavailable("only Linux has one so far. Run workgate in a Linux container or virtual machine.");
    }
    if (bwrap === undefined) {
      return unavailable(
        "bwrap is not on the PATH. Install bubblewrap (`apt install bubblewrap`) and restart workgate.",
      );
    }
    const trial = startProcess({ command: bwrap, args: [...baseArguments(true), bash, "-c", ":"], cwd: "/", env: {} });
    const timer = setTimeout(() => void trial.end(0), PROBE_MS);
    const [complaint, { code, signal, error }] = await Promise.all([
      text(trial.stderr),
      trial.exited,
      text(trial.stdout),
    ]);
    clearTimeout(timer);
    await trial.end(0);
    if (code === 0) return { available: true };
    // A passing shortage must not be taken for a machine without a sandbox, where commands would run unconfined.
    const shortage = SHORTAGE.exec(errnoOf(error) ?? complaint)?.[0] ?? (signal && `ended by ${signal}`);
    if (shortage)
      throw new Failure("busy", `Nothing was run: the sandbox could not be tried now (${shortage}). Try again later.`);
    return unavailable(
      `${bwrap} does not work here (${printable(complaint.trim().slice(0, 300)) || `status ${code}`}). It needs user ` +
        "namespaces: allow them for bwrap in AppArmor, sysctl or the container's options, and restart workgate.",
    );
  },

  async open(view) {
    const { openSandbox } = await import("./sandbox.js");
    return openSandbox(view, { bwrap: bwrap ?? "bwrap", bash });
  },
};
