import { parseArgs } from "node:util";
import { suggestion } from "../config/spelling.js";
import { UsageError } from "../errors.js";
import { table } from "./output.js";

/** A flag's help, after the name of its value if it takes one. */
export type Flags = Readonly<Record<string, readonly [value: string | undefined, help: string]>>;

export interface Invocation {
  readonly operands: readonly string[];
  readonly text: (flag: string) => string | undefined;
  readonly has: (flag: string) => boolean;
}

export interface Command {
  readonly summary: string;
  /** As help shows them: `TOOL [JSON]`. One in brackets may be left out, and `…` takes any number. */
  readonly operands?: string;
  /** A sentence for the command's own help, after the summary. */
  readonly details?: string;
  readonly flags?: Flags;
  /** Not for users, and left out of the help. */
  readonly internal?: true;
  /** Gives the exit status. It imports what it needs, so that no command pays for another. */
  run(invocation: Invocation): Promise<number>;
}

const COMMON: Flags = {
  config: ["FILE", "The configuration. Default: WORKGATE_CONFIG, else ~/.config/workgate/gateway.config.json"],
  help: [undefined, "Show this help"],
};

export function parseInvocation(name: string, command: Command, args: string[]): Invocation {
  const flags = flagsOf(command);
  const misuse = (problem: string): UsageError => new UsageError(`${problem} See \`workgate ${name} --help\`.`);
  const options = Object.fromEntries(
    Object.entries(flags).map(([flag, [value]]) => [flag, { type: value ? "string" : "boolean" } as const]),
  );
  const { tokens, positionals } = parseArgs({
    args,
    options: { ...options, help: { type: "boolean", short: "h" } },
    strict: false,
    tokens: true,
  });
  const given = new Map<string, string | undefined>();
  const takesAny = command.operands?.includes("…");
  let operands = positionals;
  for (const token of tokens) {
    // What follows a program's name is that program's, also without `--`.
    if (token.kind === "positional" && takesAny) {
      operands = args.slice(token.index);
      break;
    }
    if (token.kind !== "option") continue;
    if (!Object.hasOwn(flags, token.name)) {
      const known = Object.keys(flags).map((flag) => `--${flag}`);
      throw misuse(`${name} has no option ${token.rawName}. ${suggestion(token.rawName, known)}`);
    }
    const wanted = flags[token.name]?.[0];
    if (wanted && (token.value === undefined || (!token.inlineValue && token.value.startsWith("--"))))
      throw misuse(`${token.rawName} needs a value: ${wanted}.`);
    if (!wanted && token.value !== undefined) throw misuse(`${token.rawName} takes no value.`);
    if (given.has(token.name)) throw misuse(`${token.rawName} is given twice.`);
    given.set(token.name, token.value);
  }
  const names = command.operands?.split(" ").filter((word) => word !== "--") ?? [];
  const missing = names.filter((operand) => !operand.startsWith("["))[operands.length];
  if (missing && !given.has("help")) throw misuse(`${name} needs ${missing}.`);
  if (operands.length > names.length && !takesAny) throw misuse(`${name} does not take '${operands[names.length]}'.`);
  return { operands, text: (flag) => given.get(flag), has: (flag) => given.has(flag) };
}

function flagsOf({ flags }: Command): Flags {
  // The command's own flags are listed first, and its own description of a common flag wins.
  return { ...flags, ...COMMON, ...flags };
}

export function commandHelp(name: string, command: Command): string {
  const { summary, operands, details } = command;
  const rows = Object.entries(flagsOf(command)).map(([flag, [value = "", help]]) => [
    `--${flag} ${value}`.trim(),
    help,
  ]);
  return `Usage: workgate ${name} [options]${operands ? ` ${operands}` : ""}\n\n${summary}.${details ? `\n${details}` : ""}\n\nOptions:\n${table(rows, "  ")}`;
}

export function programHelp(commands: Readonly<Record<string, Command>>): string {
  const rows = Object.entries(commands)
    .filter(([, { internal }]) => !internal)
    .map(([name, { summary }]) => [name, summary] as const);
  const about = "An MCP gateway that gives every tool call its session's working directory, under one policy.";
  return `Usage: workgate COMMAND [options]\n\n${about}\n\nCommands:\n${table(rows, "  ")}\nEach command has --help. --version shows the version.\n`;
}
