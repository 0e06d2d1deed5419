/** Why a call or a request to the host API did not succeed. */
export type ErrorCode =
  | "directory_not_set"
  | "directory_invalid"
  | "directory_not_allowed"
  | "session_required"
  | "path_not_allowed"
  | "path_excluded"
  | "command_not_allowed"
  | "host_not_allowed"
  | "argument_not_allowed"
  | "refused_by_host"
  | "approval_denied"
  | "sandbox_unavailable"
  | "project_exists"
  | "server_unavailable"
  | "auth_required"
  | "timeout"
  | "too_large"
  | "busy"
  | "invalid_arguments"
  | "not_found"
  | "command_failed"
  | "state_lost"
  | "version_mismatch"
  | "no_match"
  | "ambiguous_match"
  | "io_error";

/** Why a call did not succeed. The message is for the model: what happened, and what to do next. */
export class Failure extends Error {
  constructor(
    readonly code: ErrorCode,
    message: string,
    /** Fields for `structuredContent`, such as `attemptedPath`. */
    readonly details: Readonly<Record<string, unknown>> = {},
  ) {
    super(message);
  }
}

/** Ends a call that was still waiting for a person or for its turn. */
export class NotRun extends Failure {}

/** A failure that is not about the call itself, so that over HTTP it has a status of its own. */
export class StatusFailure extends Failure {
  constructor(
    readonly status: 401 | 409 | 429 | 502 | 503,
    code: ErrorCode,
    message: string,
  ) {
    super(code, message);
  }
}

/** Bad usage or configuration: the command prints the message and exits with status 2. */
export class UsageError extends Error {}

const REFUSALS: ReadonlySet<string> = new Set<ErrorCode>([
  "directory_not_set",
  "directory_invalid",
  "directory_not_allowed",
  "session_required",
  "path_not_allowed",
  "path_excluded",
  "command_not_allowed",
  "host_not_allowed",
  "argument_not_allowed",
  "refused_by_host",
  "approval_denied",
  "sandbox_unavailable",
  "project_exists",
]);

/** Whether the code means that policy stopped the call, as opposed to the call going wrong. */
export function isRefusal(code: string): boolean {
  return REFUSALS.has(code);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The system's code for an error, such as `ENOENT`. */
export function errnoOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === "string" ? code : undefined;
}
