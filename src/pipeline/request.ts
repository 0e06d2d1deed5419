import type { Cancellation } from "../async/cancellation.js";
import type { Route } from "../catalogue/tool-table.js";
import type { Asker } from "../outbound/link.js";
import type { CallContext } from "../policy/context.js";
import type { Member } from "../protocol/json.js";
import type { Outcome } from "../protocol/message.js";
import type { Params } from "../protocol/params.js";
import type { ConnectionState, Origin } from "../session/origin.js";
import type { Session } from "../session/session.js";
import type { AuditFacts } from "../telemetry/audit-entry.js";
import type { Span } from "../telemetry/span.js";

/** An agent, for the length of one request. Its era and transport stay behind this. */
export interface Agent extends Asker {
  readonly origin: Origin;
  /** Absent for a modern HTTP request, which stands alone. */
  readonly connection: ConnectionState | undefined;
  readonly modern: boolean;
  /** Whether a server's `input_required` can go to it as it is, for it to send the call again. */
  readonly retries: boolean;
  /** It has closed the stream for the response. For a legacy agent that is no cancellation. */
  readonly hasGone?: boolean;
  /** Throws an `RpcError` if what the transport says of a tool call disagrees with the call. */
  readonly verify?: ((definition: string, params: readonly Member[]) => void) | undefined;
}

/** What an agent asks for, whichever way it came in. */
export interface AgentRequest {
  readonly method: string;
  readonly params: Params;
  readonly agent: Agent;
  readonly cancellation: Cancellation;
  /** The source text of its id, and its version of MCP. A request from this process has neither. */
  readonly id?: string | undefined;
  readonly version?: string | undefined;
  /** Set when it brings the answers to a server's earlier `input_required`, with where that server was. */
  readonly continues?: { readonly workingDir: string | undefined } | undefined;
  /** Its span, while tracing is on. */
  readonly span?: Span | undefined;
}

/** A tool call with its server found: what the rules judge, and the audit describes. */
export interface RoutedCall {
  /** Joins its events, its approvals and its line of the audit. */
  readonly id: string;
  /** The name that the agent used. */
  readonly name: string;
  readonly route: Route;
  /** The parameters of `tools/call`, less `_meta`. Read the arguments with `membersAt(params, "arguments")`. */
  readonly params: readonly Member[];
  /** The paths and shell commands among the arguments, as far as the gateway knows which they are. */
  readonly paths: readonly string[];
  readonly commands: readonly string[];
  /** The name of the tool through which it was called, if the agent did not call it directly. */
  readonly via: string | undefined;
}

/** A tool call that has its session, and has not ended. */
export interface RunningCall {
  readonly callId: string;
  readonly tool: string;
  readonly session: Session;
  readonly cancellation: Cancellation;
  readonly startedAt: number;
  /** Set once it has been routed. */
  call: RoutedCall | undefined;
}

/** How a request ended, with what each phase that it reached had found. */
export interface Ending {
  /** Absent if a phase threw `fault`, unless a middleware answered after that. */
  readonly outcome?: Outcome | undefined;
  readonly fault?: unknown;
  readonly session?: Session | undefined;
  readonly context?: CallContext | undefined;
  /** For a tool call: its id, and the name that the agent used. */
  readonly callId?: string | undefined;
  readonly name?: string | undefined;
  readonly route?: Route | undefined;
  readonly call?: RoutedCall | undefined;
  readonly facts?: AuditFacts | undefined;
  /** It is no call of the agent's, so the audit leaves it out. */
  readonly isUnaudited?: boolean | undefined;
}
