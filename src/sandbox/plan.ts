import { mkdirSync, readdirSync } from "node:fs";
import path from "node:path";
import { configHome, isInside } from "../platform/paths.js";
import { gatewayFolderOf, tempBase } from "../platform/temp.js";
import type { Confinement } from "../policy/confinement.js";
import { IGNORE_FILES } from "../policy/ignore-file.js";
import { credentialPaths } from "../policy/protected.js";
import { foldersAbove, realPathIfThere, realPathOrSame } from "../policy/real-path.js";
import { showCaches } from "./caches.js";
import { showSettings, showSsh, socketPlaces } from "./credentials.js";
import { openRepository, protectRepository } from "./git.js";
import { revealInstalls } from "./installs.js";
import type { Findings } from "./survey.js";
import { statsOf, View } from "./view.js";

/** With all of `/` allowed, these stay: nothing runs without them. */
const SYSTEM_FOLDERS = /^(s?bin|lib.*|usr|etc|opt|var|run|nix|snap|sys|proc|dev|tmp)$/;

export interface Site {
  readonly confinement: Confinement;
  readonly root: string;
  /** The top of the repository that the session may read and commit to, else its root. */
  readonly top: string;
  readonly findings: Findings;
  readonly env: Readonly<NodeJS.ProcessEnv>;
}

/** What the session's sandbox should show, as the disk is now. Later steps overrule earlier ones. */
export function planView(site: Site): View {
  const view = new View(site.confinement.policy.network);
  const closed = closedPlaces(site.confinement);
  hideOthers(view, site);
  showWork(view, site);
  const workplaces = [site.root, ...(site.confinement.allowedPaths ?? [])];
  revealInstalls(view, site.env, { closed, workplaces });
  showSettings(view, site.confinement.policy);
  closeSecrets(view, closed, site.confinement);
  showSsh(view, site.confinement.policy, site.env);
  guardWork(view, site);
  return view;
}

function hideOthers(view: View, { confinement, root, env }: Site): void {
  const { allowedPaths = [], tempDir, policy } = confinement;
  view.show(realPathIfThere("/tmp") ?? "/tmp", "write", tempDir);
  const isGranted = (place: string): boolean => [root, ...policy.paths.readable].some((open) => isInside(open, place));
  const others = allowedPaths.flatMap((allowed) => (allowed === "/" ? usersFolders() : allowed));
  for (const place of [...others, path.dirname(tempBase())].sort()) if (!isGranted(place)) view.conceal(place);
  for (const place of socketPlaces(env)) view.conceal(place);
  showCaches(view, root, confinement);
}

function showWork(view: View, { confinement, root, top }: Site): void {
  const { tempDir, policy } = confinement;
  const access = policy.readOnly ? "read" : "write";
  const isOpen = (place: string): boolean => !isInside(confinement.stateDir, place);
  for (const place of [root, ...policy.paths.writable.filter(isOpen)]) view.show(place, access);
  for (const place of [top, ...policy.paths.readable.filter(isOpen)].sort()) view.reveal(place);
  openRepository(view, top, access);
  hideTempDirs(view);
  view.show(tempDir, "write");
  view.variables.TMPDIR = tempDir;
}

/** For a root or a grant that holds the system's temporary directory itself. */
function hideTempDirs(view: View): void {
  const home = path.dirname(tempBase());
  if (view.accessTo(home) === "hidden") return;
  for (const name of readdirSync(home)) view.conceal(gatewayFolderOf(path.join(home, name)) ?? tempBase());
}

function closeSecrets(view: View, closed: readonly string[], { stateDir, policy }: Confinement): void {
  // What does not exist cannot be masked, and a configuration planted here would be picked up.
  const defaults = realPathOrSame(defaultsFolder());
  if (view.accessTo(defaults) === "write" && !statsOf(defaults)) mkdirSync(defaults, { recursive: true });
  for (const place of closed) view.conceal(place);
  // `paths.readable` may name one file in a credential folder.
  for (const place of policy.paths.readable) {
    if (isInside(stateDir, place) || closed.includes(place) || view.accessTo(place) !== "hidden") continue;
    view.show(place, !policy.readOnly && policy.paths.writable.includes(place) ? "write" : "read");
  }
}

function guardWork(view: View, { confinement, root, top, findings }: Site): void {
  for (const checkout of new Set([top, root, ...findings.checkouts])) protectRepository(view, checkout);
  const workingDir = confinement.workingDir ?? root;
  const nearby = [workingDir, ...foldersAbove(workingDir)].filter((folder) => isInside(root, folder));
  const ignoreFiles = nearby.flatMap((folder) => IGNORE_FILES.map((name) => path.join(folder, name)));
  for (const file of [...ignoreFiles, ...findings.ignoreFiles]) view.protect(file);
  for (const secret of findings.secrets) {
    // A link's name can make a secret of a file, but not of a folder such as /usr.
    const leadsToFolder = statsOf(secret)?.isSymbolicLink() && statsOf(realPathIfThere(secret) ?? "")?.isDirectory();
    if (!leadsToFolder) view.conceal(secret);
  }
}

/** The gateway's own files, and the credentials that `paths.readable` does not name. */
function closedPlaces({ stateDir, configFile, policy }: Confinement): string[] {
  const credentials = credentialPaths().filter((place) => !policy.paths.readable.includes(place));
  return [stateDir, defaultsFolder(), configFile ?? [], ...credentials].flat();
}

function defaultsFolder(): string {
  return path.join(configHome(), "workgate");
}

function usersFolders(): string[] {
  const folders = readdirSync("/", { withFileTypes: true }).filter((entry) => entry.isDirectory());
  return folders.filter(({ name }) => !SYSTEM_FOLDERS.test(name)).map(({ name }) => `/${name}`);
}
