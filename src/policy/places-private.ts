// The user's private files. They stay closed when a root or a grant holds the home directory, which is otherwise hidden.
import { homedir } from "node:os";
import path from "node:path";
import { gooseConfigHome } from "../platform/applications.js";
import { foldName } from "../platform/names.js";
import { configHome, isInside } from "../platform/paths.js";
import { entryAt, readableNamesIn, realPathsIn } from "../platform/real-path.js";
import { SYSTEM } from "../platform/traits.js";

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
  ".local/share/opencode/auth.json",
  // Agents keep their servers' tokens in these.
  ".claude.json",
  ".codex/config.toml",
  ".cursor/mcp.json",
  ".gemini/settings.json",
  // Histories and browsers' logins.
  ".bash_history",
  ".zsh_history",
  ".mozilla",
  "Library/Application Support/Google/Chrome",
  "Library/Application Support/Chromium",
  "Library/Application Support/Firefox",
  "Library/Application Support/Claude",
  "Library/Cookies",
  "Library/Safari",
];
const CONFIG_CREDENTIALS = [
  "gh",
  "glab-cli",
  "gcloud",
  "op",
  "git/credentials",
  "goose/secrets.yaml",
  "goose/config.yaml",
  "google-chrome",
  "chromium",
];

/** Package managers' settings, which may hold a registry's token. Commands get them without it; file tools, not at all. */
export const REGISTRY_SETTINGS = {
  home: [
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".pip/pip.conf",
    ".cargo/config.toml",
    ".bunfig.toml",
    ".condarc",
    ".m2/settings.xml",
    ".gradle/gradle.properties",
  ],
  config: ["pip/pip.conf", "uv/uv.toml", "pnpm/rc", "pnpm/config.yaml", "go/env", "mise/config.toml"],
};

/** These belong to the work that is done in a folder, also when that is the home directory. */
const WORK_FILES = /^\.(git(ignore|attributes|modules)?|env(\..*)?|venv|goose|gooseignore|workgateignore)$/;
/** The user's shell and the gateway's servers run what is in these. Commands see them as toolchains. */
const PROGRAM_FOLDERS =
  /^(bin|go\/bin|(ana|mini)conda\d?|miniforge\d?|mambaforge|micromamba|homebrew|google-cloud-sdk)(\/|$)/;

/** Whether a real path lies where the home directory keeps programs, with their settings and logins, and not documents. */
export function isHomeSetting(home: string, real: string): boolean {
  if (!isInside(home, real)) return false;
  const names = foldName(path.relative(home, real)).split(path.sep, 2);
  const [first = ""] = names;
  if (first.startsWith(".")) return !WORK_FILES.test(first);
  return first === SYSTEM.applicationsFolder || PROGRAM_FOLDERS.test(names.join("/"));
}

/** Those that exist. A link is left out, since it is judged by where it leads. */
export function homeSettingsIn(home: string): string[] {
  return [...readableNamesIn(home), "go/bin"]
    .map((name) => path.join(home, name))
    .filter((place) => isHomeSetting(home, place) && entryAt(place)?.isSymbolicLink() === false);
}

/** The real paths of the user's credential folders and files, whether or not they exist. */
export function credentialPaths(): string[] {
  const configs = new Set([configHome(), path.join(homedir(), ".config")]);
  return [
    ...realPathsIn(homedir(), HOME_CREDENTIALS),
    ...[...configs].flatMap((directory) => realPathsIn(directory, CONFIG_CREDENTIALS)),
    ...(SYSTEM.gooseUsesConfigHome ? [] : realPathsIn(gooseConfigHome(), ["secrets.yaml", "config.yaml"])),
  ];
}

/** The real paths of the package managers' settings, whether or not they exist. */
export function registrySettingsPaths(): string[] {
  return [...realPathsIn(homedir(), REGISTRY_SETTINGS.home), ...realPathsIn(configHome(), REGISTRY_SETTINGS.config)];
}
