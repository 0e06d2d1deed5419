import { mkdirSync, symlinkSync, unlinkSync } from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import { attempt, exists, inFolderOf, statsOf, succeeds } from "../platform/files.js";
import { baseDirectory } from "../platform/paths.js";
import { realPathIfThere, realPathOrSame } from "../platform/real-path.js";
import type { Places } from "../policy/places.js";
import { keptCacheOf } from "./cache-store.js";
import { PNPM_STORE_VARIABLE, pnpmStoreOf } from "./pnpm-store.js";
import type { Site, View } from "./view.js";

const FOLDERS = {
  npm_config_cache: "npm",
  PNPM_HOME: "pnpm",
  YARN_CACHE_FOLDER: "yarn",
  YARN_GLOBAL_FOLDER: "yarn-global",
  COREPACK_HOME: "corepack",
  BUN_INSTALL_CACHE_DIR: "bun",
  PIP_CACHE_DIR: "pip",
  UV_CACHE_DIR: "uv",
  CARGO_HOME: "cargo",
  CARGO_INSTALL_ROOT: "cargo",
  GOPATH: "go",
  GOMODCACHE: "go/pkg/mod",
  GOCACHE: "go-build",
  MISE_STATE_DIR: "mise-state",
  MAVEN_USER_HOME: "maven",
  GRADLE_USER_HOME: "gradle",
};

/** Gives the root package caches of its own, so that what one project's commands plant there reaches no other. */
export function showCaches(view: View, places: Places, site: Site): void {
  const { stateDir, tempDir, policy } = site.context;
  const home = realPathOrSame(homedir());
  // A read-only session must not change what the root's other sessions install.
  const kept = policy.readOnly ? undefined : keptCacheOf(site.root, stateDir);
  const standIn = (named: string, name: string): string | undefined => {
    const place = realPathOrSame(named);
    if (places.isNamed(place)) return places.accessTo(place) === "write" ? place : undefined;
    if (kept === undefined || !view.canMount || !makeMountPoint(view, place)) return undefined;
    view.show(place, "write", path.join(kept, name));
    view.keepLinksTo(named);
    return place;
  };
  if (view.accessTo(home) === "hidden") view.seal(home);
  const usersCache = realPathOrSame(path.join(home, ".cache"));
  const usual = standIn(path.join(home, ".cache"), "files");
  if (usual === undefined && !places.isNamed(usersCache)) view.conceal(usersCache);
  const unmoved = kept === undefined || view.canMount || usual !== undefined ? undefined : path.join(kept, "files");
  if (unmoved !== undefined) view.show(unmoved, "write");
  const cache = usual ?? unmoved ?? path.join(tempDir, ".cache");
  view.variables.XDG_CACHE_HOME = cache;
  for (const [variable, folder] of Object.entries(FOLDERS)) view.variables[variable] = path.join(cache, folder);
  // No hard link can be made from one mount to another, and uv would warn of that each time.
  view.variables.UV_LINK_MODE = "copy";
  // mise's record of what the user trusts is hidden, and what it runs here is confined.
  view.variables.MISE_TRUSTED_CONFIG_PATHS = places.roots.join(path.delimiter);

  // cargo rebuilds every dependency, and pnpm refuses to go on, if its cache is not at the path where it was last time.
  const cargoHome = cargoHomeOf(site.env);
  const isOwn = (place: string): boolean => places.accessTo(realPathOrSame(place)) === "write";
  if (exists(cargoHome) && (isOwn(cargoHome) || standIn(cargoHome, "cargo") !== undefined)) {
    for (const name of ["bin", "env"]) view.reveal(path.join(realPathOrSame(cargoHome), name));
    view.variables.CARGO_HOME = cargoHome;
  }
  const store = pnpmStoreOf(site);
  const isStoreShown = isOwn(store) || standIn(store, "pnpm-store") !== undefined;
  view.variables[PNPM_STORE_VARIABLE] = isStoreShown ? store : path.join(cache, "pnpm/store");
}

export function cargoHomeOf(env: Readonly<NodeJS.ProcessEnv>): string {
  return baseDirectory(env.CARGO_HOME, ".cargo");
}

/** Maven takes its cache from an option, not from a variable. */
export function withMavenCache(env: Readonly<NodeJS.ProcessEnv>): NodeJS.ProcessEnv {
  const option = `-Dmaven.repo.local=${env.MAVEN_USER_HOME}/repository`;
  return { ...env, MAVEN_OPTS: [env.MAVEN_OPTS, option].filter(Boolean).join(" ") };
}

/** cargo and Gradle keep their settings in the folder that their cache moves away from. Call this once those are shown. */
export function linkSettings(view: View, { env }: Site): void {
  const { CARGO_HOME = "", GRADLE_USER_HOME = "" } = view.variables;
  for (const [folder, settings] of [
    [CARGO_HOME, path.join(cargoHomeOf(env), "config.toml")],
    [GRADLE_USER_HOME, path.join(homedir(), ".gradle/gradle.properties")],
  ] as const) {
    const real = folder === path.dirname(settings) ? undefined : realPathIfThere(settings);
    if (real === undefined) continue;
    const link = view.sourceOf(path.join(folder, path.basename(settings)));
    const isLinked = statsOf(link)?.isSymbolicLink() ?? false;
    // Without mounts, settings that hold a token cannot be opened, and the tool would stop at that.
    const isWanted = view.canMount || view.accessTo(real) !== "hidden";
    if (isLinked === isWanted) continue;
    // Commands can write these folders, so each is held while it is used.
    for (const above of ["../..", ".."]) attempt(() => inFolderOf(path.join(link, above), mkdirSync));
    attempt(() => inFolderOf(link, (entry) => (isWanted ? symlinkSync(settings, entry) : unlinkSync(entry))));
  }
}

/** In a hidden place the sandbox makes its own. */
function makeMountPoint(view: View, place: string): boolean {
  return view.accessTo(place) === "hidden" || succeeds(() => mkdirSync(place, { recursive: true, mode: 0o700 }));
}
