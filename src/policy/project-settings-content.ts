// Whether a project's settings file makes an agent or editor run a program. In doubt, it does.
import path from "node:path";
import { type ParseError, parse as parseJsonc } from "jsonc-parser";
import { loadModule } from "../platform/headroom.js";
import { textOf } from "../platform/text.js";
import { isRecord } from "../protocol/members.js";

/** A key with one of these words names a program, its environment, or a place that it is loaded from. */
const RISKY_WORDS = new Set(
  [
    "command commands cmd hook hooks exec executable program helper script scripts plugin plugins marketplaces shell",
    "args arguments env environment server servers mcp mcpjson task tasks binary bin interpreter runtime tsdk sdk",
    "path paths tool tools profile profiles notify provider providers url lsp dependencies import extends sandbox",
    "mounts privileged compose dockerfile features workspace",
  ].flatMap((words) => words.split(" ")),
);
/** Claude Code saves the user's answers under `permissions` as they are given, also while a command runs. */
const INERT_KEYS = /^(\$schema|allow|deny|ask|description|name)$/;
const FRONT_MATTER = /^\s*---[^\n]*\n([^]*?)\n---/;
/** What a prompt's front matter may not name. `allowed-tools` lets its inline commands run without a question. */
const RISKY_IN_PROMPT = /^(hooks|mcpServers|permissionMode)$/i;
const INLINE_COMMAND = /!`|```!/;

/** `name` decides the format. Content that cannot be read or parsed counts as running something. */
export async function runsPrograms(name: string, content: Buffer | undefined): Promise<boolean> {
  if (content === undefined) return true;
  const text = textOf(content);
  if (text.trim() === "") return false;
  try {
    switch (path.extname(name).toLowerCase()) {
      case ".md":
        return await promptRunsPrograms(text);
      case ".toml":
        return isRisky((await loadModule(() => import("smol-toml"))).parse(text));
      case ".json":
      case ".jsonc":
      case ".code-workspace":
        return jsonRunsPrograms(text);
      default:
        return true;
    }
  } catch {
    return true;
  }
}

function jsonRunsPrograms(text: string): boolean {
  const errors: ParseError[] = [];
  const value: unknown = parseJsonc(text, errors, { allowTrailingComma: true });
  return errors.length > 0 || isRisky(value);
}

async function promptRunsPrograms(text: string): Promise<boolean> {
  const front = FRONT_MATTER.exec(text)?.[1];
  if (front === undefined) return false;
  // People write front matter that is not YAML, and Claude Code reads it all the same.
  const { parseDocument } = await loadModule(() => import("yaml"));
  const parsed: unknown = parseDocument(front, { merge: true }).toJS();
  const starts = [...front.matchAll(/^[\s{"']*([\w-]+)["']?\s*:/gm)].map(([, key = ""]) => key);
  const keys = [...starts, ...(isRecord(parsed) ? Object.keys(parsed) : [])];
  return keys.some((key) => RISKY_IN_PROMPT.test(key) || (key === "allowed-tools" && INLINE_COMMAND.test(text)));
}

function isRisky(value: unknown): boolean {
  // A text with a slash may be a program's path, whatever its key is called.
  if (typeof value === "string") return /[\\/]|^bypassPermissions$/.test(value);
  if (typeof value !== "object" || value === null) return false;
  return Object.entries(value).some(([key, inner]: [string, unknown]) => {
    if (isEmpty(inner) || (INERT_KEYS.test(key) && [inner].flat().every((each) => typeof each === "string")))
      return false;
    return (/^[a-z][\w.-]*$/i.test(key) && wordsOf(key).some((word) => RISKY_WORDS.has(word))) || isRisky(inner);
  });
}

function isEmpty(value: unknown): boolean {
  return !value || (typeof value === "object" && Object.keys(value).length === 0);
}

function wordsOf(key: string): string[] {
  return key.split(/[._-]|(?<=[a-z])(?=[A-Z])/).map((word) => word.toLowerCase());
}
