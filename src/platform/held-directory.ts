import { closeSync, constants, existsSync, openSync, readlinkSync, realpathSync, statSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { Failure } from "../errors.js";

const DESCRIPTORS = "/proc/self/fd";
/** Linux's flag for a descriptor that only marks a place, and so needs no permission to read. */
const O_PATH = 0o10000000;
/** Since macOS 11 (Darwin 20), this refuses a link at any step of a path. It may not be combined with `O_NOFOLLOW`. */
const O_NOFOLLOW_ANY = 0x20000000;

/** The flag with which to open an entry of a held directory, so that no link is followed on the way to it. */
export const NO_FOLLOW =
  process.platform === "darwin" && Number.parseInt(os.release()) >= 20 ? O_NOFOLLOW_ANY : constants.O_NOFOLLOW;

let hasProc: boolean | undefined;

/** A directory that was reached with no link on the way. A command may swap it for a link at any moment. */
export interface HeldDirectory {
  /** The path by which to use one of its entries, at once. */
  at(name: string): string;
  /** Throws if what `at` gave may since have led somewhere else. */
  confirm(): void;
  close(): void;
}

/** Whether an open descriptor has a path, by which a directory stays the same whatever becomes of its name. */
export function hasDescriptorPaths(): boolean {
  return process.platform === "linux" && (hasProc ??= existsSync(DESCRIPTORS));
}

export function descriptorPath(descriptor: number): string {
  return `${DESCRIPTORS}/${descriptor}`;
}

export function holdDirectory(real: string): HeldDirectory {
  return hasDescriptorPaths() ? holdByDescriptor(real) : holdByName(real);
}

export function replacedInUse(real: string): Failure {
  return new Failure("path_not_allowed", `Path '${real}' was moved or replaced while it was in use. Retry the call.`, {
    attemptedPath: real,
  });
}

function holdByDescriptor(real: string): HeldDirectory {
  const descriptor = openSync(real, O_PATH | constants.O_DIRECTORY);
  const held = descriptorPath(descriptor);
  try {
    if (readlinkSync(held) !== real) throw replacedInUse(real);
  } catch (error) {
    closeSync(descriptor);
    throw error;
  }
  return { at: (name) => `${held}/${name}`, confirm() {}, close: () => closeSync(descriptor) };
}

/** Checks before and after each use. That narrows the moment for a swap, and cannot close it. */
function holdByName(real: string): HeldDirectory {
  const identity = (): bigint => statSync(real + path.sep, { bigint: true }).ino;
  const held = identity();
  const confirm = (): void => {
    if (realpathSync.native(real) !== real || identity() !== held) throw replacedInUse(real);
  };
  confirm();
  return {
    at(name) {
      confirm();
      return path.join(real, name);
    },
    confirm,
    close() {},
  };
}
