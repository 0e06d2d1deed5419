// The library's public types. They import only other public types, so that no inner one becomes a promise.
import type { GatewayConfig } from "../config/schema.js";
import type { ErrorCode } from "../errors.js";
import type { Middleware, ToolResult } from "../pipeline/middleware-types.js";
import type { SessionActivity } from "../session/activity.js";
import type { AuditEntry } from "../telemetry/audit-entry.js";
import type { ApprovalEvent, EventMap } from "../telemetry/event-types.js";

export interface GatewayOptions {
  /** Takes the log's lines, of every level and with secrets masked, in place of stderr. `console` will do. */
  logger?: Logger | undefined;
}

export type Logger = Record<
  "debug" | "info" | "warn" | "error",
  (message: string, fields?: Readonly<Record<string, unknown>>) => void
>;

/** What the gateway's methods reject with. Only `callTool` has numbers as codes, which are JSON-RPC's. */
export interface GatewayError extends Error {
  readonly code: ErrorCode | number;
}

/**
 * A gateway in this process. Its methods need no `this`. They reject with a `GatewayError` whose `code` is the one that the
 * host API would give, such as `invalid_arguments` or `not_found`.
 */
export interface Gateway {
  readonly sessions: {
    /**
     * Makes a pinned session, which is stored before this resolves.
     *
     * @example
     * const session = await gateway.sessions.create({ workingDir: "/work/tree-7", ttlSeconds: 3600 });
     */
    readonly create: (settings: NewSession) => Promise<Session>;
    /** The session that a token was issued for, such as one made before a restart. */
    readonly resume: (token: string) => Promise<Session>;
    /** A pinned session by its id, for calls without its token. It goes on working when the token is replaced. */
    readonly open: (id: string) => Promise<OpenSession>;
    /** Gives the session with a new token. The old one stops working at once, and the terminals stay. */
    readonly rotateToken: (id: string) => Promise<Session>;
    readonly get: (id: string) => Promise<SessionInfo>;
    /** One page, of 100 unless `limit` says otherwise. `nextCursor` is absent on the last. */
    readonly list: (page?: {
      limit?: number | undefined;
      cursor?: string | undefined;
      /** `NAME=VALUE`. */
      label?: string | undefined;
    }) => Promise<{ sessions: SessionInfo[]; nextCursor?: string }>;
    /** Changes a pinned session, from its next call. */
    readonly update: (id: string, changes: SessionChanges) => Promise<SessionInfo>;
    /** Ends its children too. Resolves once the tokens have stopped working, and the calls, terminals and own instances have ended. */
    readonly delete: (id: string) => Promise<void>;
  };
  readonly approvals: {
    /** The calls that an `ask` rule is holding, oldest first. */
    readonly list: (filter?: { session?: string | undefined }) => Promise<Approval[]>;
    /**
     * Lets one call run, or refuses it.
     *
     * @example
     * for (const { id, tool } of await gateway.approvals.list()) await gateway.approvals.decide(id, tool !== "db__drop");
     */
    readonly decide: (id: string, approve: boolean, details?: AnswerDetails) => Promise<void>;
  };
  readonly audit: {
    /** The latest lines, oldest first: 100 unless `count` says otherwise. */
    readonly list: (filter?: {
      session?: string | undefined;
      dir?: string | undefined;
      count?: number | undefined;
    }) => Promise<AuditEntry[]>;
  };
  readonly servers: {
    /** The servers of the configuration. None is started. */
    readonly list: () => Promise<ServerInfo[]>;
  };
  /**
   * Runs your code around every tool call, in the order of adding. The policy judges what it passes on, and a throw refuses
   * the call with `refused_by_host`.
   *
   * @example
   * gateway.use(async (call, next) => {
   *   if (await isOverdrawn(call.session.labels.customer)) throw new Error("The account is overdrawn.");
   *   return next();
   * });
   */
  readonly use: (middleware: Middleware) => void;
  /**
   * Tells you what happens in this process, as it happens. It gives a function that stops listening.
   *
   * @example
   * gateway.on("approval", ({ state, id, tool }) => state === "waiting" && askTheCustomer(id, tool));
   */
  readonly on: <Name extends keyof EventMap>(name: Name, listener: (event: EventMap[Name]) => unknown) => () => void;
  /** Replaces the whole configuration, but for `stateDir` and `cluster`. Sessions and unchanged servers carry on. */
  readonly configure: (config: GatewayConfig) => Promise<void>;
  /**
   * Serves `/mcp` and the host API. The defaults are the configuration's `http.host` and `http.port`.
   *
   * @example
   * const { url } = await gateway.listen({ port: 0 }); // agents connect to url, with their session's token
   */
  readonly listen: (address?: { host?: string | undefined; port?: number | undefined }) => Promise<{ url: string }>;
  /**
   * The same routes, for a server of your own. Responses stream.
   *
   * @example
   * honoApp.mount("/gateway", gateway.fetch);
   */
  readonly fetch: (request: Request) => Promise<Response>;
  /**
   * Serves agents alone, at any path. The host API and the status page cannot be reached through it.
   *
   * @example
   * honoApp.all("/agents/mcp", (c) => gateway.fetchMcp(c.req.raw));
   */
  readonly fetchMcp: (request: Request) => Promise<Response>;
  /**
   * Takes no more calls, gives those in flight `drainSeconds` (by default none), and cancels the rest.
   * No process, socket or timer is left. Stored sessions stay stored.
   */
  readonly close: (options?: { drainSeconds?: number | undefined }) => Promise<void>;
}

/** Each field that is given replaces the earlier value whole, from the next call. An empty object clears one. */
export interface SessionChanges {
  /** The session's root: an absolute path, `~/…` or a `file:` URI. */
  workingDir?: string | undefined;
  /** The session is deleted this long from now. `null` means no time limit. */
  ttlSeconds?: number | null | undefined;
  /** Values for `${session:NAME}`, which are never shown again. */
  vars?: Readonly<Record<string, string>> | undefined;
  /** One of the configuration's `profiles`. */
  profile?: string | null | undefined;
  /** Narrows the session's policy, as a profile does. Relative paths start at its root. */
  policy?: GatewayConfig["policy"];
  /** Servers that only this session has. They are stored, so `server` cannot be used. */
  mcpServers?: GatewayConfig["mcpServers"];
  /** Variables for its commands, which are never shown again. */
  env?: Readonly<Record<string, string>> | undefined;
  /** Keys for every call's `_meta`, in place of the agent's copies. */
  meta?: Readonly<Record<string, unknown>> | undefined;
  /** For finding the session with `list`. Children do not inherit them. */
  labels?: Readonly<Record<string, string>> | undefined;
}

export interface NewSession extends SessionChanges {
  workingDir: string;
  /** The default is a random UUID. */
  id?: string | undefined;
  /** The id of a pinned session that this one lies within, inherits from, is never wider than, and ends with. */
  parent?: string | undefined;
}

/** A session as it was when it was asked for. Times are ISO 8601 text. */
export interface SessionInfo extends Omit<SessionActivity, "ports" | "usedAt"> {
  readonly id: string;
  /** Whether a host made it. */
  readonly pinned: boolean;
  /** Whether it survives a restart, as pinned and named sessions do. */
  readonly stored: boolean;
  readonly profile: string | null;
  readonly parent: string | null;
  readonly labels: Readonly<Record<string, string>>;
  /** Its own `meta` and `policy`, and the names of its own `mcpServers`, without what it inherits. */
  readonly meta: Readonly<Record<string, unknown>>;
  readonly policy: Readonly<Record<string, unknown>> | null;
  readonly servers: readonly string[];
  readonly root: string | null;
  /** After reports and moves. `null` while it is not set. */
  readonly workingDir: string | null;
  /** The git branch of `workingDir`. */
  readonly branch: string | null;
  readonly createdAt: string;
  readonly usedAt: string;
  readonly expiresAt: string | null;
  /**
   * What it listens on in a loopback of its own, and where the machine that serves it reaches each port.
   *
   * @example
   * const { ports } = await gateway.sessions.get(session.id); // [{ port: 3000, url: "http://127.0.0.1:41234" }]
   */
  readonly ports: readonly { readonly port: number; readonly url: string }[];
}

/** A pinned session. Its calls take the same path as an agent's, through policy, approvals and the audit. */
export interface OpenSession extends SessionInfo {
  readonly root: string;
  /**
   * A refusal, or a tool that fails, gives a result with `isError`. It rejects for a JSON-RPC error (`code` is then a
   * number, -32602 for a tool that is unknown or not allowed), an aborted `signal`, or a session that has ended.
   *
   * @example
   * const result = await session.callTool("developer__execute_command", { command: "git status" });
   * console.log(result.content[0]?.text);
   */
  readonly callTool: (name: string, input?: object, options?: CallOptions) => Promise<ToolResult>;
  /** The tools that this session may call. */
  readonly listTools: () => Promise<Tool[]>;
}

/** A pinned session with its token, which its calls use. */
export interface Session extends OpenSession {
  /** The agent's bearer token. Only its hash is stored, so it cannot be shown again. */
  readonly token: string;
}

export interface CallOptions {
  /** Cancels the call, also at its server. */
  signal?: AbortSignal | undefined;
  /** If it throws, the call is cancelled and rejects with that error. */
  onProgress?: ((progress: { progress: number; total?: number; message?: string }) => void) | undefined;
}

/** MCP's definition of a tool, under the name that `callTool` takes. */
export interface Tool {
  name: string;
  description?: string;
  inputSchema: { type: "object"; [key: string]: unknown };
  [key: string]: unknown;
}

/** A call that waits for a person. */
export type Approval = Omit<ApprovalEvent, "state" | "by" | "reason">;

interface AnswerDetails {
  /** It is told to the model, and recorded. */
  reason?: string | undefined;
  /** Who answered, for the audit. */
  by?: string | undefined;
  /** The call's rules hold no more calls of its session. It needs an approval, and the call's `canRemember`. */
  remember?: boolean | undefined;
}

export interface ServerInfo {
  readonly name: string;
  readonly builtin: boolean;
  readonly scope: "shared" | "directory" | "session";
  readonly state: "running" | "starting" | "stopped" | "failed" | "unavailable";
  /** How many are running, and where. A shared instance has no directory. */
  readonly instances: number;
  readonly workingDirs: readonly string[];
  /** How many it offers, before policy. `null` until it has been listed. */
  readonly tools: number | null;
  readonly lastError: string | null;
}
