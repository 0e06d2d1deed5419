// What git ignores, as a walk meets it. Like ripgrep, this also obeys `.ignore` and `.rgignore`.
import path from "node:path";
import { repositoryAt } from "../../../git/repository.js";
import { pathSetting } from "../../../git/settings.js";
import { contentAtRealPath, hasEntry, smallText } from "../../../platform/files.js";
import { configHome } from "../../../platform/paths.js";
import { foldersAbove } from "../../../platform/real-path.js";
import { textOf } from "../../../platform/text.js";
import { Globs, gitPatterns } from "./globs.js";

/** Every name is held against every pattern, and other sessions wait meanwhile. */
const MAX_FILE_BYTES = 128 << 10;

/** The entries of a folder that change the rules. */
export const RULE_NAMES: ReadonlySet<string> = new Set([".git", ".gitignore", ".ignore", ".rgignore"]);

/** The rules that bind the entries of one folder. */
export class GitIgnores {
  private constructor(
    private readonly usersOwn: Globs,
    /** Absent outside a repository, where git's files count for nothing. */
    private readonly git?: Globs,
    private readonly other = new Globs(),
  ) {}

  /**
   * The rules that reach `top` from the folders above it. If those ignore `top` itself, they are dropped, since the caller
   * has asked for it by name.
   */
  static async above(top: string): Promise<{ ignores: GitIgnores; isTopIgnored: boolean }> {
    const usersFile = (await pathSetting("core.excludesFile")) ?? path.join(configHome(), "git/ignore");
    let ignores = new GitIgnores(gitPatterns(smallText(usersFile, MAX_FILE_BYTES) ?? ""));
    let isTopIgnored = false;
    const folders = [top, ...foldersAbove(top)].reverse();
    for (const [index, folder] of folders.slice(0, -1).entries()) {
      const name = path.basename(folders[index + 1] ?? "");
      ignores = ignores.withFilesOf(folder, (file) => hasEntry(folder, file));
      isTopIgnored ||= ignores.has(name, true);
      ignores = ignores.inside(name);
    }
    return {
      ignores: isTopIgnored ? new GitIgnores(ignores.usersOwn, ignores.git && new Globs()) : ignores,
      isTopIgnored,
    };
  }

  has(name: string, isDirectory: boolean): boolean {
    return this.other.matches(name, isDirectory) ?? this.git?.matches(name, isDirectory) ?? false;
  }

  inside(name: string): GitIgnores {
    return new GitIgnores(this.usersOwn, this.git?.inside(name), this.other.inside(name));
  }

  /** Adds the folder's own ignore files. A repository begins afresh with the user's patterns and its `info/exclude`. */
  withFilesOf(folder: string, holds: (name: string) => boolean): GitIgnores {
    const own = (...names: string[]): string[] => names.filter(holds).map((name) => path.join(folder, name));
    const git = holds(".git") ? withFiles(this.usersOwn, excludeFileOf(folder)) : this.git;
    const other = withFiles(this.other, own(".ignore", ".rgignore"));
    return new GitIgnores(this.usersOwn, git && withFiles(git, own(".gitignore")), other);
  }
}

/** A sentence for an answer that found nothing. `examples` are some of the paths that were left out. */
export function skippedNote(examples: readonly string[]): string {
  const such = examples.length > 0 ? `, such as ${examples.slice(0, 3).join(", ")}` : "";
  return ` ${examples.length > 0 ? "Git" : "Any git"}-ignored files were skipped${such}; set includeIgnored to look there too.`;
}

function excludeFileOf(top: string): string[] {
  const common = repositoryAt(top)?.common;
  return common === undefined ? [] : [path.join(common, "info/exclude")];
}

/** As in git, an ignore file that is a link is not followed. */
function withFiles(globs: Globs, files: readonly string[]): Globs {
  const texts = files.flatMap((file) => contentAtRealPath(file)?.subarray(0, MAX_FILE_BYTES) ?? []).map(textOf);
  return new Globs([...globs.steps, ...texts.flatMap((text) => gitPatterns(text).steps)]);
}
