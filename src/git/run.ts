import { execFile } from "node:child_process";
import { isInside } from "../platform/paths.js";
import { findProgram, foldersOnPath } from "../platform/programs.js";
import type { Repository } from "./repository.js";

const GIT_TIMEOUT_MS = 20_000;
const MAX_OUTPUT_BYTES = 256 << 20;

// Looked up once, before any command has had the chance to put another on the PATH.
const CANDIDATES = [...foldersOnPath(process.env), ""].flatMap((PATH) => findProgram("git", { PATH }) ?? []);

/**
 * These commands run no filter, driver, pager or signing program, whatever the repository's settings say. For
 * `update-index` that holds only with an empty work tree.
 */
type SafeCommand = "cat-file" | "config" | "ls-files" | "rev-list" | "update-index";

/** They could still run a file monitor, a hook, or a transport for a partial clone's missing object. These turn those off. */
const SAFE_OPTIONS = ["--no-pager", "--literal-pathspecs", "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"];
const SAFE_ENVIRONMENT = { GIT_ALLOW_PROTOCOL: "none", GIT_NO_LAZY_FETCH: "1", LC_ALL: "C" };

export interface GitOptions {
  /** Without this, git runs outside any repository. */
  readonly repository?: Repository | undefined;
  /** Whether the user's and the system's configuration count too. */
  readonly withUserSettings?: boolean;
  readonly input?: Buffer | string;
}

/**
 * Runs git outside the sandbox, on files that a command may have written, so that nothing in them can start a program.
 * It returns the output, or `undefined` if git failed or is not installed.
 */
export function runGit(
  command: SafeCommand,
  args: readonly string[],
  { repository, withUserSettings, input }: GitOptions = {},
): Promise<Buffer | undefined> {
  const git = CANDIDATES.find((candidate) => !repository || !isInside(repository.top, candidate));
  if (git === undefined) return Promise.resolve(undefined);
  const where = repository ? { GIT_DIR: repository.own, GIT_WORK_TREE: repository.top } : { GIT_DIR: "/dev/null" };
  const { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL } = process.env;
  const user = withUserSettings ? { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL } : { GIT_CONFIG_NOSYSTEM: "1" };
  return new Promise((resolve) => {
    const child = execFile(
      git,
      [...(command === "config" ? ["--no-pager"] : SAFE_OPTIONS), command, ...args],
      {
        cwd: repository?.top ?? "/",
        env: { ...SAFE_ENVIRONMENT, ...user, ...where },
        encoding: "buffer",
        timeout: GIT_TIMEOUT_MS,
        killSignal: "SIGKILL",
        maxBuffer: MAX_OUTPUT_BYTES,
      },
      (error, stdout) => resolve(error ? undefined : stdout),
    );
    child.stdin?.on("error", () => {}).end(input);
  });
}
