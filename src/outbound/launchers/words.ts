// Tells a launcher's own words from the server's, to see whether the entry names code in the session's directory.
import path from "node:path";
import { isInside } from "../../platform/paths.js";
import type { Launch } from "../../platform/processes.js";

const SUBCOMMANDS = ["exec", "x", "dlx", "run", "tool"];
const DIRECTORY_OPTIONS = ["--prefix", "-C", "--dir", "--cwd", "--directory", "--project", "--workspace"];
/** An option that is missing here ends the launcher's words early, which errs towards keeping the directory from it. */
const VALUE_OPTIONS = [
  ...DIRECTORY_OPTIONS,
  ..."-p --package --registry --cache --userconfig --loglevel --from --spec --python --pip-args -w --with".split(" "),
  ..."--with-editable --with-requirements --env-file --index --index-url --default-index --extra-index-url".split(" "),
  ..."-f --find-links --extra --group --config-file --cache-dir --prerelease --exclude-newer".split(" "),
];
const SCRIPT = /^[^-][^\s=]*\.(py|[cm]?[jt]sx?)$/;

export interface LauncherWords {
  /** Each option, with its value and the places of its first word and of the word after its last. */
  readonly options: readonly { name: string; value: string | undefined; start: number; end: number }[];
  readonly subcommands: readonly string[];
  /** The place of the package, program or script that is launched. */
  readonly operand: number;
}

export function readWords(args: readonly string[]): LauncherWords {
  const options: LauncherWords["options"][number][] = [];
  const subcommands: string[] = [];
  let index = 0;
  for (let word = args[0]; word !== undefined; word = args[++index]) {
    if (SUBCOMMANDS.includes(word) && (subcommands.at(-1) ?? "tool") === "tool") subcommands.push(word);
    else if (word.startsWith("-")) {
      const [, name = word, attached] = /^([^=]+)=(.*)$/s.exec(word) ?? [];
      const start = index;
      const value = attached ?? (VALUE_OPTIONS.includes(name) ? args[++index] : undefined);
      options.push({ name, value, start, end: index + 1 });
    } else break;
  }
  return { options, subcommands, operand: index };
}

/**
 * Whether the launcher is pointed at a path in its directory, or a script there is to be run. A folder among the server's
 * own arguments is only data. The words alone decide, since a session could make a file of any name.
 */
export function namesCodeHere({ args, cwd }: Launch, takesScript: boolean): boolean {
  const { options, operand } = readWords(args);
  const isHere = (word: string): boolean => !word.includes("://") && (!path.isAbsolute(word) || isInside(cwd, word));
  const isPathHere = (word: string): boolean => {
    const named = word.replace(/^file:/, "");
    return (/^\.\.?($|[\\/[])|\.(tgz|whl|tar\.gz|txt)$/.test(named) || path.isAbsolute(named)) && isHere(named);
  };
  return (
    options.some(
      ({ name, value }) => value && (DIRECTORY_OPTIONS.includes(name) ? isHere(value) : isPathHere(value)),
    ) ||
    isPathHere(args[operand] ?? "") ||
    args.slice(takesScript ? operand : operand + 1).some((word) => SCRIPT.test(word) && isHere(word))
  );
}
