import path from "node:path";
import { z } from "zod";
import { Failure } from "../../../errors.js";
import { matchesGlob } from "../../../policy/glob.js";

const MAX_ALTERNATIVES = 32;

export const patternInput = z.string().max(256).optional().describe("Such as *.ts or src/**/*.{js,ts}");

/**
 * Tests paths below `top`. A pattern takes `*`, `?` and `{a,b}`, and is held against the name; with a slash it is held
 * against the path from `top`, where `**` is any number of folders. Brackets are plain text, as in `[id].tsx`.
 */
export function namePattern(
  pattern: string | undefined,
  top: string,
  caseSensitive = false,
): (real: string) => boolean {
  if (!pattern) return () => true;
  const fold = (text: string): string => (caseSensitive ? text : text.toLowerCase()).normalize("NFC");
  const choices = alternatives(fold(pattern)).map((choice) =>
    choice.includes("/") ? choice.split("/").filter((part) => part !== "" && part !== ".") : ["**", choice],
  );
  return (real) => {
    const names = fold(real.slice(top.length)).split(path.sep).filter(Boolean);
    return choices.some((parts) => matchesNames(parts, names));
  };
}

/** Globs for ripgrep that pass at least the names that `namePattern` does, or nothing if it must look at every file. */
export function nameGlobs(pattern: string | undefined): string[] {
  const names = alternatives(pattern ?? "").map((choice) => choice.slice(choice.lastIndexOf("/") + 1));
  if (!names.every((name) => /^[\w.*-]+$/.test(name) && !name.includes("**"))) return [];
  return names.map((name) => name.replace(/[a-z]/gi, (letter) => `[${letter.toLowerCase()}${letter.toUpperCase()}]`));
}

function alternatives(pattern: string): string[] {
  const [, before, choices, after] = /^(.*?)\{([^{}]*,[^{}]*)\}(.*)$/s.exec(pattern) ?? [];
  if (choices === undefined) return [pattern];
  const all = choices.split(",").flatMap((choice) => alternatives(before + choice + after));
  if (all.length <= MAX_ALTERNATIVES) return all;
  throw new Failure("invalid_arguments", `A pattern may have at most ${MAX_ALTERNATIVES} alternatives.`);
}

function matchesNames(parts: readonly string[], names: readonly string[]): boolean {
  // How many names the parts so far can have matched, in ascending order.
  let reached = [0];
  for (const part of parts) {
    const [least] = reached;
    if (least === undefined) return false;
    reached =
      part === "**"
        ? Array.from({ length: names.length - least + 1 }, (_, more) => least + more)
        : reached
            .filter((count) => count < names.length && matchesGlob(part, names[count] ?? ""))
            .map((count) => count + 1);
  }
  return reached.includes(names.length);
}
