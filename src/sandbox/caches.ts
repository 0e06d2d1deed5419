import { existsSync, mkdirSync, utimesSync, writeFileSync } from "node:fs";
import { readdir, readFile, stat } from "node:fs/promises";
import { homedir } from "node:os";
import path from "node:path";
import { digestOf } from "../digest.js";
import { removeTree } from "../platform/temp.js";
import type { Confinement } from "../policy/confinement.js";
import { realPathIfThere } from "../policy/real-path.js";
import { identityOf, type View } from "./view.js";

const CACHES = "caches/v1";
const DAY_MS = 86_400_000;
const KEPT_UNUSED_MS = 30 * DAY_MS;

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
  GOPATH: "go",
  GOMODCACHE: "go/pkg/mod",
  GOCACHE: "go-build",
  MAVEN_USER_HOME: "maven",
  GRADLE_USER_HOME: "gradle",
};
/** Tools whose settings live in the folder that their cache moves away from. */
const SETTINGS = { ".cargo/config.toml": "cargo/config.toml", ".gradle/gradle.properties": "gradle/gradle.properties" };

const sweptAt = new Map<string, number>();

/** Gives the root package caches of its own, so that what one project's commands plant there reaches no other. */
export function showCaches(view: View, root: string, { stateDir, tempDir, policy }: Confinement): void {
  const usual = path.join(homedir(), ".cache");
  // A read-only session must not change what the root's other sessions install.
  const kept = policy.readOnly ? undefined : showKeptCache(view, root, stateDir, usual);
  if (kept === undefined) view.conceal(usual);
  const cache = kept ?? path.join(tempDir, ".cache");
  view.variables.XDG_CACHE_HOME = cache;
  for (const [variable, folder] of Object.entries(FOLDERS)) view.variables[variable] = path.join(cache, folder);
  for (const [original, inCache] of Object.entries(SETTINGS)) {
    const target = path.join(homedir(), original);
    if (existsSync(target)) view.seeds.push([path.join(cache, inCache), target]);
  }
}

/** Maven takes its cache from an option, not from a variable. */
export function withMavenCache(env: Readonly<NodeJS.ProcessEnv>): NodeJS.ProcessEnv {
  const option = `-Dmaven.repo.local=${env.MAVEN_USER_HOME}/repository`;
  return { ...env, MAVEN_OPTS: [env.MAVEN_OPTS, option].filter(Boolean).join(" ") };
}

/** A directory that is made again may be another tenant's, so it starts with an empty cache. */
function cacheNameOf(root: string): string {
  return digestOf([root, identityOf(root)], 24);
}

function showKeptCache(view: View, root: string, stateDir: string, usual: string): string | undefined {
  const kept = path.join(stateDir, CACHES, cacheNameOf(root));
  const [files, note] = [path.join(kept, "files"), path.join(kept, "root")];
  try {
    mkdirSync(files, { recursive: true, mode: 0o700 });
    if (existsSync(note)) utimesSync(note, new Date(), new Date());
    else writeFileSync(note, root);
    if (!existsSync(usual)) mkdirSync(usual, { mode: 0o700 });
  } catch {
    return undefined;
  }
  if (Date.now() - (sweptAt.get(stateDir) ?? 0) > DAY_MS) {
    sweptAt.set(stateDir, Date.now());
    sweep(path.dirname(kept)).catch(() => {});
  }
  const place = realPathIfThere(usual);
  if (place !== undefined) view.show(place, "write", realPathIfThere(files));
  return place;
}

/** Removes the caches of roots that are gone or have long been unused. */
async function sweep(caches: string): Promise<void> {
  for (const name of await readdir(caches)) {
    const note = path.join(caches, name, "root");
    const [root, { mtimeMs }] = await Promise.all([readFile(note, "utf8"), stat(note)]).catch(
      () => ["", { mtimeMs: Date.now() }] as const,
    );
    const unusedMs = Date.now() - mtimeMs;
    if (unusedMs > (cacheNameOf(root) === name ? KEPT_UNUSED_MS : DAY_MS)) await removeTree(path.dirname(note));
  }
}
