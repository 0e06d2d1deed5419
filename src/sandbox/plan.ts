import { mkdirSync } from "node:fs";
import path from "node:path";
import { statsOf } from "../platform/files.js";
import { expandHome, isInside } from "../platform/paths.js";
import { foldersAbove, readableNamesIn, realPathIfThere, realPathOrSame } from "../platform/real-path.js";
import { gatewayFolderOf, tempBase } from "../platform/temp.js";
import type { CallContext } from "../policy/context.js";
import { defaultsFolder, type Place, Places } from "../policy/places.js";
import { linkSettings, showCaches } from "./caches.js";
import { hideSockets, showSsh } from "./credentials.js";
import { showToolchains } from "./installs.js";
import { showSettings } from "./settings.js";
import { showSystem } from "./system.js";
import type { Findings } from "./tree-scanner.js";
import { isSandboxOwn, type Site, View } from "./view.js";

/** What the session's sandbox should show, as the disk is now. It begins empty, and later steps overrule earlier ones. */
export function planView(site: Site, ownFolder: string): View {
  const { context, findings, env } = site;
  const view = new View(context.policy.network, ownFolder);
  const places = new Places(context, { sandboxed: view.canMount, checkouts: findings.checkouts });
  // What does not exist cannot be masked, and a configuration or an authorized key planted in these would be used.
  for (const folder of [defaultsFolder(), expandHome("~/.ssh")].map(realPathOrSame)) {
    const isWritable = [folder, ...foldersAbove(folder)].some((each) => places.holds(each, "write"));
    const couldBeMade = !context.policy.readOnly && isWritable && !statsOf(folder);
    if (couldBeMade) mkdirSync(folder, { recursive: true, mode: 0o700 });
  }

  const { table } = places;
  const named = places.directoriesFor("write");
  for (const place of table) {
    // No file can be renamed from one mount to another, so a writable place is not split without need.
    const isCovered = place.access === "write" && view.accessTo(place.path) === "write" && !named.includes(place.path);
    if (!isCovered || isInside("/tmp", place.path)) showPlace(view, place);
  }
  showSystem(view, places, context);
  showToolchains(view, places, site);
  // The system and the toolchains may hold closed places too.
  for (const place of table) if (places.whyPrivate(place.path, "read") !== undefined) showPlace(view, place);
  showTmp(view, places, site);
  hideConfiguration(view, places, context);
  hideSockets(view, places, env);
  showCaches(view, places, site);
  showSettings(view, places, site);
  linkSettings(view, site);
  showSsh(view, context.policy, env);
  maskSecrets(view, findings);
  return view;
}

function showPlace(view: View, { path: place, access }: Place): void {
  if (isSandboxOwn(place)) return;
  if (access === "hidden") return view.conceal(place);
  const parts = place === "/dev" ? readableNamesIn(place).filter((name) => !isSandboxOwn(`/dev/${name}`)) : [""];
  for (const part of parts) view.show(path.join(place, part), access);
}

function showTmp(view: View, places: Places, { context: { tempDir }, env }: Site): void {
  view.variables.TMPDIR = tempDir;
  // zsh, and the stubs that start git and the compilers on macOS, would write in folders that all sessions share.
  const elsewhere = { TMPPREFIX: "zsh", xcrun_db: "xcrun_db", CLANG_MODULE_CACHE_PATH: "clang-modules" };
  for (const [variable, name] of view.canMount ? [] : Object.entries(elsewhere))
    view.variables[variable] = `${tempDir}/${name}`;
  // Programs such as fnm write in the user's runtime folder. A socket that is granted there must still be found.
  const runtime = env.XDG_RUNTIME_DIR;
  const isGranted = runtime !== undefined && places.directoriesFor("read").some((place) => isInside(runtime, place));
  if (!isGranted) view.variables.XDG_RUNTIME_DIR = tempDir;
  if (places.tmp !== undefined) view.show(places.tmp, "write", tempDir);
  for (const folder of places.keptInTmp) view.seal(folder);
  // A root or a grant may hold the folder where every gateway keeps its sessions' temporary directories.
  const shared = path.dirname(tempBase());
  if (view.accessTo(shared) === "hidden") return;
  for (const name of readableNamesIn(shared)) view.conceal(gatewayFolderOf(path.join(shared, name)) ?? tempBase());
  view.show(tempDir, "write");
}

/** In the session's own places the configuration is there to read, as it is for the file tools. */
function hideConfiguration(view: View, places: Places, { configFile }: CallContext): void {
  for (const named of [configFile ?? [], path.join(defaultsFolder(), "gateway.config.json")].flat()) {
    if (places.accessTo(realPathOrSame(named)) === "hidden") view.conceal(named);
    else view.protect(named);
  }
}

function maskSecrets(view: View, findings: Findings): void {
  for (const secret of findings.secrets) {
    // A link's name can make a secret of a file, but not of a folder such as /usr.
    const leadsToFolder = statsOf(secret)?.isSymbolicLink() && statsOf(realPathIfThere(secret) ?? "")?.isDirectory();
    if (!leadsToFolder) view.conceal(secret);
  }
}
