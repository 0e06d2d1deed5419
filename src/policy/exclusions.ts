import path from "node:path";
import ignore from "ignore";
import { FifoMap, LruMap } from "toad-cache";
import { Failure } from "../errors.js";
import { hasEntry } from "../platform/files.js";
import { foldName, ignoresCase } from "../platform/names.js";
import { expandHome, isInside } from "../platform/paths.js";
import { type DiskView, Remembered } from "../platform/remembered.js";
import type { CallContext } from "./context.js";
import { IGNORE_FILES, type IgnoreFile, ignoreFilesIn, parseIgnoreFile } from "./ignore-file.js";
import { hasKeptExclusions, keptExclusions } from "./kept-exclusions.js";
import { grantsSoFar } from "./policy.js";
import { foldersAbove, realPathOrSame } from "../platform/real-path.js";

/** What `createBackup` adds to a file's name. */
export const BACKUP_SUFFIX = /\.backup\.(\d{14})$/;

/** An ignore file that cannot be read matches with this prefix and its fault. No real pattern starts like a comment. */
const UNREADABLE = "# ";
const MAX_COMPILED_LISTS = 256;
const MAX_FOLDERS = 20_000;
const MAX_ANSWERS = 500;
const MARKERS = [".git", ...IGNORE_FILES];
const matchers = new LruMap<Record<"exact" | "loose", Matcher>>(MAX_COMPILED_LISTS);
/** For a folder and each one above it, which of the markers it holds. */
const markedFolders = new Remembered<Map<string, string[]>>(2000);

/** Gives the pattern that matches a relative path. */
type Matcher = (name: string) => string | undefined;

/** Gives the rule that excludes a path. */
type Rule = (absolutePath: string, isDirectory: boolean) => string | undefined;

interface Folder {
  /** The rules that bind what the folder holds. */
  readonly rules: readonly Rule[];
  readonly hasPolicyRules: boolean;
}

/** A session's exclusions. It remembers the ignore files that it has read, so make a new one for each call. */
export class Exclusions {
  readonly #context: CallContext;
  readonly #onlySecrets: boolean;
  readonly #folders = new FifoMap<Folder>(MAX_FOLDERS);
  readonly #caseless = new FifoMap<boolean>(MAX_FOLDERS);
  #recalled: Map<string, string[]> | undefined;
  #hasKept: boolean | undefined;
  #grantsAboveRoot: (readonly [string, Rule[]])[] | undefined;

  constructor(context: CallContext, kind: "all" | "secrets" = "all") {
    this.#context = context;
    this.#onlySecrets = kind === "secrets";
  }

  /** Saves looking for ignore files and repositories in this folder and all above it, if an earlier call has. */
  recall(directory: string, disk: DiskView): void {
    if (this.#folders.get(directory) || this.#folders.get(path.dirname(directory))) return;
    const look = (): Map<string, string[]> =>
      new Map([directory, ...foldersAbove(directory)].map((folder) => [folder, markersIn(folder)]));
    this.#recalled = markedFolders.get(directory, look, disk);
    this.#hasKept ??= hasKeptExclusions(this.#context.stateDir, disk);
  }

  /** The pattern or path that excludes `absolutePath`, if any does. */
  match(absolutePath: string, isDirectory: boolean): string | undefined {
    const directory = path.dirname(absolutePath);
    if (directory === absolutePath) return undefined;
    const { rules, hasPolicyRules } = this.#folder(directory);
    // Outside every root and repository, a file's own name still counts.
    const { root, otherRoots } = this.#context;
    const byName =
      hasPolicyRules || absolutePath === root || otherRoots.includes(absolutePath) ? [] : this.#policyRules(directory);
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
    const { root } = this.#context;
    const shown =
      root !== undefined && isInside(root, absolutePath) ? relative(root, absolutePath) || "." : absolutePath;
    if (matchedPattern.startsWith(UNREADABLE))
      throw unreadable(shown, absolutePath, matchedPattern.slice(UNREADABLE.length));
    throw new Failure("path_excluded", `Path '${shown}' is excluded by project configuration`, {
      attemptedPath: absolutePath,
      matchedPattern,
    });
  }

  /** Throws `path_excluded` if an ignore file there cannot be read, since the folder would only seem empty. */
  checkListable(directory: string): void {
    for (const found of ignoreFilesIn(directory))
      if ("fault" in found) throw unreadable(directory, directory, found.fault);
  }

  #folder(directory: string): Folder {
    const known = this.#folders.get(directory);
    if (known) return known;
    const parent = path.dirname(directory);
    const above = parent === directory ? { rules: [], hasPolicyRules: false } : this.#folder(parent);
    const markers = this.#recalled?.get(directory) ?? markersIn(directory);
    const isBase = markers.includes(".git") || this.#isBase(directory);
    const own = isBase ? this.#policyRules(directory) : [];
    // A child session is never wider than its parents, whose rules count from their own roots.
    for (const { root, policy } of this.#context.ancestors)
      if (root === directory) own.push(...this.#policyRules(root, policy));
    if (!this.#onlySecrets)
      for (const found of this.#ignoreFilesIn(directory, markers)) own.push(this.#fileRule(directory, found));
    const folder =
      own.length === 0 && !isBase
        ? above
        : { rules: [...above.rules, ...own], hasPolicyRules: above.hasPolicyRules || isBase };
    this.#folders.set(directory, folder);
    return folder;
  }

  /** With the earlier texts of those that a command has lifted patterns from. */
  #ignoreFilesIn(directory: string, markers: readonly string[]): IgnoreFile[] {
    const { stateDir } = this.#context;
    this.#hasKept ??= hasKeptExclusions(stateDir);
    const found = markers.some((name) => IGNORE_FILES.includes(name)) ? ignoreFilesIn(directory) : [];
    for (const file of this.#hasKept ? IGNORE_FILES.map((name) => path.join(directory, name)) : [])
      for (const bytes of keptExclusions(stateDir, file)) found.push(parseIgnoreFile(file, bytes));
    return found;
  }

  /** Whether the policy's rules count from here, as from a repository's top: the root, or another place open to the session. */
  #isBase(directory: string): boolean {
    const { root, otherRoots, allowedPaths = [], tempDir, policy } = this.#context;
    if (directory === root || otherRoots.includes(directory)) return true;
    if (root !== undefined && (isInside(directory, root) || isInside(root, directory))) return false;
    return [tempDir, ...grantsSoFar(policy), ...allowedPaths].includes(directory);
  }

  /** The policy's rules also count from a grant that holds the root, though never for what is in the root. */
  #rulesBesideRoot(absolutePath: string): Rule[] {
    const { root, policy } = this.#context;
    if (root === undefined || isInside(root, absolutePath)) return [];
    this.#grantsAboveRoot ??= grantsSoFar(policy)
      .filter((grant) => isInside(grant, root))
      .map((grant) => [grant, this.#policyRules(grant)]);
    return this.#grantsAboveRoot.flatMap(([grant, rules]) => (isInside(grant, absolutePath) ? rules : []));
  }

  #policyRules(base: string, policy = this.#context.policy): Rule[] {
    const { patterns, paths, secrets } = policy.exclude;
    const lists = this.#onlySecrets ? secrets : [...patterns, ...secrets];
    return [
      ...lists.map((list) => this.#patternRule(base, list.join("\n"))),
      ...(this.#onlySecrets ? [] : paths.map((literal) => this.#literalRule(base, literal))),
    ];
  }

  #fileRule(base: string, found: IgnoreFile): Rule {
    if ("text" in found) return this.#patternRule(base, found.text);
    // The file itself stays readable, so that the model can show the user what is wrong with it.
    return (target) => (target === found.file ? undefined : UNREADABLE + found.fault);
  }

  #patternRule(base: string, text: string): Rule {
    const { exact, loose } = matchersOf(text);
    return this.#inAnyCase((ignoreCase) => (target, isDirectory) => {
      const name = relative(base, target).normalize("NFC");
      return name === "" ? undefined : (ignoreCase ? loose : exact)(isDirectory ? `${name}/` : name);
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
    const isCaseless = this.#caseless.get(directory) ?? ignoresCase(directory);
    this.#caseless.set(directory, isCaseless);
    return isCaseless;
  }
}

function unreadable(shown: string, attemptedPath: string, fault: string): Failure {
  const text = `Path '${shown}' is excluded, like all that an unreadable ignore file could name: ${fault}.`;
  return new Failure("path_excluded", text, { attemptedPath, matchedPattern: "*" });
}

function markersIn(folder: string): string[] {
  return MARKERS.filter((name) => hasEntry(folder, name));
}

function matchersOf(text: string): Record<"exact" | "loose", Matcher> {
  const both = matchers.get(text) ?? { exact: matcherOf(text, false), loose: matcherOf(text, true) };
  matchers.set(text, both);
  return both;
}

function matcherOf(text: string, ignoreCase: boolean): Matcher {
  const rules = ignore({ ignoreCase }).add(text.normalize("NFC"));
  let [matcher, answers] = [rules, 0];
  return (name) => {
    // The library keeps every answer that it gives, so a fresh matcher takes over now and then.
    if (answers++ % MAX_ANSWERS === 0) matcher = ignore().add(rules);
    return matcher.test(name).rule?.pattern;
  };
}

function relative(base: string, target: string): string {
  const below = target.slice(base.endsWith(path.sep) ? base.length : base.length + 1);
  return path.sep === "/" ? below : below.replaceAll(path.sep, "/");
}
