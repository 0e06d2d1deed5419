import { type ErrorCode, Failure } from "../errors.js";
import type { Frame } from "../protocol/framing.js";
import type { Member } from "../protocol/json.js";

/** Carries messages to one server and back. It knows the transport, and nothing of what the messages mean. */
export interface Channel {
  /** `request` is absent for notifications and responses. Throws a `Failure` if nothing was sent. */
  send(text: string, request?: SentRequest): void;
  /** No answer is wanted any more. Returns true if that alone tells the server to cancel. */
  abandon?(id: number): boolean;
  /** A legacy handshake agreed on this version. It is called before `notifications/initialized` is sent. */
  negotiated?(version: string): void;
  /** Called once the server has been greeted. It throws if the server must not be used after all. */
  confirmStart?(): void;
  /** What helps to tell why the server failed, such as its last stderr. */
  diagnosis?(): string;
  close(): Promise<void>;
}

export interface SentRequest {
  readonly id: number;
  readonly method: string;
  readonly modern: boolean;
  /** Without `_meta`. */
  readonly params: readonly Member[];
  /** For `tools/call`, the tool's definition if it is known. */
  readonly definition: string | undefined;
}

export interface ChannelEvents {
  /** `parent` is the request on whose stream the message came, where the transport can tell. */
  message(frame: Frame, parent?: number): void;
  /** Whether this request still waits for its answer. */
  awaits(id: number): boolean;
  /** This request will get no answer. */
  failed(id: number, failure: Failure | SessionLost | Rejected): void;
  /** The server is gone. `reason` completes "The server …", as in "exited with status 3". */
  closed(reason: string): void;
  /** Notifications may have been missed, so the lists should be read again. */
  resumed(): void;
}

/** `clause` completes "The server …". */
export function unavailable(server: string, clause: string): Failure {
  return new Failure("server_unavailable", `Server '${server}' ${clause}`);
}

/** A legacy server no longer knows our session. The request did not run, so it may be sent again in a new one. */
export class SessionLost extends Error {}

/** The transport turned a request away without a JSON-RPC answer, as servers do with the other era's opening. */
export class Rejected extends Error {}

/** The request did not get as far as the server's MCP, so another era or transport would fare no better. */
export class Unreached extends Failure {
  /** Set for the exceptions: a redirect or a bare 403, which a proxy in front of an SSE server may give any POST. */
  mayBeOnSse = false;

  constructor(message: string, code: ErrorCode = "server_unavailable", details?: Failure["details"]) {
    super(code, message, details);
  }
}

/** The server turned a credential down. With `hasLoggedIn`, it wants the owner to log in, which may happen at any moment. */
export class AuthRequired extends Unreached {
  constructor(
    readonly server: string,
    clause: string,
    readonly hasLoggedIn?: () => Promise<boolean>,
  ) {
    super(`Server '${server}' ${clause}`, "auth_required");
  }
}

/** When to try again after a failure: after `pauseMs`, or later if the server has asked for that. */
export function retryTimeAfter(error: unknown, pauseMs: number): number {
  const asked = error instanceof Failure ? error.details.retryAfterSeconds : undefined;
  return Date.now() + Math.max(pauseMs, typeof asked === "number" ? asked * 1000 : 0);
}
