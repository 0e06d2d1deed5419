import path from "node:path";
import { fileURLToPath } from "node:url";
import { isRecord } from "../../protocol/members.js";
import type { ServerEntry } from "../../config/server-schema.js";
import { recommendedSettings } from "../../config/well-known.js";
import { type Dialect, LITERAL, translate } from "./dialect.js";
import type { Fields } from "./fields.js";

export const MAIN_SCRIPT = fileURLToPath(new URL("../../cli/main.js", import.meta.url));

const WORKGATE = /(^|[/\\])workgate(@[^/\\]*|\.cmd|\.exe)?$/;
const WORKGATE_SCRIPT = /workgate[^/\\]*[/\\]dist[/\\]cli[/\\]main\.js$/;
const LOCAL_LAUNCHER = /(^|[/\\])(node(js)?|npx|env|cmd|bunx|pnpm)(\.exe|\.cmd)?$/;
const GATEWAY_COMMANDS = ["stdio", "connect", "wrap", "developer", "memory"];

/** One server that is being imported. `only`, `deny` and `ask` hold tool names without a prefix. */
export class ServerDraft {
  readonly entry: ServerEntry = {};
  dialect: Dialect = LITERAL;
  only: string[] | undefined;
  deny: string[] = [];
  ask: string[] = [];
  /** Why it would not work in workgate as it does in its agent. `install` leaves such a server where it is. */
  reasonToStay: string | undefined;
  /** Its command line, as the source spells it. */
  sourceWords: readonly string[] = [];
  readonly #notes = new Set<string>();

  constructor(
    readonly sourceName: string,
    readonly name: string,
    readonly fields: Fields,
  ) {}

  note(text: string): void {
    this.#notes.add(`${this.sourceName}: ${text}`);
  }

  get notes(): string[] {
    return [...this.#notes];
  }

  readonly translate = (text: string): string => translate(text, this.dialect, (note) => this.note(note));

  /** Takes a command line and a directory in the source's dialect, and variables in ours. */
  setCommand([command, ...args]: readonly (string | undefined)[], env: Record<string, string>, cwd?: string): void {
    this.sourceWords = [command, ...args].map((word = "") => word);
    Object.assign(this.entry, {
      command: command && this.translate(command),
      args: args.map((argument = "") => this.translate(argument)),
      env,
      inheritEnv: containerVariables(this.sourceWords).filter((name) => !Object.hasOwn(env, name)),
      cwd: cwd ? fromSessionRoot(this.translate(cwd)) : undefined,
    });
  }

  /** Takes a URL in the source's dialect, and headers in ours. It sets no `type`, so that both transports are tried. */
  setUrl(url: string | undefined, headers: Record<string, string>): void {
    Object.assign(this.entry, { url: url && this.translate(url), headers });
  }

  disable(why?: string): void {
    if (why !== undefined && !this.entry.disabled) {
      this.reasonToStay = why;
      this.note(`it is imported as disabled, since ${why}.`);
    }
    this.entry.disabled = true;
  }

  /** Narrows the server to tools of exactly these names. */
  allowOnly(names: readonly string[] | undefined): void {
    if (names === undefined) return;
    const exact = names.filter((name) => !/[*?]/.test(name));
    if (exact.length < names.length) this.note("allowed tools with * or ? in their names are left out.");
    this.only = exact.filter((name) => this.only?.includes(name) ?? true);
  }

  applyRecommendedSettings(): void {
    const advice = recommendedSettings(this.entry);
    Object.assign(this.entry, advice?.settings);
    if (advice) this.note(advice.note.replace(/^./, (first) => first.toLowerCase()));
  }

  /** For an entry that starts a gateway on this machine: what follows `stdio` or `connect`, as the source spells it. */
  get gatewayFlags(): string[] | undefined {
    const words = this.sourceWords;
    const at = words.findIndex((word, index) => isWorkgate(word) && /^(stdio|connect)$/.test(words[index + 1] ?? ""));
    return at === 0 || (at > 0 && LOCAL_LAUNCHER.test(words[0] ?? "")) ? words.slice(at + 2) : undefined;
  }

  get isWorkgate(): boolean {
    const words = this.sourceWords.flatMap((word) => word.split(" "));
    const starts = words.some((word, index) => isWorkgate(word) && GATEWAY_COMMANDS.includes(words[index + 1] ?? ""));
    const isOurAddress = /^http:\/\/(127\.0\.0\.1|localhost|\[::1\]):7733\/mcp\b/.test(this.entry.url ?? "");
    return (
      starts ||
      this.gatewayFlags !== undefined ||
      isOurAddress ||
      WORKGATE.test(this.entry.command ?? "") ||
      this.name === "workgate"
    );
  }

  /** The entry without what is unset or empty. */
  get written(): ServerEntry {
    const isEmpty = (value: unknown): boolean =>
      value === undefined || ((isRecord(value) || Array.isArray(value)) && Object.keys(value).length === 0);
    return Object.fromEntries(Object.entries(this.entry).filter(([, value]) => !isEmpty(value)));
  }
}

function isWorkgate(word: string): boolean {
  return WORKGATE.test(word) || WORKGATE_SCRIPT.test(word) || word === MAIN_SCRIPT;
}

/** `docker run -e NAME` takes the value from its own environment, of which workgate passes on little unasked. */
function containerVariables([command = "", ...args]: readonly string[]): string[] {
  if (!/(^|[/\\])(docker|podman)(\.exe)?$/.test(command)) return [];
  return args.filter((word, index) => /^(-e|--env)$/.test(args[index - 1] ?? "") && /^\w+$/.test(word));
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
