import { type Argument, computedArgument, literalArgument, mayBeOption } from "./argument.js";
import { Unreadable } from "./reading.js";

export interface Options {
  /** Each option that was given, under its first spelling, with its last value. */
  readonly given: ReadonlyMap<string, Argument | undefined>;
  readonly operands: readonly Argument[];
}

interface Option {
  readonly name: string;
  readonly value: "none" | "required" | "number" | "attached";
}

const MARKS: Record<string, Option["value"]> = { "=": "required", "#": "number", "?": "attached" };

/**
 * Makes a parser in the manner of getopt, from a list such as `v n|adjustment= e|eof?`: `=` marks an option that takes a
 * value, `#` a number, and `?` a value only in the same word. An unlisted option is unreadable, since the word after it
 * may be either its value or the command. Options end at the first operand, unless they may stand `anywhere`.
 */
export function optionParser(list: string, anywhere = false): (args: readonly Argument[]) => Options {
  const known = new Map<string, Option>();
  for (const entry of list.split(/\s+/).filter(Boolean)) {
    const spellings = entry.replace(/[=#?]$/, "").split("|");
    const value = MARKS[entry.slice(-1)] ?? "none";
    for (const spelling of spellings) known.set(spelling, { name: spellings[0] ?? spelling, value });
  }
  for (const name of ["help", "version"]) known.set(name, { name, value: "none" });

  return (args) => {
    const given = new Map<string, Argument | undefined>();
    const operands: Argument[] = [];
    let next = 0;
    const take = (spelling: string, word: Argument, valueAt: number | undefined): Option => {
      const option = known.get(spelling);
      if (!option) throw new Unreadable(`it is not known whether ${word.text} takes a value`);
      if (option.value === "none") given.set(option.name, undefined);
      else if (valueAt !== undefined) given.set(option.name, tailOf(word, valueAt));
      else given.set(option.name, option.value === "attached" ? undefined : single(args[next++]));
      return option;
    };
    for (let word = args[next]; word; word = args[next]) {
      if (!mayBeOption(word) || word.literal === "-") {
        if (!anywhere) break;
        operands.push(word);
        next++;
        continue;
      }
      next++;
      if (word.literal === "--") break;
      const { prefix, literal } = word;
      const equals = prefix.indexOf("=");
      if (literal === undefined) {
        // Were the value in `-P"$n"` empty, the next word would take its place, and fail unless it is a number.
        const counted = known.get(prefix.slice(1))?.value === "number" && /^\D+$/.test(args[next]?.literal ?? "");
        single(word);
        if (!counted && !(prefix.startsWith("--") && equals > 0)) throw computed(word);
        if (counted) {
          take(prefix.slice(1), word, prefix.length);
          continue;
        }
      }
      if (prefix.startsWith("--")) {
        take(prefix.slice(2, equals < 0 ? undefined : equals), word, equals < 0 ? undefined : equals + 1);
        continue;
      }
      for (let at = 1; at < prefix.length; at++) {
        if (take(prefix.charAt(at), word, at + 1 < prefix.length ? at + 1 : undefined).value !== "none") break;
      }
    }
    return { given, operands: operands.concat(args.slice(next)) };
  };
}

/** The part of a word from an offset that lies within its known beginning. */
export function tailOf(word: Argument, offset: number): Argument {
  const rest = word.prefix.slice(offset);
  return word.literal === undefined ? computedArgument(word.text, { prefix: rest }) : literalArgument(rest);
}

/** Insists that a word stays one word, since any more would shift the command that follows it. */
export function single(word: Argument | undefined): Argument | undefined {
  if (word?.many) throw new Unreadable(`${word.text} may become several words. Put it in double quotes`);
  return word;
}

export function computed(word: Argument): Unreadable {
  return new Unreadable(`${word.text || "an argument"} is computed, and decides what runs. Write it out`);
}
