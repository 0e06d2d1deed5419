import { existsSync } from "node:fs";
import path from "node:path";
import ignore, { type Ignore } from "ignore";
import { Failure } from "../errors.js";
import { foldName, ignoresCase } from "../platform/names.js";
import { expandHome, isInside } from "../platform/paths.js";
import type { Confinement } from "./confinement.js";
import { ignoreFilesIn } from "./ignore-file.js";
import { foldersAbove, realPathOrSame } from "./real-path.js";

/** What `createBackup` adds to a file's name. */
export const BACKUP_SUFFIX = /\.backup\.(\d{14})$/;

const MAX_COMPILED = 256;
const MAX_FOLDERS = 20_000;
const compiled = new Map<string, Ignore>();

/** Gives the rule that excludes a path. */
type Rule = (absolutePath: string, isDirectory: boolean) => string | undefined;

interface Folder {
  /** The rules that bind what the folder holds. */
  readonly rules: readonly Rule[];
  /** Whether the policy's own rules are among them. */
  readonly counted: boolean;
}

/** A session's exclusions. It remembers the ignore files that it has read, so make a new one for each call. */
export class Exclusions {
  readonly #confinement: Confinement;
  readonly #onlySecrets: boolean;
  readonly #folders = new Map<string, Folder>();
  readonly #caseless = new Map<string, boolean>();
  #grantsAboveRoot: (readonly [string, Rule[]])[] | undefined;

  constructor(confinement: Confinement, kind: "all" | "secrets" = "all") {
    this.#confinement = confinement;
    this.#onlySecrets = kind === "secrets";
  }

  /** The pattern or path that excludes `absolutePath`, if any does. */
  match(absolutePath: string, isDirectory: boolean): string | undefined {
    const directory = path.dirname(absolutePath);
    if (directory === absolutePath) return undefined;
    const { rules, counted } = this.#folder(directory);
    // Outside every root and repository, a file's own name still counts.
    const byName = counted || absolutePath === this.#confinement.root ? [] : this.#policyRules(directory);
    for (const rule of [...rules, ...byName, ...this.#rulesBesideRoot(absolutePath)]) {
      const matched = rule(absolutePath, isDirectory);
      if (matched !== undefined) return matched;
    }
    const original = absolutePath.replace(BACKUP_SUFFIX, "");
    return original === absolutePath ? undefined : this.match(original, isDirectory);
  }

  /** Throws `path_excluded` if the path is excluded. */
  check(absolutePath: string, isDirectory: boolean): void {
    const matchedPattern = this.match(absolutePath, isDirectory);
    if (matchedPattern === undefined) return;
    const { root } = this.#confinement;
    const shown =
      root !== undefined && isInside(root, absolutePath) ? relative(root, absolutePath) || "." : absolutePath;
    throw new Failure("path_excluded", `Path '${shown}' is excluded by project configuration`, {
      attemptedPath: absolutePath,
      matchedPattern,
    });
  }

  #folder(directory: string): Folder {
    const known = this.#folders.get(directory);
    if (known) return known;
    const parent = path.dirname(directory);
    const above = parent === directory ? { rules: [], counted: false } : this.#folder(parent);
    const isBase = this.#isBase(directory);
    const own = [
      ...(isBase ? this.#policyRules(directory) : []),
      ...(this.#onlySecrets ? [] : ignoreFilesIn(directory).map((text) => this.#patternRule(directory, text))),
    ];
    const folder =
      own.length === 0 && !isBase ? above : { rules: [...above.rules, ...own], counted: above.counted || isBase };
    if (this.#folders.size >= MAX_FOLDERS) this.#folders.clear();
    this.#folders.set(directory, folder);
    return folder;
  }

  /** Whether the policy's rules count from here: the root, a repository's top, or another place open to the session. */
  #isBase(directory: string): boolean {
    const { root, allowedPaths = [], tempDir, policy } = this.#confinement;
    if (directory === root || existsSync(path.join(directory, ".git"))) return true;
    if (root !== undefined && (isInside(directory, root) || isInside(root, directory))) return false;
    return [tempDir, ...policy.paths.readable, ...allowedPaths].includes(directory);
  }

  /** The policy's rules also count from a grant that holds the root, though never for what is in the root. */
  #rulesBesideRoot(absolutePath: string): Rule[] {
    const { root, policy } = this.#confinement;
    if (root === undefined) return [];
    this.#grantsAboveRoot ??= policy.paths.readable
      .filter((grant) => isInside(grant, root))
      .map((grant) => [grant, this.#policyRules(grant)]);
    return this.#grantsAboveRoot.flatMap(([grant, rules]) =>
      isInside(grant, absolutePath) && !isInside(root, absolutePath) ? rules : [],
    );
  }

  #policyRules(base: string): Rule[] {
    const { patterns, paths, secrets } = this.#confinement.policy.exclude;
    const lists = this.#onlySecrets ? secrets : [...patterns, ...secrets];
    return [
      ...lists.map((list) => this.#patternRule(base, list.join("\n"))),
      ...(this.#onlySecrets ? [] : paths.map((literal) => this.#literalRule(base, literal))),
    ];
  }

  #patternRule(base: string, text: string): Rule {
    return this.#inAnyCase((ignoreCase) => {
      // A matcher keeps every answer that it gives, so only its compiled rules outlive the call.
      const matcher = ignore().add(compile(text.normalize("NFC"), ignoreCase));
      return (target, isDirectory) => {
        const name = relative(base, target).normalize("NFC");
        if (name === "") return undefined;
        return matcher.test(isDirectory ? `${name}/` : name).rule?.pattern;
      };
    });
  }

  #literalRule(base: string, literal: string): Rule {
    const expanded = expandHome(literal);
    // "/vendor" may mean the base's own, as it would in a pattern.
    const named = [path.resolve(base, expanded), path.resolve(path.join(base, expanded))];
    const places = [...new Set(named)].flatMap((place) => [place, realPathOrSame(place)]);
    return this.#inAnyCase((ignoreCase) => {
      const fold = ignoreCase ? foldName : (text: string) => text.normalize("NFC");
      const folded = places.map(fold);
      return (target) => (folded.some((place) => isInside(place, fold(target))) ? literal : undefined);
    });
  }

  /** The disk is asked about each path, and only when letter case is all that keeps the rule from matching. */
  #inAnyCase(makeRule: (ignoreCase: boolean) => Rule): Rule {
    const [exact, loose] = [makeRule(false), makeRule(true)];
    return (target, isDirectory) => {
      const matched = exact(target, isDirectory);
      if (matched !== undefined) return matched;
      const respelt = loose(target, isDirectory);
      if (respelt === undefined) return undefined;
      return [...foldersAbove(target)].some((folder) => this.#isCaseless(folder)) ? respelt : undefined;
    };
  }

  #isCaseless(directory: string): boolean {
    const known = this.#caseless.get(directory);
    if (known !== undefined) return known;
    const isCaseless = ignoresCase(directory);
    if (this.#caseless.size >= MAX_FOLDERS) this.#caseless.clear();
    this.#caseless.set(directory, isCaseless);
    return isCaseless;
  }
}

function compile(text: string, ignoreCase: boolean): Ignore {
  const key = `${ignoreCase} ${text}`;
  const rules = compiled.get(key) ?? ignore({ ignoreCase }).add(text);
  if (compiled.size >= MAX_COMPILED) compiled.clear();
  compiled.set(key, rules);
  return rules;
}

function relative(base: string, target: string): string {
  const below = target.slice(base.endsWith(path.sep) ? base.length : base.length + 1);
  return path.sep === "/" ? below : below.replaceAll(path.sep, "/");
}
