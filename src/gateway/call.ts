import type { Cancellation } from "../cancellation.js";
import type { Downstream } from "../downstream/downstream.js";
import type { Asker } from "../downstream/link.js";
import type { Member } from "../protocol/json.js";
import type { Params } from "../protocol/params.js";
import type { Line, Origin } from "../session/origin.js";
import type { Session } from "../session/session.js";
import type { Span } from "../telemetry/span.js";
import type { Route } from "./view.js";
import type { Seat } from "./seat.js";

/** An agent, for the length of one request. Its era and transport stay behind this. */
export interface Agent extends Asker {
  readonly origin: Origin;
  /** Absent for a modern HTTP request, which stands alone. */
  readonly line: Line | undefined;
  readonly modern: boolean;
  /** Whether a server's `input_required` can go to it as it is, for it to send the call again. */
  readonly retries: boolean;
  /** Throws an `RpcError` if what the transport says of a tool call disagrees with the call. */
  readonly verify?: ((definition: string, params: readonly Member[]) => void) | undefined;
}

/** One request on its way through the gateway. Each phase fills in its part. */
export class Call {
  readonly startedAt = performance.now();
  /** Known before the seat, so that a call refused for its directory is still audited under its session. */
  session: Session | undefined = undefined;
  seat: Seat | undefined = undefined;
  route: Route | undefined = undefined;
  /** The name that the agent used. */
  name = "";
  /** What the audit records of the arguments. */
  commands: string[] | undefined = undefined;
  paths: string[] | undefined = undefined;
  approved = false;
  /** Set when it brings the answers to a server's earlier `input_required`. */
  continues: { readonly workingDir: string | undefined } | undefined = undefined;
  /** Members that replace or join those of `_meta`, such as a new `traceparent`. */
  extraMeta: readonly Member[] | undefined = undefined;
  /** While tracing: the span of this request, and of its sending to a server. */
  span: Span | undefined = undefined;
  sent: { readonly span: Span; readonly server: Downstream; readonly name: string | undefined } | undefined = undefined;
  /** Over HTTP, for a failure that is not about the call itself. */
  status: number | undefined = undefined;

  constructor(
    readonly method: string,
    public params: Params,
    readonly agent: Agent,
    readonly cancellation: Cancellation,
    /** The source text of its id, and its version of MCP. A request from this process has neither. */
    readonly id?: string,
    readonly version?: string,
  ) {}
}
