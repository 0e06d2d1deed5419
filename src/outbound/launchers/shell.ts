// A wrapper's variables and PATH are known only as it runs. So each launcher in its text is put behind `guarded.sh`, which
// asks for the rewriting at that moment.
import { readFileSync, statSync } from "node:fs";
import path from "node:path";
import { forEachChild, parse, type SyntaxNode } from "unbash";
import { isInside } from "../../platform/paths.js";
import type { Launch } from "../../platform/processes.js";
import { shellWord } from "../../platform/programs.js";
import { SYSTEM } from "../../platform/traits.js";
import { type Guard, guardWords } from "./guard.js";
import { isLauncher } from "./kinds.js";

/** The text becomes one argument, of which Linux allows 128 KiB. */
const MAX_SCRIPT_BYTES = 32 << 10;
const PREFIXES = ["exec", "command", "nohup"];

export function guardShell(launch: Launch, guard: Guard): Launch {
  if (!SYSTEM.runsScripts) return launch;
  const { args, cwd } = launch;
  const start = args.findIndex((word, index) => !/^[-+]/.test(word) && !/^[-+]\w*[oO]$/.test(args[index - 1] ?? ""));
  if (start < 0) return launch;
  const [options, operand, rest] = [args.slice(0, start), args[start] as string, args.slice(start + 1)];
  const isInline = options.some((word) => /^-[a-z]*c/.test(word));
  const text = isInline ? operand : scriptOutside(cwd, operand);
  const places = launchersIn(text);
  // A script that is not all text would not come through as an argument.
  if (places.length === 0 || /[\0\ufffd]/.test(text)) return launch;

  const pieces = [0, ...places].map((from, index) => text.slice(from, places[index]));
  const guarded = pieces.join(`${guardWords(cwd, guard).map(shellWord).join(" ")} `);
  if (isInline) return { ...launch, args: [...options, guarded, ...rest] };
  // A script that is given as text finds its own path only in `$0`.
  const inline = guarded.replace(/\$\{BASH_SOURCE(\[0\]|(?![[\w]))|\$BASH_SOURCE\b/g, (name) =>
    name[1] === "{" ? "${0" : "$0",
  );
  return { ...launch, args: [...options, "-c", inline, operand, ...rest] };
}

/** Empty for a script in the session's directory, which the entry has chosen to trust. */
function scriptOutside(cwd: string, script: string): string {
  const file = path.resolve(cwd, script);
  const stats = statSync(file, { throwIfNoEntry: false });
  return stats?.isFile() && stats.size <= MAX_SCRIPT_BYTES && !isInside(cwd, file) ? readFileSync(file, "utf8") : "";
}

/** Where each command begins that may be a launcher, in ascending order. */
function launchersIn(text: string): number[] {
  const places: number[] = [];
  const functions = new Set<string>();
  const visit = (node: SyntaxNode): void => {
    // What is in backticks has positions of its own.
    if (node.type === "Script" && node.source !== undefined) return;
    if (node.type === "Function") functions.add(node.name.value);
    if (node.type === "Command" && node.name) {
      const isPrefixed = PREFIXES.includes(node.name.value);
      const word = isPrefixed ? node.args[0] : node.name;
      const name = word?.type === "Word" ? word.value : "";
      const isComputed = node.name.value === "exec" && name.startsWith("$");
      if (word && (isLauncher(name) || isComputed) && (isPrefixed || !functions.has(name))) places.push(word.pos);
    }
    forEachChild(node, visit);
  };
  visit(parse(text));
  return places.sort((a, b) => a - b);
}
