import type { Member } from "./json.js";
import { foldKey, isRecord, NO_MEMBERS } from "./members.js";
import { INVALID_PARAMS, RpcError } from "./message.js";
import { CAPABILITIES_KEY, CLIENT_INFO_KEY, LOG_LEVEL_KEY, VERSION_KEY } from "./versions.js";

export const WORKING_DIR_KEY = "agent-working-dir";
export const SESSION_ID_KEY = "agent-session-id";
export const CODEX_SANDBOX_KEY = "codex/sandbox-state-meta";
export const CLAUDE_TOOL_USE_KEY = "claudecode/toolUseId";
/** The unlisted tool by which Claude Code's hook says who makes the next call. */
export const CALLER_TOOL = "workgate_caller";

/** A request's `params`, taken apart into what the gateway reads and what it passes on. */
export interface Params {
  /** Everything but `_meta`. */
  readonly members: readonly Member[];
  /** The members of `_meta` that a server may see. */
  readonly meta: readonly Member[];
  /** The directory that the request reports, not yet checked in any way. */
  readonly directory: unknown;
  readonly sessionId: string | undefined;
  readonly threadId: string | undefined;
  /** The id by which Claude Code's hook knows this call. */
  readonly toolUseId: string | undefined;
  // The fields below hold JSON source text.
  readonly progressToken: string | undefined;
  readonly version: string | undefined;
  readonly capabilities: string | undefined;
  readonly clientInfo: string | undefined;
  readonly logLevel: string | undefined;
}

const READ_KEYS = ["name", "arguments", "_meta", "uri", "ref", "requestState", "inputResponses"];
const SPELLINGS = new Map(READ_KEYS.map((key) => [key.toLowerCase(), key]));
export const MAX_SESSION_ID_LENGTH = 512;

type Draft = { -readonly [Key in keyof Params]: Params[Key] };

/** Throws if a key that the gateway reads comes twice, or in another letter case. */
export function refuseRepeats(members: readonly Member[]): void {
  const seen: string[] = [];
  for (const { key } of members) {
    const spelling = READ_KEYS.includes(key) ? key : SPELLINGS.get(foldKey(key));
    if (spelling === undefined) continue;
    if (spelling !== key || seen.includes(spelling)) throw repeatedKey(spelling);
    seen.push(spelling);
  }
}

export function readParams(given: readonly Member[]): Params {
  refuseRepeats(given);
  const members: Member[] = [];
  let meta = NO_MEMBERS;
  for (const each of given) {
    if (each.key !== "_meta") members.push(each);
    else if (each.members) meta = each.members;
    else if (each.text !== "null") throw new RpcError(INVALID_PARAMS, "_meta must be an object.");
  }
  return readMeta(members, meta);
}

export function repeatedKey(key: string): RpcError {
  return new RpcError(INVALID_PARAMS, `Send "${key}" once, spelt exactly so: servers disagree on which copy counts.`);
}

export function isSessionId(id: unknown): id is string {
  return typeof id === "string" && id !== "" && id.length <= MAX_SESSION_ID_LENGTH && !/[\0\p{Cs}]/u.test(id);
}

export function checkSessionId(id: unknown): string {
  if (isSessionId(id)) return id;
  throw new RpcError(
    INVALID_PARAMS,
    `A session id must be text of 1 to ${MAX_SESSION_ID_LENGTH} characters, without NUL.`,
  );
}

function readMeta(members: readonly Member[], given: readonly Member[]): Params {
  const meta: Member[] = [];
  const params: Draft = {
    members,
    meta,
    directory: undefined,
    sessionId: undefined,
    threadId: undefined,
    toolUseId: undefined,
    progressToken: undefined,
    version: undefined,
    capabilities: undefined,
    clientInfo: undefined,
    logLevel: undefined,
  };
  let sandboxCwd: unknown;
  for (const each of given) {
    const { key, text } = each;
    if (key === VERSION_KEY) params.version = text;
    else if (key === CAPABILITIES_KEY) params.capabilities = text;
    else if (key === CLIENT_INFO_KEY) params.clientInfo = text;
    else if (key === LOG_LEVEL_KEY) params.logLevel = text;
    else if (key === "progressToken") params.progressToken = text === "null" ? undefined : text;
    else {
      const folded = foldKey(key);
      if (folded === WORKING_DIR_KEY) params.directory = onlyValue(params.directory, each);
      else if (folded === SESSION_ID_KEY) {
        const id = onlyValue(params.sessionId, each);
        if (id !== undefined) params.sessionId = checkSessionId(id);
      } else if (key === CODEX_SANDBOX_KEY) {
        const state: unknown = JSON.parse(text);
        if (isRecord(state) && state.sandboxCwd !== "") sandboxCwd = state.sandboxCwd ?? undefined;
      } else if (!isWithheld(folded)) meta.push(each);
      if (key === "threadId" && text.startsWith('"') && text !== '""')
        params.threadId = checkSessionId(JSON.parse(text));
      else if (key === CLAUDE_TOOL_USE_KEY) params.toolUseId = String(JSON.parse(text));
    }
  }
  params.directory ??= sandboxCwd;
  return params;
}

/** Another spelling of a progress token could name another session's call. */
function isWithheld(folded: string): boolean {
  return folded.startsWith("workgate/") || folded.startsWith("codex/sandbox-state") || folded === "progresstoken";
}

/** Empty and null count as absent. Two different values leave no way to know which was meant. */
function onlyValue(earlier: unknown, { key, text }: Member): unknown {
  if (text === '""' || text === "null") return earlier;
  const value: unknown = JSON.parse(text);
  if (earlier !== undefined && earlier !== value) throw repeatedKey(foldKey(key));
  return value;
}
