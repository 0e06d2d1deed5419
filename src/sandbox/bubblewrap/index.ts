import { text } from "node:stream/consumers";
import { Failure } from "../../errors.js";
import { startProcess } from "../../platform/processes.js";
import { SYSTEM } from "../../platform/traits.js";
import { printable } from "../../telemetry/printable.js";
import type { Backend, SandboxStatus } from "../backend.js";
import { isOutOfRoom, shortageIn } from "../shortage.js";
import { BubblewrapGroup } from "./group.js";
import { BASE_ARGUMENTS, OWN_PROCESSES, PROGRAMS } from "./programs.js";

const PROBE_TIMEOUT_MS = 10_000;
const PROBE_MOUNTS = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"];

export const bubblewrap: Backend = {
  canMount: true,

  async probe(): Promise<SandboxStatus> {
    const unavailable = (reason: string): SandboxStatus => ({ available: false, reason });
    if (SYSTEM.sandbox !== "bubblewrap") {
      return unavailable("only Linux and macOS have one. Run workgate in a Linux container or virtual machine.");
    }
    const { bwrap, bash } = PROGRAMS;
    if (bwrap === undefined) {
      return unavailable(
        "bwrap is not on the PATH. Install bubblewrap (`apt install bubblewrap`) and restart workgate.",
      );
    }
    const args = [...BASE_ARGUMENTS, ...OWN_PROCESSES, ...PROBE_MOUNTS, bash, "-c", ":"];
    const trial = startProcess({ command: bwrap, args, cwd: "/", env: {} });
    const timer = setTimeout(() => void trial.end(0), PROBE_TIMEOUT_MS);
    const [complaint, { code, signal, error }] = await Promise.all([
      text(trial.stderr),
      trial.exited,
      text(trial.stdout),
    ]);
    clearTimeout(timer);
    await trial.end(0);
    if (code === 0) return { available: true };
    // A passing shortage must not be taken for a machine without a sandbox, where commands would run unconfined.
    const shortage = shortageIn(error ?? complaint.trim());
    if (shortage && !isOutOfRoom(complaint)) throw shortage;
    if (signal)
      throw new Failure("busy", `Nothing was run: the sandbox's trial was ended by ${signal}. Try again later.`);
    return unavailable(
      `${bwrap} does not work here (${printable(complaint.trim().slice(0, 300)) || `status ${code}`}). It needs user ` +
        "namespaces: allow them for bwrap in AppArmor, sysctl or the container's options, and restart workgate.",
    );
  },

  createGroup: () => new BubblewrapGroup(),
};
