import { Failure, messageOf } from "../errors.js";

const NO_ROOM = /ENOSPC|no space left/i;
const SHORTAGES: readonly (readonly [RegExp, string, string])[] = [
  [/EMFILE|ENFILE|too many open files/i, "file descriptors", "raise the gateway's limit (`ulimit -n`)"],
  [/EAGAIN|temporarily unavailable/i, "processes", "raise the gateway's limit (`ulimit -u`)"],
  [/ENOMEM|cannot allocate memory/i, "memory", "free some"],
  [/E(NOSPC|DQUOT): .* '/, "disk space", "free some on that disk"],
  [NO_ROOM, "disk space or namespaces", "free the temporary directory or raise user.max_*_namespaces"],
];

/** The failure to report if `error` comes of a passing shortage. That is no reason to run commands unconfined. */
export function shortageIn(error: unknown): Failure | undefined {
  if (error instanceof Failure && error.code === "busy") return error;
  const found = SHORTAGES.find(([pattern]) => pattern.test(messageOf(error)));
  if (found === undefined) return undefined;
  const [, resource, remedy] = found;
  return new Failure(
    "busy",
    `Nothing was run: the gateway is out of ${resource} (${messageOf(error)}). Close terminals or sessions and try again, or the user can ${remedy}.`,
  );
}

/** This is also what a machine says that allows no user namespaces at all. */
export function isOutOfRoom(error: unknown): boolean {
  return NO_ROOM.test(messageOf(error));
}
