import { getSystemErrorMap } from "node:util";
import { errnoOf, Failure } from "../../errors.js";
import { replacedInUse } from "../../platform/held-directory.js";

const NO_SPACE = "cannot be written: the disk is full. Nothing was changed; free some space first";
const NO_PERMISSION = "cannot be used: permission denied. get_file_info shows its mode";

const KNOWN: Readonly<Record<string, [Failure["code"], string]>> = {
  ENOENT: ["not_found", "does not exist. list_directory shows what does"],
  ENOTDIR: ["invalid_arguments", "needs a directory where there is a file"],
  EISDIR: ["invalid_arguments", "is a directory. Name a file, or use list_directory"],
  ENOTEMPTY: ["invalid_arguments", "is a directory that is not empty"],
  ENAMETOOLONG: ["invalid_arguments", "has too long a name for this disk"],
  ENOSPC: ["io_error", NO_SPACE],
  EDQUOT: ["io_error", NO_SPACE],
  EACCES: ["io_error", NO_PERMISSION],
  EPERM: ["io_error", NO_PERMISSION],
};

export function pathFailure(code: Failure["code"], real: string, what: string): Failure {
  return new Failure(code, `Path '${real}' ${what}.`, { attemptedPath: real });
}

export function badPath(real: string, what: string): Failure {
  return pathFailure("invalid_arguments", real, what);
}

/** Puts a system error in terms of the path that the model knows. Any other error is returned as it is. */
export function ioFailure(error: unknown, real: string): unknown {
  const errno = error instanceof Failure ? undefined : errnoOf(error);
  if (errno === undefined) return error;
  if (errno === "ELOOP") return replacedInUse(real);
  const description = [...getSystemErrorMap().values()].find(([name]) => name === errno)?.[1] ?? "error";
  const [code, what] = KNOWN[errno] ?? ["io_error", `cannot be used: ${description} (${errno})`];
  return pathFailure(code, real, what);
}
