import { findProgram } from "../../platform/programs.js";

/** Looked up once, before any command has had the chance to put others on the PATH. */
export const PROGRAMS = {
  bwrap: findProgram("bwrap"),
  bash: systemProgram("bash"),
  nsenter: systemProgram("nsenter"),
  mount: systemProgram("mount"),
  readlink: systemProgram("readlink"),
};

export const isRoot = process.getuid?.() === 0;

/** Root keeps what it needs for files of other owners in its root, and loses the right to undo a mount. */
const ROOT_CAPABILITIES = ["CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER"];

/** The arguments that every sandbox starts with. */
export const BASE_ARGUMENTS = [
  ["--die-with-parent", "--new-session", "--unshare-ipc", "--cap-drop", "ALL"],
  (isRoot ? ROOT_CAPABILITIES : []).flatMap((capability) => ["--cap-add", capability]),
].flat();

export const OWN_PROCESSES = ["--unshare-pid", "--as-pid-1"];

/** These run with the right to change a sandbox's mounts, so the system's own come before those on the PATH. */
function systemProgram(name: string): string {
  return findProgram(name, {}) ?? findProgram(name) ?? name;
}
