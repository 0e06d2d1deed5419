import { existsSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import path from "node:path";
import { configHome, isInside } from "../platform/paths.js";
import type { Policy } from "../policy/policy.js";
import { REGISTRY_SETTINGS } from "../policy/protected.js";
import { realPathIfThere } from "../policy/real-path.js";
import { smallText, statsOf, type View } from "./view.js";

/** A socket on a read-only disk still connects, and each of these would run anything outside the sandbox. */
const SOCKETS = [
  "/run/user",
  "/run/dbus",
  "/run/systemd/private",
  "/run/screen",
  "/run/docker.sock",
  "/run/docker",
  "/run/containerd",
  "/run/podman",
  "/run/crio",
  "/run/buildkit",
  "/run/libvirt",
  "/run/snapd.socket",
  "/run/WSL",
  "/var/run/docker.sock",
  "/var/lib/incus/unix.socket",
  "/var/snap/lxd/common/lxd/unix.socket",
  "~/.docker/run",
  "~/.docker/desktop",
];
const REGISTRY_FILES = [
  ...REGISTRY_SETTINGS.home.map((name) => `~/${name}`),
  ...REGISTRY_SETTINGS.config.map((name) => `config/${name}`),
];
const GIT_SETTINGS = ["~/.gitconfig", "config/git/config", "config/git/ignore", "config/git/attributes"];
const SSH_INCLUDES = "/etc/ssh/ssh_config.d";
/** A line that sets a secret, other than by naming a variable. */
const SECRET_LINE =
  /^.*(?:_auth|token|passw(?:or)?d|passphrase|secret|authident|api_?key)\w*"?\s*[=:>](?!\s*"?\$\{).*$/gim;
const URL_USER = /(?<=:\/\/)[^/@\s]+@/g;

/** Sockets through which a command could act outside the sandbox. */
export function socketPlaces(env: Readonly<NodeJS.ProcessEnv>): string[] {
  const docker = /^unix:\/\/(\/.+)/.exec(env.DOCKER_HOST ?? process.env.DOCKER_HOST ?? "")?.[1];
  return [...SOCKETS.map(placeOf), docker ?? [], agentOf(env) ?? []].flat();
}

/** Keeps git's identity readable, and registry settings too, less the lines that hold a token. */
export function showSettings(view: View, policy: Policy): void {
  for (const name of [...GIT_SETTINGS, ...REGISTRY_FILES]) {
    const file = realPathIfThere(placeOf(name));
    if (file === undefined) continue;
    // Where the session can write its home directory, a link there may lead anywhere.
    if (view.accessTo(placeOf(name)) === "write" && view.accessTo(file) === "hidden") continue;
    const text = GIT_SETTINGS.includes(name) || policy.paths.readable.includes(file) ? undefined : smallText(file);
    const harmless = text?.replace(SECRET_LINE, "").replace(URL_USER, "");
    if (harmless !== undefined && harmless !== text) view.substitute(file, harmless);
    else view.reveal(file);
    if (GIT_SETTINGS.includes(name)) view.protect(file);
    view.keepLink(placeOf(name), file);
  }
}

export function showSsh(view: View, policy: Policy, env: Readonly<NodeJS.ProcessEnv>): void {
  // Root's files seem to be nobody's in a sandbox, and ssh refuses to include those.
  for (const file of process.getuid?.() === 0 ? [] : filesIn(SSH_INCLUDES)) {
    view.substitute(file, smallText(file) ?? "", { incidental: true });
  }
  const agent = policy.sshAgent ? agentOf(env) : undefined;
  view.variables.SSH_AUTH_SOCK = agent;
  if (agent === undefined) return;
  view.show(agent, "read");
  const folder = realPathIfThere(placeOf("~/.ssh")) ?? "";
  for (const file of filesIn(folder)) {
    if (isInside(folder, file) && /^(config|known_hosts|.*\.pub)$/.test(path.basename(file))) view.reveal(file);
  }
}

function agentOf(env: Readonly<NodeJS.ProcessEnv>): string | undefined {
  const socket = realPathIfThere(env.SSH_AUTH_SOCK ?? process.env.SSH_AUTH_SOCK ?? "");
  return socket !== undefined && statsOf(socket)?.isSocket() ? socket : undefined;
}

function filesIn(folder: string): string[] {
  try {
    const names = existsSync(folder) ? readdirSync(folder) : [];
    return names
      .flatMap((name) => realPathIfThere(path.join(folder, name)) ?? [])
      .filter((file) => statsOf(file)?.isFile());
  } catch {
    return [];
  }
}

function placeOf(name: string): string {
  return name.replace(/^~/, () => homedir()).replace(/^config/, () => configHome());
}
