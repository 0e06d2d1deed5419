// The user's settings for git and for package managers. Commands get them without the secrets that they may hold.
import { homedir } from "node:os";
import path from "node:path";
import { digestOf } from "../digest.js";
import { smallText, statsOf } from "../platform/files.js";
import { configHome, expandHome, isInside } from "../platform/paths.js";
import { linksOnTheWay, realPathIfThere, realPathOrSame } from "../platform/real-path.js";
import { REGISTRY_SETTINGS } from "../policy/places-private.js";
import type { Places } from "../policy/places.js";
import { cargoHomeOf } from "./caches.js";
import { PNPM_STORE_VARIABLE } from "./pnpm-store.js";
import type { Site, View } from "./view.js";

/** A line that sets a secret, other than by naming a variable. */
const SECRET_LINE =
  /(?:_auth|token|passw(?:or)?d|passphrase|smtppass|secret|authident|(?:api|_)key|extraheader)\w*"?(?:\s*[=:>]|\s+(?="))(?!\s*"?\$\{)/i;
/** A login in a URL, or conda's token in its path. The user in `ssh://git@` is no secret. */
const URL_SECRET = /(?<=https?:\/\/)[^/@\s]+@|(?<=:\/\/)[^/@\s:]*:[^/@\s]+@|(?<=https?:\/\/[^/\s]+)\/t\/[\w-]+(?=\/)/g;
/** These would overrule the variables that name a session's own proxy. */
const PROXY_SETTINGS =
  /<proxies>[^]*?<\/proxies>|^[ \t]*(?:systemProp\.\w+\.proxy\w+|(?:https?[-_]?)?proxy)[ \t]*[=:].*$/gim;
/** The keys by which git's settings name more settings, or other files that git needs. */
const GIT_PATH =
  /^[ \t]*(path|excludesFile|attributesFile|hooksPath|template(?:Dir)?|sslCAInfo)[ \t]*=[ \t]*"?([^"#;\r\n]+)/gim;
const MAX_GIT_FILES = 32;
/** How to lead a tool to a copy of its settings, where that cannot take the place of the file. */
const FILE_VARIABLES = Object.entries({
  npmrc: "NPM_CONFIG_USERCONFIG",
  "pip.conf": "PIP_CONFIG_FILE",
  "uv.toml": "UV_CONFIG_FILE",
  condarc: "CONDARC",
  "go/env": "GOENV",
  "mise/config.toml": "MISE_GLOBAL_CONFIG_FILE",
});

export function showSettings(view: View, places: Places, { context, env }: Site): void {
  const config = configHome(env);
  const hasOwnProxy = typeof context.policy.network === "object";
  const harmless = (text: string): string => withoutSecrets(hasOwnProxy ? text.replace(PROXY_SETTINGS, "") : text);
  const registries = [
    ...REGISTRY_SETTINGS.home.map((name) => path.join(homedir(), name)),
    ...REGISTRY_SETTINGS.config.map((name) => path.join(config, name)),
    path.join(cargoHomeOf(env), "config.toml"),
    ...[env.NPM_CONFIG_USERCONFIG ?? env.npm_config_userconfig, env.PIP_CONFIG_FILE].filter(
      (file) => file !== undefined,
    ),
  ];
  for (const named of new Set(registries)) {
    const file = userFile(named, places);
    const text = file === undefined ? undefined : smallText(file);
    if (file === undefined || text === undefined) continue;
    if (places.isNamed(file)) view.reveal(file);
    else show(view, file, text, harmless(text));
    view.keepLinksTo(named);
    const variable = FILE_VARIABLES.find(([ending]) => named.endsWith(ending))?.[1];
    if (view.canMount || variable === undefined || view.accessTo(file) !== "hidden") continue;
    view.substitute((view.variables[variable] = copyPathOf(view, named)), harmless(text));
  }
  namePnpmStore(view, config);
  showAsItIs(view, places, path.join(homedir(), ".asdfrc"));
  showGitSettings(view, places, env, harmless);
}

function showGitSettings(view: View, places: Places, env: Site["env"], harmless: (text: string) => string): void {
  const config = configHome(env);
  const [usual, other] = [path.join(homedir(), ".gitconfig"), path.join(config, "git/config")];
  const pending = new Set([usual, other, env.GIT_CONFIG_GLOBAL ?? ""]);
  const includeOf = (named: string, value: string): string =>
    path.resolve(path.dirname(named), expandHome(value.trim()));
  const asIncluded = (named: string): string =>
    JSON.stringify(places.holds(realPathOrSame(named), "read") ? named : copyPathOf(view, named));
  // Git stops at a file that it cannot open, so without mounts it is led to copies, which include each other.
  const showCopy = (named: string, text: string): void => {
    const isFirst = named === (env.GIT_CONFIG_GLOBAL ?? (realPathIfThere(usual) ? usual : other));
    const start =
      named === usual && env.GIT_CONFIG_GLOBAL === undefined
        ? `[include]
path = ${asIncluded(other)}
`
        : "";
    const rest = text.replace(GIT_PATH, (line: string, key: string, value: string) =>
      key.toLowerCase() === "path" ? `path = ${asIncluded(includeOf(named, value))} # ` : line,
    );
    view.substitute(copyPathOf(view, named), start + rest);
    if (isFirst) view.variables.GIT_CONFIG_GLOBAL = copyPathOf(view, named);
  };
  for (const name of ["ignore", "attributes"]) showAsItIs(view, places, path.join(config, "git", name));
  for (const named of pending) {
    if (path.isAbsolute(named)) view.protect(named);
    const file = userFile(named, places);
    const text = file === undefined || places.whyPrivate(file, "read") !== undefined ? undefined : smallText(file);
    if (file === undefined || text === undefined) continue;
    if (!places.holds(file, "read")) {
      if (view.canMount) show(view, file, text, harmless(text));
      else showCopy(named, harmless(text));
    }
    view.keepLinksTo(named);
    // A command could have made the file, to name a hidden place in it.
    for (const [, key = "", value = ""] of places.holds(file, "write") ? [] : text.matchAll(GIT_PATH)) {
      if (key.toLowerCase() !== "path") showAsItIs(view, places, expandHome(value.trim()));
      else if (pending.size < MAX_GIT_FILES) pending.add(includeOf(named, value));
    }
  }
}

/** Adds the store's path to pnpm's own settings, which are made up where the user has none. */
function namePnpmStore(view: View, config: string): void {
  const file = realPathOrSame(path.join(config, "pnpm/rc"));
  const store = view.variables[PNPM_STORE_VARIABLE];
  if (view.canMount && view.accessTo(file) === "hidden") {
    const shown = view.rules.find((rule) => rule.path === file);
    view.substitute(file, `${shown?.kind === "text" ? shown.text : ""}\nstore-dir=${store}\n`);
    view.keepLinksTo(config);
  } else view.variables.npm_config_store_dir = store;
}

function show(view: View, file: string, text: string, harmless: string): void {
  // pnpm's file gets a further line, so it is always a copy.
  if (harmless === text && !(view.canMount && file.endsWith("/pnpm/rc"))) view.reveal(file);
  else view.substitute(file, harmless);
}

function copyPathOf(view: View, named: string): string {
  return path.join(view.ownFolder, "settings", digestOf(named, 12) + path.extname(named));
}

function showAsItIs(view: View, places: Places, named: string): void {
  const real = userFile(named, places);
  if (real === undefined || places.whyPrivate(real, "read") !== undefined) return;
  const holdsHome = statsOf(real)?.isDirectory() && isInside(real, realPathOrSame(homedir()));
  if (!holdsHome) view.reveal(real);
  view.protect(real);
  view.keepLinksTo(named);
}

/** The real path of a file, unless it is reached by a link that the session could have made. */
function userFile(named: string, places: Places): string | undefined {
  const real = path.isAbsolute(named) ? realPathIfThere(named) : undefined;
  return real === undefined || linksOnTheWay(named).some(([link]) => places.holds(link, "write")) ? undefined : real;
}

function withoutSecrets(text: string): string {
  // A line that ends in a backslash goes on, and half of it would not parse.
  const lines = text.split(/(?<!\\\r?)\n/);
  return lines.map((line) => (SECRET_LINE.test(line) ? "" : line.replace(URL_SECRET, ""))).join("\n");
}
