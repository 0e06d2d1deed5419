// What a host is told. These types are public, and the same over `/v1/events` and `gateway.on`.
import type { AuditEntry } from "./audit-entry.js";

/** A tool call has begun. Its `call` event follows, with the same `callId`. */
export interface CallStartEvent {
  readonly callId: string;
  readonly time: string;
  /** `null` if the call was refused before it had a session. */
  readonly session: string | null;
  readonly workingDir: string | null;
  readonly tool: string;
}

/** A call has begun or stopped waiting for a person. */
export interface ApprovalEvent {
  /** `withdrawn` means that the call ended, or its time ran out, before anybody answered. */
  readonly state: "waiting" | "approved" | "refused" | "withdrawn";
  /** Who approved or refused it. */
  readonly by?: string | undefined;
  /** What they gave as their reason, or why the call was withdrawn. */
  readonly reason?: string | undefined;
  /** What `decide` takes. */
  readonly id: string;
  readonly callId: string;
  /** The agent's own id for the call, if it gave one. */
  readonly toolCallId: string | null;
  readonly session: string;
  /** The name that the agent gives itself. */
  readonly agent: string | null;
  readonly tool: string;
  readonly arguments: Readonly<Record<string, unknown>>;
  /** What to show a person: JSON text with no number rounded and no character invisible. */
  readonly argumentsText: string;
  readonly workingDir: string | null;
  readonly rule: string;
  /** Whether an approval may have `remember`. */
  readonly canRemember: boolean;
  /** The agent has dropped its request without cancelling it. The call can still run, but nobody gets its result. */
  readonly agentGone: boolean;
  readonly createdAt: string;
  /** Without an answer by then, the call is refused. */
  readonly expiresAt: string;
}

export interface SessionEvent {
  readonly change: "created" | "updated" | "tokenReplaced" | "deleted" | "expired";
  readonly session: string;
}

/** A server has rejected the credential that a call was sent with. */
export interface AuthRequiredEvent {
  readonly callId: string;
  readonly session: string;
  readonly server: string;
}

export interface EventMap {
  callStart: CallStartEvent;
  /** A line of the audit. */
  call: AuditEntry;
  approval: ApprovalEvent;
  session: SessionEvent;
  authRequired: AuthRequiredEvent;
}
