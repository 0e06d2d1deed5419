import path from "node:path";
import { matchesGlob } from "../glob.js";
import type { Argument } from "./argument.js";
import { locate } from "./directory.js";
import { isOption, programMatcher, wordsOf } from "./patterns.js";
import { type ReadOptions, readLines } from "./reader.js";
import type { Invocation } from "./reading.js";

export interface Target {
  readonly name: string;
  readonly path: string;
}

/**
 * Finds each use of one of `commands` in a line, and the operands that may name its new project. There can be several,
 * since a word after an option may be that option's value.
 */
export function scaffoldsIn(line: string, commands: readonly string[], options: ReadOptions): Target[][] {
  return readLines([line], options).invocations.flatMap((invocation) => {
    const operands = commands.map((command) => furtherOperands(command, invocation)).find((found) => found.length > 0);
    const targets = (operands ?? []).flatMap(({ path: operand }) => {
      const place = operand ? locate(invocation.directory, operand) : undefined;
      return operand && place ? [{ name: nameOf(operand, place), path: path.resolve(place) }] : [];
    });
    return targets.length > 0 ? [targets] : [];
  });
}

function furtherOperands(command: string, { words: [typed, ...args], program }: Invocation): Argument[] {
  const [glob = "", ...rest] = wordsOf(command);
  if (!typed?.literal || !programMatcher(glob)(typed.literal, program)) return [];
  const operands: Argument[] = [];
  let mayBeValue = false;
  for (const word of args) {
    const { literal = "", prefix } = word;
    // `npm create vite` is also typed as `npm create vite@latest`.
    const expected = rest[0] !== undefined && (matchesGlob(rest[0], literal) || literal.startsWith(`${rest[0]}@`));
    if (expected) rest.shift();
    else if (!isOption(prefix)) {
      if (rest.length === 0) operands.push(word);
      if (!mayBeValue) break;
    }
    mayBeValue = !expected && isOption(prefix) && prefix !== "--" && !prefix.includes("=");
  }
  return operands;
}

/** `demo`, `./demo/` and `../demo` are one name, but `apps/web` and `libs/web` are two. */
function nameOf(operand: string, place: string): string {
  const name = path.posix.normalize(operand).replace(/\/$/, "");
  return path.isAbsolute(operand) || /^\.\.?(?:\/|$)/.test(name) ? path.basename(path.resolve(place)) : name;
}
