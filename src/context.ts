// For server authors. This module imports nothing, so it costs a server nothing to load.

function member(value: unknown, key: string): unknown {
  return typeof value === "object" && value !== null ? (value as Record<string, unknown>)[key] : undefined;
}

function read(source: unknown, key: string): string | undefined {
  // The 2.x SDK's context, the 1.x SDK's (or a request's params), and a bare `_meta`.
  for (const meta of [source, member(member(source, "mcpReq"), "_meta"), member(source, "_meta")]) {
    if (typeof meta !== "object" || meta === null) continue;
    const spelling = key in meta ? key : Object.keys(meta).find((name) => name.toLowerCase() === key);
    if (spelling === undefined) continue;
    const value = member(meta, spelling);
    return typeof value === "string" && value !== "" ? value : undefined;
  }
  return undefined;
}

/**
 * The directory that this call should work in, or `undefined` when the session has none.
 * Read it on every call: one server process serves many sessions.
 *
 * @param source A `_meta` object, or the context that either SDK generation hands to a handler.
 * @example
 * server.registerTool("count_files", { inputSchema }, async (_args, context) => {
 *   const directory = workingDirOf(context);
 * });
 */
export function workingDirOf(source: unknown): string | undefined {
  return read(source, "agent-working-dir");
}

/** The id of the session that made this call. It takes the same sources as {@link workingDirOf}. */
export function sessionIdOf(source: unknown): string | undefined {
  return read(source, "agent-session-id");
}
