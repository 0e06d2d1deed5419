// One line of the audit. These types are public.

/** What only the tool that served a call, or its approval, knows about it. */
export interface AuditFacts {
  /** The paths that the call named, if only the tool can tell them from its arguments. */
  readonly paths?: readonly string[] | undefined;
  /** Where the command ran, if that may differ from the session's working directory. */
  readonly workingDir?: string | undefined;
  /** Why the call was refused or held: the setting and its rule, and for a held call what the answer was. */
  readonly reason?: string | undefined;
  readonly approvedBy?: string | undefined;
  readonly outsideSandbox?: true | undefined;
  /** Agents' and editors' project settings that were changed. */
  readonly changedSettings?: readonly string[] | undefined;
  /** Files that were renamed, since the user's own programs would have run what they name. */
  readonly setAside?: readonly string[] | undefined;
  /** Each is `host:port`. */
  readonly hosts?: readonly string[] | undefined;
  readonly refusedHosts?: readonly string[] | undefined;
}

export interface AuditEntry extends Omit<AuditFacts, "workingDir"> {
  readonly version: 1;
  /** Absent on a line that no call made, such as one for a background process. */
  readonly callId?: string | undefined;
  readonly time: string;
  /** `null` if the call was refused before it had a session. */
  readonly session: string | null;
  /** Tells this session from others that have, or had, the same id. */
  readonly sessionStart: number | undefined;
  /** The name that the session's agent gives itself. */
  readonly agent?: string | undefined;
  readonly workingDir: string | null;
  readonly tool: string;
  readonly decision: "allow" | "deny";
  /** `null` on success. */
  readonly code: string | null;
  readonly durationMs: number;
  readonly command?: string | undefined;
  readonly paths?: readonly string[] | undefined;
}
