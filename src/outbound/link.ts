import type { Cancellation } from "../async/cancellation.js";
import type { CallContext } from "../policy/context.js";
import type { RuleMatch } from "../policy/decision.js";
import type { Member } from "../protocol/json.js";
import type { Outcome } from "../protocol/message.js";
import type { Capabilities, Question } from "../protocol/questions.js";
import type { Era, ListKind } from "../protocol/versions.js";
import type { Terms } from "../sandbox/allowance.js";
import type { AuditFacts } from "../telemetry/audit-entry.js";

/** A server that is up and has been greeted. Above this, its era and transport do not matter. */
export interface Link {
  readonly hello: Hello;
  /** Rejects with a `Failure`, `SessionLost`, or the reason for its cancellation. */
  request(request: Outgoing): Promise<Outcome>;
  /** Passes on a notification of the agent's that the gateway does not know. */
  notify?(method: string, params: readonly Member[]): void;
  /** Resolves once the server has read the roots that it asked for, if it did. */
  confirmRoots?(): Promise<unknown>;
  /** Asks to hear of a resource's changes, until `until` is cancelled. */
  subscribe(uri: string, until: Cancellation): Promise<void>;
  /** Frees what a built-in server keeps for a session. */
  release?(leaseId: string): Promise<void>;
  /** Ends what a built-in server runs for a session, if its new policy forbids that. */
  applyPolicy?(leaseId: string, terms: Terms): Promise<void>;
  /** With `graceful`, requests in flight may finish first. */
  close(graceful?: boolean): Promise<void>;
}

export interface Hello {
  readonly era: Era;
  readonly version: string;
  readonly capabilities: Capabilities;
  readonly serverInfo?: unknown;
  readonly instructions?: string | undefined;
  /** A remote server was found on the old HTTP+SSE transport. */
  readonly isOnSse?: true | undefined;
}

export interface Outgoing {
  readonly method: string;
  readonly params: readonly Member[];
  readonly meta?: readonly Member[] | undefined;
  readonly cancellation?: Cancellation | undefined;
  /** Absent when the gateway asks for itself. */
  readonly caller?: Caller | undefined;
  readonly definition?: string | undefined;
}

/** Where whatever a server says about a request goes. */
export interface Caller {
  readonly session: string;
  readonly agent: Asker;
  readonly context: CallContext;
  /** A tool call has these two, for a server that enforces the policy itself. */
  readonly permit: Permit | undefined;
  readonly report: ((facts: AuditFacts) => void) | undefined;
}

export interface ApprovalOptions {
  /** Where the call will run, if that may differ from the session's working directory. */
  readonly workingDir?: string | undefined;
  /** Asks even if a person has approved this call under another rule. */
  readonly always?: boolean | undefined;
  /** Each reason for asking. Without them, the answer cannot be remembered. */
  readonly matches?: readonly RuleMatch[] | undefined;
}

/** What the authorize phase gives a call that no rule has refused. */
export interface Permit {
  /** A rule that wants a person asked, if the asking is left to the server. */
  readonly pendingRule: string | undefined;
  readonly wasApproved: boolean;
  /** Holds the call for a person, once for each directory. Throws `approval_denied` unless they agree. */
  approve(rule: string, options?: ApprovalOptions): Promise<void>;
}

/** An agent, for the length of one request. */
export interface Asker {
  readonly capabilities: Capabilities;
  /** Source text. */
  readonly clientInfo: string | undefined;
  readonly logLevel: string | undefined;
  readonly wantsProgress: boolean;
  notify(method: string, params: readonly Member[]): void;
  /** One answer for each question, in order. It rejects if they cannot be put, or once `until` is cancelled. */
  ask(questions: readonly Question[], until: Cancellation): Promise<Outcome[]>;
}

export interface LinkEvents {
  listChanged(kind: ListKind): void;
  /** `subscribed` is the URI of the subscription on which it came, where the era says so. */
  resourceUpdated(params: readonly Member[], subscribed?: string): void;
  /** A stream was broken, so changes of this resource, or of any, may have gone unheard. */
  updatesMissed(uri?: string): void;
  /** A notification that belongs to no call in flight. */
  stray(method: string, params: readonly Member[]): void;
  closed(reason: string): void;
}
