import type { Log } from "../telemetry/log.js";
import type { Grant } from "./grant.js";
import type { Tool } from "./tool.js";

/** What a bundled server's tool knows about one call. `workingDirOf` and `sessionIdOf` take it as it is. */
export interface CallContext {
  readonly _meta: Readonly<Record<string, unknown>>;
  /** The `workgate/grant` of `_meta`. */
  readonly grant: Grant;
  /** Aborts when the call is cancelled or times out, or its session ends. */
  readonly signal: AbortSignal;
  /** Sends a progress notification. Absent when the call has no progress token. */
  readonly progress: ((message: string) => void) | undefined;
}

/** Tools that belong together, with whatever state they keep for sessions. */
export interface Toolset {
  readonly tools: readonly Tool<CallContext>[];
  /** Frees all that is kept for a session, because it ended or its root or policy changed. It may call again later. */
  release?(owner: string): Promise<void>;
  close?(): Promise<void>;
}

export interface ToolsetOptions {
  readonly log: Log;
  /** The server's `inheritEnv`: names or globs. */
  readonly inheritEnv: readonly string[];
}

export interface BundledServer extends Required<Toolset> {
  readonly instructions: string;
}

export function combineToolsets(instructions: string, toolsets: readonly Toolset[]): BundledServer {
  return {
    instructions,
    tools: toolsets.flatMap(({ tools }) => tools),
    async release(owner) {
      await Promise.all(toolsets.map(async (toolset) => toolset.release?.(owner)));
    },
    async close() {
      await Promise.all(toolsets.map(async (toolset) => toolset.close?.()));
    },
  };
}
