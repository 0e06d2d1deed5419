import { accessSync, constants } from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import { LruMap } from "toad-cache";
import { smallText, statsOf, succeeds } from "../platform/files.js";
import { configHome, dataHome, expandHome } from "../platform/paths.js";
import { entryAt, foldersAbove, realPathOrSame } from "../platform/real-path.js";
import type { Site } from "./view.js";

/** pnpm 11 reads it. Earlier versions get the same from their settings file, since npm warns about their variable. */
export const PNPM_STORE_VARIABLE = "pnpm_config_store_dir";

const STORE_SETTING = /^\s*"?store-?dir"?\s*[=:]\s*["']?(.+?)["']?,?\s*$/im;
const MAX_RECORD_BYTES = 16 << 20;
const MAX_REMEMBERED_RECORDS = 256;

/** The store that each record names, by the record's path and the time of its last change. */
const recordedStores = new LruMap<string>(MAX_REMEMBERED_RECORDS);

/** Where the user's own pnpm keeps its store for this root. */
export function pnpmStoreOf({ root, top, env }: Site): string {
  const named = recordedStore(root) ?? recordedStore(top) ?? configuredStore(env) ?? defaultStore(root, env);
  return named.replace(/\/v\d+\/?$/, "");
}

/** A command can write this record, so it counts only if it names a store that is there. */
function recordedStore(project: string): string | undefined {
  const file = path.join(project, "node_modules/.modules.yaml");
  const changed = statsOf(file)?.ctimeNs;
  if (changed === undefined) return undefined;
  const key = `${changed} ${file}`;
  const store = recordedStores.get(key) ?? STORE_SETTING.exec(smallText(file, MAX_RECORD_BYTES) ?? "")?.[1] ?? "";
  recordedStores.set(key, store);
  return /^\/.+\/v\d+$/.test(store) && statsOf(path.join(store, "files")) ? path.normalize(store) : undefined;
}

function configuredStore(env: Readonly<NodeJS.ProcessEnv>): string | undefined {
  const files = [
    path.join(homedir(), ".npmrc"),
    ...["rc", "config.yaml"].map((name) => path.join(configHome(env), "pnpm", name)),
  ];
  return [
    env[PNPM_STORE_VARIABLE],
    env.npm_config_store_dir,
    ...files.map((file) => STORE_SETTING.exec(smallText(file) ?? "")?.[1]),
  ]
    .map((named) => expandHome(named ?? ""))
    .find((named) => path.isAbsolute(named));
}

/** pnpm needs hard links, so a project on another disk gets a store in the outermost folder that it can write there. */
function defaultStore(root: string, env: Readonly<NodeJS.ProcessEnv>): string {
  const { PNPM_HOME = "" } = env;
  const pnpmHome = path.isAbsolute(PNPM_HOME) ? PNPM_HOME : path.join(dataHome(env), "pnpm");
  // A folder's disk does not change with what it holds, so this is no reason to plan again.
  const diskOf = (folder: string): number | undefined => entryAt(folder)?.dev;
  const [disk, real] = [diskOf(root), realPathOrSame(pnpmHome)];
  const homeDisk = [real, ...foldersAbove(real)].map(diskOf).find((each) => each !== undefined);
  const isUsable = (folder: string): boolean =>
    diskOf(folder) === disk && succeeds(() => accessSync(folder, constants.W_OK));
  const outermost = disk === homeDisk ? undefined : [...foldersAbove(root)].findLast(isUsable);
  return outermost === undefined ? path.join(pnpmHome, "store") : path.join(outermost, ".pnpm-store");
}
