import { spawnSync } from "node:child_process";
import fs from "node:fs";

/** Runs a command in a new network namespace that has only loopback, and gives its exit code. */
export function runOffline(command, options) {
  if (process.platform !== "linux") throw new Error("The real agents run only in a network namespace, on Linux.");
  const isRoot = process.getuid() === 0;
  const user = isRoot ? [] : ["--map-current-user", "--keep-caps"];
  // bubblewrap refuses to start for an ordinary user who holds capabilities, so they go once loopback is up.
  const drop = isRoot ? [] : ["setpriv", "--inh-caps=-all", "--ambient-caps=-all"];
  const raiseLoopback = ["sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"', "sh"];
  const args = [...user, "--net", ...raiseLoopback, ...drop, ...command];
  const { status, error } = spawnSync("unshare", args, { stdio: "inherit", ...options });
  if (error) throw new Error(`The real agents need unshare (util-linux) and ip (iproute2): ${error.message}`);
  return status ?? 1;
}

/** Agents report usage and look for updates, so none may start where it could reach a network. */
export function assertOffline() {
  const devices = fs.readFileSync("/proc/self/net/dev", "utf8").match(/^\s*[^\s:|]+(?=:)/gm) ?? [];
  // Some kernels put these unconnected tunnel devices into every namespace.
  const others = devices.filter((name) => !/^\s*(lo|(tunl|sit|gre|gretap|erspan|ip6?_vti|ip6tnl|ip6gre)0)$/.test(name));
  if (others.length > 0) throw new Error("Agents run only where there is no network. Use `npm run test:agents`.");
}
