// What each known agent does with what it is sent. docs/reference/agents.md has the figures, and test/agents holds the agents to them.
import type { Member } from "./json.js";
import { isRecord, membersAt, stringAt } from "./members.js";
import type { Params } from "./params.js";

/** The most text that an agent shows its model of one result. */
export interface ResultLimit {
  readonly bytes: number;
  readonly lines: number;
}

export const NO_LIMIT: ResultLimit = { bytes: Infinity, lines: Infinity };

interface AgentHabits {
  /** It shows `structuredContent` in place of the text, or beside it. */
  readonly wantsTextOnly?: boolean;
  readonly resultLimit?: ResultLimit;
  /** Whether it would cut or escape this text in a result that is marked as an error. */
  readonly spoilsError?: (text: string) => boolean;
  /** How much of a server's instructions it passes on, given its environment. */
  readonly maxInstructionChars?: (env: Readonly<NodeJS.ProcessEnv>) => number;
  /** Its model is sent only the start of the instructions' first line, until it looks up the server's tools. */
  readonly defersInstructions?: boolean;
  /** It does not announce that its roots have changed, as when it enters a worktree. */
  readonly changesRootsSilently?: boolean;
}

const limit = (bytes: number, lines = Infinity): ResultLimit => ({ bytes, lines });
const CLAUDE_CODE: AgentHabits = {
  wantsTextOnly: true,
  resultLimit: limit(49_000),
  spoilsError: (text) => text.length > 9900,
  maxInstructionChars: (env) => Number(env.CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH) || 4096,
  changesRootsSilently: true,
};
/** Codex allows the models that it knows 40,000 bytes. Their scripts often print a result as JSON, which takes more. */
const CODEX: AgentHabits = { wantsTextOnly: true, resultLimit: limit(32_000), defersInstructions: true };
const CODEX_WITH_OTHER_MODEL: AgentHabits = { ...CODEX, resultLimit: limit(11_800) };
const CODEX_MODELS = /^gpt-(5\.[5-9]|[6-9])/;
const GEMINI: AgentHabits = {
  wantsTextOnly: true,
  resultLimit: limit(39_500),
  spoilsError: (text) => text.includes("\n"),
};
const OPENCODE: AgentHabits = { resultLimit: limit(51_000, 1990) };
const VS_CODE: AgentHabits = { wantsTextOnly: true };
const PROGRAM: AgentHabits = {};

/** Room for the headings and notes that a tool puts around a page. */
const MARGIN = limit(1500, 40);

/** `clientInfo` is source text, and `meta` is the request's. An unknown client is taken for a program. */
export function habitsOf(clientInfo: string | undefined, meta: readonly Member[]): AgentHabits {
  const name = clientNameOf(clientInfo);
  if (name === "claude-code") return CLAUDE_CODE;
  if (name === "gemini-cli-mcp-client") return GEMINI;
  if (name === "opencode") return OPENCODE;
  if (name.startsWith("Visual Studio Code")) return VS_CODE;
  if (name !== "codex-mcp-client") return PROGRAM;
  const model = stringAt(membersAt(meta, "x-codex-turn-metadata"), "model") ?? "";
  return CODEX_MODELS.test(model) ? CODEX : CODEX_WITH_OTHER_MODEL;
}

/** How much a built-in tool may put on a page, for the agent to show all of the result. */
export function pageLimitOf({ resultLimit = NO_LIMIT }: AgentHabits): ResultLimit {
  return limit(resultLimit.bytes - MARGIN.bytes, resultLimit.lines - MARGIN.lines);
}

export function clientNameOf(clientInfo: string | undefined): string {
  const info: unknown = clientInfo === undefined ? undefined : JSON.parse(clientInfo);
  return isRecord(info) && typeof info.name === "string" ? info.name : "";
}

/** Run by an editor, Goose goes by the editor's name, and can be recognised only by its capabilities. */
const GOOSE_CAPABILITIES = /^\{"extensions":\{.*\},"roots":\{\},"sampling":\{\},"elicitation":\{\}\}$/s;

/**
 * Whether an agent that offers both eras would lose something in the modern one. There, Goose listens for no list changes,
 * and reads resources without naming its session. Claude Code cannot be asked for its roots during a list, so unless its
 * directory is given, it would miss what that directory's servers offer.
 */
export function needsLegacyEra({ clientInfo, capabilities = "" }: Params, isDirectoryGiven: boolean): boolean {
  const name = clientNameOf(clientInfo);
  if (name === "claude-code") return !isDirectoryGiven && capabilities.includes('"roots"');
  return /^goose(-|$)/.test(name) || GOOSE_CAPABILITIES.test(capabilities);
}
