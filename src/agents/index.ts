import { suggestion } from "../config/spelling.js";
import { UsageError } from "../errors.js";
import type { Agent } from "./agent.js";
import { claudeCode } from "./claude-code.js";
import { claudeDesktop } from "./claude-desktop.js";
import { codex } from "./codex.js";
import { cursor } from "./cursor.js";
import { gemini } from "./gemini.js";
import { goose } from "./goose.js";
import { opencode } from "./opencode.js";
import { vscode } from "./vscode.js";

export const AGENTS: readonly Agent[] = [claudeCode, codex, gemini, goose, opencode, cursor, vscode, claudeDesktop];

export function agentNamed(id: string): Agent {
  const agent = AGENTS.find((each) => each.id === id);
  if (agent) return agent;
  const ids = AGENTS.map((each) => each.id);
  throw new UsageError(`there is no agent '${id}'. ${suggestion(id, ids)}`);
}
