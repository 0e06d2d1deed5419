import type { Config } from "../config/config.js";
import type { Permit } from "../outbound/link.js";
import type { CallContext } from "../policy/context.js";
import type { ResultLimit } from "../protocol/agent-habits.js";
import type { Terms } from "../sandbox/allowance.js";
import type { TerminalNames } from "../session/terminal-records.js";
import type { Store } from "../store/store.js";
import type { AuditFacts } from "../telemetry/audit-entry.js";
import type { Log } from "../telemetry/log.js";
import type { Tool } from "./tool.js";

/** What a built-in tool knows about one call. `workingDirOf` and `sessionIdOf` take it as it is. */
export interface ToolCall extends Pick<Permit, "approve" | "pendingRule"> {
  readonly _meta: Readonly<Record<string, unknown>>;
  readonly context: CallContext;
  readonly config: Config;
  readonly store: Store;
  readonly terminals: TerminalNames;
  /** Adds to the call's line of the audit, or writes a further line once the call has ended. */
  report(facts: AuditFacts): void;
  /** Aborts when the call is cancelled or times out, or its session ends. */
  readonly signal: AbortSignal;
  /** Marks the call as not yet begun while `waiting` is pending, so that it is told so if it ends meanwhile. */
  hold?<T>(waiting: Promise<T>): Promise<T>;
  /** Sends a progress notification. Absent when the call has no progress token. */
  readonly progress: ((message: string) => void) | undefined;
  /** How much a page may hold for the agent to show all of it. A tool's own limits apply as well. */
  readonly pageLimit: ResultLimit;
}

/** Tools that belong together, with whatever state they keep for sessions. */
export interface Toolset {
  readonly tools: readonly Tool<ToolCall>[];
  /** Frees all that is kept for a session, because it ended or its root changed. It may call again later. */
  release?(leaseId: string): Promise<void>;
  /** Ends whatever of a session's its new policy forbids. */
  applyPolicy?(leaseId: string, terms: Terms): Promise<void>;
  close?(): Promise<void>;
}

export interface ToolsetOptions {
  readonly log: Log;
  /** The server's `inheritEnv`: names or globs. */
  readonly inheritEnv: readonly string[];
}

export interface BuiltinServer extends Required<Toolset> {
  readonly instructions: string | undefined;
}

export function combineToolsets(instructions: string | undefined, toolsets: readonly Toolset[]): BuiltinServer {
  const each = async (act: (toolset: Toolset) => unknown): Promise<void> => {
    await Promise.all(toolsets.map(act));
  };
  return {
    instructions,
    tools: toolsets.flatMap(({ tools }) => tools),
    release: (leaseId) => each((toolset) => toolset.release?.(leaseId)),
    applyPolicy: (leaseId, terms) => each((toolset) => toolset.applyPolicy?.(leaseId, terms)),
    close: () => each((toolset) => toolset.close?.()),
  };
}
