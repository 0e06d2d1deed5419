import { existsSync } from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import { foldName } from "../platform/names.js";
import { configHome, isInside } from "../platform/paths.js";
import { gatewayFolderOf } from "../platform/temp.js";
import type { Confinement } from "./confinement.js";
import { IGNORE_FILES } from "./ignore-file.js";
import { realPathOrSame } from "./real-path.js";

const HOME_CREDENTIALS = [
  ".ssh",
  ".gnupg",
  ".aws",
  ".azure",
  ".kube",
  ".docker/config.json",
  ".netrc",
  ".git-credentials",
  ".pgpass",
  ".pypirc",
  ".vault-token",
  ".password-store",
  ".cargo/credentials",
  ".cargo/credentials.toml",
  ".gem/credentials",
  ".terraform.d/credentials.tfrc.json",
  ".local/share/keyrings",
  "Library/Keychains",
  ".claude/.credentials.json",
  ".codex/auth.json",
  ".gemini/oauth_creds.json",
];
const CONFIG_CREDENTIALS = ["gh", "glab-cli", "gcloud", "op", "git/credentials", "goose/secrets.yaml"];
const MAX_FOLDERS = 20_000;

/** Package managers' settings, which may hold a registry's token. Commands get them without it; file tools, not at all. */
export const REGISTRY_SETTINGS = {
  home: [
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".pip/pip.conf",
    ".cargo/config.toml",
    ".m2/settings.xml",
    ".gradle/gradle.properties",
  ],
  config: ["pip/pip.conf", "uv/uv.toml", "pnpm/rc", "go/env"],
};

/** The names in a git directory that decide what git runs, or where it looks for that. */
export const GIT_CONTROLS = ["config", "config.worktree", "hooks", "commondir", "gitdir"];

/** The real paths of the user's credential folders and files, whether or not they exist. */
export function credentialPaths(): string[] {
  const configs = new Set([configHome(), path.join(homedir(), ".config")]);
  return [
    ...realPathsIn(homedir(), HOME_CREDENTIALS),
    ...[...configs].flatMap((directory) => realPathsIn(directory, CONFIG_CREDENTIALS)),
  ];
}

/** The places that are closed to a session even inside its root. Make a new one for each call. */
export class Protections {
  readonly #confinement: Confinement;
  readonly #stateDir: string;
  readonly #credentials = [
    ...credentialPaths(),
    ...realPathsIn(homedir(), REGISTRY_SETTINGS.home),
    ...realPathsIn(configHome(), REGISTRY_SETTINGS.config),
    // It holds the environment of the gateway and of other sessions' commands.
    "/proc",
  ].map(foldName);
  readonly #linked = new Map<string, string[]>();
  #settings: string[] | undefined;

  constructor(confinement: Confinement) {
    this.#confinement = confinement;
    this.#stateDir = foldName(confinement.stateDir);
  }

  /** Why the session may not use this path at all, given the directories granted for that use. */
  whyHidden(real: string, granted: readonly string[]): string | undefined {
    const { root, tempDir } = this.#confinement;
    if (isInside(tempDir, real)) return undefined;
    // A root may lie in one, as when a session's command starts a gateway of its own.
    const temporary = gatewayFolderOf(real);
    if (temporary !== undefined && !isInside(temporary, root ?? "")) return "belongs to another session";
    const folded = foldName(real);
    if (isInside(this.#stateDir, folded)) return "is in the gateway's state directory";
    const store = this.#credentials.find((place) => isInside(place, folded));
    if (store === undefined) return undefined;
    const isNamed = granted.some((grant) => isInside(store, foldName(grant)) && isInside(grant, real));
    return isNamed ? undefined : "holds credentials, and is closed unless policy.paths names it";
  }

  /** Why no tool may change this path. Letter case never matters, since the disk may ignore it. */
  whyFixed(absolutePath: string): string | undefined {
    const folded = foldName(absolutePath);
    const names = folded.split(path.sep);
    if (names.some((name) => IGNORE_FILES.includes(name))) return "is an ignore file, which only the user may change";
    if (isGitControl(absolutePath, names))
      return "is part of git's hooks or configuration, which only the user may change";
    const { root } = this.#confinement;
    this.#settings ??= [...userSettings(this.#confinement), ...(root === undefined ? [] : this.#linkedFrom(root))];
    return [...this.#settings, ...this.#linkedFrom(path.dirname(absolutePath))].some((place) => isInside(place, folded))
      ? "is configuration, which only the user may change"
      : undefined;
  }

  /** The real paths of the settings in a folder and above it: each may be a link to a file with an ordinary name. */
  #linkedFrom(folder: string): string[] {
    const known = this.#linked.get(folder);
    if (known) return known;
    const own = [...IGNORE_FILES, ".git/config"]
      .map((name) => path.join(folder, name))
      .filter((file) => existsSync(file));
    const above = path.dirname(folder) === folder ? [] : this.#linkedFrom(path.dirname(folder));
    const linked = [...above, ...own.map((file) => foldName(realPathOrSame(file)))];
    if (this.#linked.size >= MAX_FOLDERS) this.#linked.clear();
    this.#linked.set(folder, linked);
    return linked;
  }
}

function userSettings({ configFile }: Confinement): string[] {
  return [
    ...(configFile === undefined ? [] : [configFile, realPathOrSame(configFile)]),
    ...realPathsIn(configHome(), ["workgate/gateway.config.json", "git/config"]),
    ...realPathsIn(homedir(), [".gitconfig"]),
  ].map(foldName);
}

function isGitControl(absolutePath: string, names: string[]): boolean {
  if (names.at(-1) === ".git") return true;
  // Submodules and linked worktrees keep their git directories inside the main one, under any name.
  const inNested = (index: number): boolean =>
    names
      .slice(0, index)
      .join("/")
      .search(/\/\.git\/(modules|worktrees)\//) >= 0;
  const parts = absolutePath.split(path.sep);
  return names.some(
    (name, index) =>
      GIT_CONTROLS.includes(name) &&
      (names[index - 1] === ".git" || inNested(index) || isGitDirectory(parts.slice(0, index).join(path.sep))),
  );
}

/** A bare repository, or one made with `--separate-git-dir`, has no name to know it by. */
function isGitDirectory(directory: string): boolean {
  const has = (name: string): boolean => existsSync(directory + path.sep + name);
  return has("HEAD") && (has("objects") || has("commondir"));
}

function realPathsIn(directory: string, names: readonly string[]): string[] {
  const real = realPathOrSame(directory);
  return names.map((name) => {
    const place = path.join(real, name);
    return existsSync(path.join(real, name.replace(/\/.*/, ""))) ? realPathOrSame(place) : place;
  });
}
