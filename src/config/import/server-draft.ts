import path from "node:path";
import { isRecord } from "../../protocol/members.js";
import type { ServerEntry } from "../server-schema.js";
import { MAIN_SCRIPT } from "./agent-entry.js";
import { type Dialect, LITERAL, translate } from "./dialect.js";
import type { Fields } from "./fields.js";

const WORKGATE = /(^|[/\\])workgate(@[^/\\]*|\.cmd|\.exe)?$/;
const WORKGATE_SCRIPT = /workgate[^/\\]*[/\\]dist[/\\]cli[/\\]main\.js$/;
const GATEWAY_COMMANDS = ["stdio", "connect", "wrap", "developer", "memory"];

/** One server on its way from another tool's file to ours. Tools go by the server's own names for them. */
export class ServerDraft {
  readonly entry: ServerEntry = {};
  dialect: Dialect = LITERAL;
  only: string[] | undefined;
  deny: string[] = [];
  ask: string[] = [];

  constructor(
    readonly sourceName: string,
    readonly name: string,
    readonly fields: Fields,
    public note: (text: string) => void,
  ) {}

  readonly translate = (text: string): string => translate(text, this.dialect, (note) => this.note(note));

  /** Takes a command line and a directory in the source's dialect, and variables in ours. */
  runs([command, ...args]: readonly (string | undefined)[], env: Record<string, string>, cwd?: string): void {
    Object.assign(this.entry, {
      command: command && this.translate(command),
      args: args.map((argument = "") => this.translate(argument)),
      env,
      cwd: cwd ? fromSessionRoot(this.translate(cwd)) : undefined,
    });
  }

  /** Takes a URL in the source's dialect, and headers in ours. */
  reaches(url: string | undefined, headers: Record<string, string>, isSse = false): void {
    Object.assign(this.entry, { type: isSse ? "sse" : undefined, url: url && this.translate(url), headers });
  }

  disable(why?: string): void {
    if (why !== undefined && !this.entry.disabled) this.note(`it is imported as disabled, since ${why}.`);
    this.entry.disabled = true;
  }

  /** Narrows the server to tools of exactly these names. */
  allowOnly(names: readonly string[] | undefined): void {
    if (names === undefined) return;
    const exact = names.filter((name) => !/[*?]/.test(name));
    if (exact.length < names.length) this.note("allowed tools with * or ? in their names are left out.");
    this.only = exact.filter((name) => this.only?.includes(name) ?? true);
  }

  /** For an agent that sends no roots: the official filesystem server would drop its own directories for ours. */
  keepOwnDirectories(): void {
    const words = this.#words;
    const program = words.findIndex((word) => word.includes("server-filesystem"));
    const directories = program < 0 ? [] : words.slice(program + 1);
    if (directories.length === 0 || !directories.every(isAnchored) || this.entry.cwd?.startsWith("${")) return;
    this.entry.scope = "shared";
    this.note('its scope is "shared", so that it keeps to the directories in its arguments.');
  }

  get isWorkgate(): boolean {
    const words = this.#words.flatMap((word) => word.split(" "));
    const isProgram = (word: string): boolean =>
      WORKGATE.test(word) || WORKGATE_SCRIPT.test(word) || word === MAIN_SCRIPT;
    const starts = words.some((word, index) => isProgram(word) && GATEWAY_COMMANDS.includes(words[index + 1] ?? ""));
    const isOurAddress = /^http:\/\/(127\.0\.0\.1|localhost|\[::1\]):7733\/mcp\b/.test(this.entry.url ?? "");
    return starts || isOurAddress || WORKGATE.test(this.entry.command ?? "") || this.name === "workgate";
  }

  /** The entry without what is unset or empty. */
  get written(): ServerEntry {
    const isEmpty = (value: unknown): boolean =>
      value === undefined || ((isRecord(value) || Array.isArray(value)) && Object.keys(value).length === 0);
    return Object.fromEntries(Object.entries(this.entry).filter(([, value]) => !isEmpty(value)));
  }

  get #words(): string[] {
    return [this.entry.command ?? "", ...(this.entry.args ?? []).map(String)];
  }
}

function isAnchored(directory: string): boolean {
  return path.win32.isAbsolute(directory) || /^(~|\$\{)/.test(directory);
}

/** Agents count a relative directory from the project, and we would count it from the configuration's folder. */
function fromSessionRoot(cwd: string): string {
  return isAnchored(cwd) ? cwd : `\${root}/${cwd}`.replace(/^(\$\{root\})\/\.(?=\/|$)/, "$1");
}

/**
 * For an agent that names a server's tools `prefix` + name: globs over the bare names that match just the tools
 * whose full names `glob` matches. With the prefix `git_`, `g*_log` gives `*_log` and `log`.
 */
export function globsAfter(prefix: string, glob: string): string[] {
  const pastStars = (at: number): number[] => (glob[at] === "*" ? [at, ...pastStars(at + 1)] : [at]);
  let positions = [0];
  for (const character of prefix) {
    const next = positions.flatMap(pastStars).flatMap((at) => {
      if (glob[at] === "*") return [at];
      return glob[at] === "?" || glob[at] === character ? [at + 1] : [];
    });
    positions = [...new Set(next)];
  }
  const globs = positions.map((at) => glob.slice(at)).filter((rest) => rest !== "");
  return globs.includes("*") ? ["*"] : globs;
}

/** How Claude Code, Gemini CLI and opencode spell a server's name inside its tools' names. */
export function asInToolNames(sourceName: string): string {
  return sourceName.replace(/[^\w-]/g, "_");
}
