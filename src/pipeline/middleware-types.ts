// What a host's middleware is given. These types are public.
import type { ErrorCode } from "../errors.js";

/** MCP's result of a tool call, with whatever else the server put in it. */
export interface ToolResult {
  content: { type: string; text?: string; [key: string]: unknown }[];
  structuredContent?: unknown;
  isError?: boolean;
  /** `workgate/error` is there when the gateway or a built-in server gives the failure. */
  _meta?: { "workgate/error"?: { code: ErrorCode }; [key: string]: unknown };
  [key: string]: unknown;
}

/** A tool call on its way to the policy. */
export interface MiddlewareCall {
  /** The same as in its events and its line of the audit. */
  readonly callId: string;
  readonly session: {
    readonly id: string;
    /** Whether a host made it. An agent chooses the id of any other session, so trust only a pinned one's. */
    readonly pinned: boolean;
    readonly profile: string | null;
    readonly parent: string | null;
    readonly labels: Readonly<Record<string, string>>;
    readonly root: string | null;
  };
  /** The name under which the tool is listed. */
  readonly tool: string;
  readonly arguments: Record<string, unknown>;
  readonly workingDir: string | null;
  /** Aborts when the call is cancelled or its time is up. */
  readonly signal: AbortSignal;
}

/** Goes on with the call. A refusal by the policy is a result with `isError`, and a JSON-RPC error rejects. */
export type Next = (changes?: { arguments?: object | undefined }) => Promise<ToolResult>;

export type Middleware = (call: MiddlewareCall, next: Next) => Promise<ToolResult> | ToolResult;
