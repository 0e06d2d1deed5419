// What a terminal's commands have done to its shell, in a form that another shell can take up.
import { shellWord } from "../../../platform/programs.js";

/** Begins a line of the shell's report. A variable's name follows, or nothing before the part that is not variables. */
export const MARK = "#__wg_state:";
const PLAIN_EXPORT = /^declare -x \w+="([^]+)"\n?$/;

interface Parts {
  /** Each variable's `declare` command. */
  readonly variables: ReadonlyMap<string, string>;
  /** Functions, aliases and options. */
  readonly rest: string;
}

/** Two reports of one shell: before any command, and after the latest. */
export interface ShellState {
  readonly initial: string;
  readonly latest: string;
}

/**
 * A script that repeats the commands' changes in a new shell, whose first report is `fresh`. Variables that no command
 * touched keep the new shell's values, since another sandbox may have another proxy, cache or PATH.
 */
export function restoringScript({ initial, latest }: ShellState, fresh: string): string {
  const [before, after, now] = [partsOf(initial), partsOf(latest), partsOf(fresh)];
  const unset = [...before.variables.keys()].filter((name) => !after.variables.has(name));
  const changed = [...after.variables].filter(([name, declaration]) => before.variables.get(name) !== declaration);
  const declarations = changed.map(([name, declaration]) =>
    rebased(declaration, before.variables.get(name), now.variables.get(name)),
  );
  const unsets = [...unset, ...changed.map(([name]) => name)].map((name) => `builtin unset -v ${shellWord(name)}`);
  return [...unsets, ...declarations, after.rest].join("\n");
}

/** A command that added to a variable, as `PATH=bin:$PATH` does, adds the same to the new shell's value. */
function rebased(declaration: string, before = "", now = ""): string {
  const [value, old, fresh] = [declaration, before, now].map((each) => PLAIN_EXPORT.exec(each)?.[1]);
  if (value === undefined || old === undefined || fresh === undefined || old === fresh) return declaration;
  const isExtended = [":", " "].some((gap) => `${gap}${value}${gap}`.includes(`${gap}${old}${gap}`));
  const start = declaration.indexOf('"');
  return isExtended ? declaration.slice(0, start) + declaration.slice(start).replace(old, () => fresh) : declaration;
}

function partsOf(report: string): Parts {
  const variables = new Map<string, string>();
  let rest = "";
  for (const part of `\n${report}`.split(`\n${MARK}`).slice(1)) {
    const [name = ""] = part.split("\n", 1);
    if (name === "") rest += part;
    else variables.set(name, part.slice(name.length + 1));
  }
  return { variables, rest };
}
