// Sockets and keys, through which a command could act as the user.
import path from "node:path";
import { smallText, statsOf } from "../platform/files.js";
import { expandHome, isInside } from "../platform/paths.js";
import { readableNamesIn, realPathIfThere } from "../platform/real-path.js";
import type { Places } from "../policy/places.js";
import type { Policy } from "../policy/policy.js";
import type { View } from "./view.js";

/** A socket on a read-only disk still connects, and each of these would run anything outside the sandbox. */
const SOCKETS = [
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
const SSH_INCLUDES = "/etc/ssh/ssh_config.d";

/** Hides the sockets through which a command could act outside the sandbox, where a root or a wide grant holds them. */
export function hideSockets(view: View, places: Places, env: Readonly<NodeJS.ProcessEnv>): void {
  const docker = /^unix:\/\/(\/.+)/.exec(env.DOCKER_HOST ?? process.env.DOCKER_HOST ?? "")?.[1];
  for (const socket of [...SOCKETS.map(expandHome), docker ?? [], agentOf(env) ?? []].flat()) {
    const real = realPathIfThere(socket);
    if (real !== undefined && !places.isNamed(real)) view.conceal(real);
  }
}

export function showSsh(view: View, policy: Policy, env: Readonly<NodeJS.ProcessEnv>): void {
  // Root's files seem to be nobody's in a sandbox, and ssh refuses to include those.
  for (const file of process.getuid?.() === 0 || !view.canMount ? [] : filesIn(SSH_INCLUDES)) {
    view.substitute(file, smallText(file) ?? "", { incidental: true });
  }
  const agent = policy.sshAgent ? agentOf(env) : undefined;
  view.variables.SSH_AUTH_SOCK = agent;
  if (agent === undefined) return;
  view.show(agent, "read");
  view.keepLinksTo(expandHome("~/.ssh"));
  const folder = realPathIfThere(expandHome("~/.ssh")) ?? "";
  for (const file of filesIn(folder)) {
    if (isInside(folder, file) && /^(config|known_hosts|allowed_signers|.*\.pub)$/.test(path.basename(file)))
      view.reveal(file);
  }
}

function agentOf(env: Readonly<NodeJS.ProcessEnv>): string | undefined {
  const socket = realPathIfThere(env.SSH_AUTH_SOCK ?? process.env.SSH_AUTH_SOCK ?? "");
  return socket !== undefined && statsOf(socket)?.isSocket() ? socket : undefined;
}

function filesIn(folder: string): string[] {
  return readableNamesIn(folder)
    .flatMap((name) => realPathIfThere(path.join(folder, name)) ?? [])
    .filter((file) => statsOf(file)?.isFile());
}
