// The library's public types. They import nothing, so that no inner type becomes a promise.

/**
 * A gateway in this process. Its methods need no `this`. They reject with an `Error` whose `code` is the one that the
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
    readonly get: (id: string) => Promise<SessionInfo>;
    /** One page, of 100 unless `limit` says otherwise. `nextCursor` is absent on the last. */
    readonly list: (page?: {
      limit?: number | undefined;
      cursor?: string | undefined;
    }) => Promise<{ sessions: SessionInfo[]; nextCursor?: string }>;
    /** Changes a pinned session, from its next call. */
    readonly update: (id: string, changes: SessionChanges) => Promise<SessionInfo>;
    /** Resolves once its token has stopped working, and its calls, terminals and own instances have ended. */
    readonly delete: (id: string) => Promise<void>;
  };
  readonly approvals: {
    /** The calls that an `ask` rule is holding, oldest first. */
    readonly list: () => Promise<Approval[]>;
    /**
     * Lets one call run, or refuses it.
     *
     * @example
     * for (const { id, tool } of await gateway.approvals.list()) await gateway.approvals.decide(id, tool !== "db__drop");
     */
    readonly decide: (id: string, approve: boolean) => Promise<void>;
  };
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
   * Takes no more calls, gives those in flight `drainSeconds` (by default none), and cancels the rest.
   * No process, socket or timer is left. Stored sessions stay stored.
   */
  readonly close: (options?: { drainSeconds?: number | undefined }) => Promise<void>;
}

export interface SessionChanges {
  /** The session's root: an absolute path, `~/…` or a `file:` URI. */
  workingDir?: string | undefined;
  /** The session is deleted this long from now. `null` means no time limit. */
  ttlSeconds?: number | null | undefined;
  /** Values for `${session:NAME}`, which are never shown again. They replace all earlier ones. */
  vars?: Readonly<Record<string, string>> | undefined;
}

export interface NewSession extends SessionChanges {
  workingDir: string;
  /** The default is a random UUID. */
  id?: string | undefined;
  /** One of the configuration's `profiles`. */
  profile?: string | null | undefined;
}

/** A session as it was when it was asked for. Times are ISO 8601 text. */
export interface SessionInfo {
  readonly id: string;
  /** Whether a host made it. */
  readonly pinned: boolean;
  /** Whether it survives a restart, as pinned and named sessions do. */
  readonly stored: boolean;
  readonly profile: string | null;
  readonly root: string | null;
  /** After reports and moves. `null` while it is not set. */
  readonly workingDir: string | null;
  readonly createdAt: string;
  readonly usedAt: string;
  readonly expiresAt: string | null;
}

/** A pinned session. Its calls take the same path as an agent's, through policy, approvals and the audit. */
export interface Session extends SessionInfo {
  readonly root: string;
  /** The agent's bearer token. Only its hash is stored, so keep it if you will need it again. */
  readonly token: string;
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

export interface CallOptions {
  /** Cancels the call, also at its server. */
  signal?: AbortSignal | undefined;
  /** If it throws, the call is cancelled and rejects with that error. */
  onProgress?: ((progress: { progress: number; total?: number; message?: string }) => void) | undefined;
}

/** MCP's result of a tool call, with whatever else the server put in it. */
export interface ToolResult {
  content: { type: string; text?: string; [key: string]: unknown }[];
  structuredContent?: unknown;
  isError?: boolean;
  /** `workgate/error` is there when the gateway or a bundled server gives the failure. */
  _meta?: { "workgate/error"?: { code: string }; [key: string]: unknown };
  [key: string]: unknown;
}

/** MCP's definition of a tool, under the name that `callTool` takes. */
export interface Tool {
  name: string;
  description?: string;
  inputSchema: { type: "object"; [key: string]: unknown };
  [key: string]: unknown;
}

/** A call that waits for a person. */
export interface Approval {
  readonly id: string;
  /** The session's id. */
  readonly session: string;
  readonly tool: string;
  readonly arguments: Readonly<Record<string, unknown>>;
  /** What to show a person: JSON text with no number rounded and no character invisible. */
  readonly argumentsText: string;
  readonly workingDir: string | null;
  /** The rule that holds the call. */
  readonly rule: string;
  readonly createdAt: string;
}
