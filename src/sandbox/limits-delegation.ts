import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import path from "node:path";
import { promisify } from "node:util";
import { ancestorsOf } from "../platform/ancestors.js";
import { findProgram } from "../platform/programs.js";

const CGROUP_ROOT = "/sys/fs/cgroup";
const CONTROLLERS = ["memory", "pids"] as const;
const SYSTEMD_UNIT = /\.(?:service|scope)$/;
const SYSTEMCTL_TIMEOUT_MS = 2000;

export type Controller = (typeof CONTROLLERS)[number];

/** A cgroup below which the gateway may make others that have this controller. */
export interface Delegation {
  readonly controller: Controller;
  readonly version: 1 | 2;
  readonly directory: string;
}

/** Call this once. In version 2 it moves the gateway one level down, since a cgroup with children may hold no process. */
export async function findDelegations(): Promise<Delegation[]> {
  const lines = readFileSync("/proc/self/cgroup", "utf8").matchAll(/^\d+:([^:]*):(.*)$/gm);
  const found: Delegation[] = [];
  for (const [, names = "", own = ""] of lines) {
    const directory = path.join(CGROUP_ROOT, names, own);
    try {
      const version = names === "" ? 2 : 1;
      const offered = version === 1 ? names : readFileSync(path.join(directory, "cgroup.controllers"), "utf8");
      const controllers = CONTROLLERS.filter((name) => offered.split(/[\s,]/).includes(name));
      if (controllers.length === 0 || !(await holdsOnlyUs(directory)) || !(await isDelegated(directory))) continue;
      if (version === 2) enableForChildren(directory, controllers);
      found.push(...controllers.map((controller): Delegation => ({ controller, version, directory })));
    } catch {
      // It is not mounted there, or not ours to change.
    }
  }
  return found;
}

export function membersOf(directory: string): number[] {
  return readFileSync(path.join(directory, "cgroup.procs"), "utf8").split("\n").map(Number).filter(Boolean);
}

/** One that was delegated to a terminal or a container engine is not the gateway's. */
async function holdsOnlyUs(directory: string): Promise<boolean> {
  const members = membersOf(directory);
  const ours = [process.pid, ...((await ancestorsOf(process.pid)) ?? [])];
  for (const pid of members.filter((member) => !ours.includes(member))) {
    if (!(await ancestorsOf(pid))?.includes(process.pid) && existsSync(`/proc/${pid}`)) return false;
  }
  return members.includes(process.pid);
}

/** Being able to write proves nothing: root can write to every cgroup, and a user to all below their service manager's. */
async function isDelegated(directory: string): Promise<boolean> {
  const isOwned = (folder: string): boolean => statSync(folder).uid === process.getuid?.();
  if (process.getuid?.() !== 0 && isOwned(directory) && !isOwned(path.dirname(directory))) return true;
  const unit = path.basename(directory);
  const systemctl = findProgram("systemctl");
  if (!SYSTEMD_UNIT.test(unit) || systemctl === undefined) return false;
  const manager = /\/user@\d+\.service\//.test(directory) ? "--user" : "--system";
  const args = [manager, "show", "--property=Delegate", "--value", "--", unit];
  const { stdout } = await promisify(execFile)(systemctl, args, { cwd: "/", timeout: SYSTEMCTL_TIMEOUT_MS });
  return stdout.trim() === "yes";
}

function enableForChildren(directory: string, controllers: readonly Controller[]): void {
  const leaf = path.join(directory, "workgate");
  mkdirSync(leaf, { recursive: true });
  for (const pid of membersOf(directory)) {
    if (existsSync(`/proc/${pid}`)) writeFileSync(path.join(leaf, "cgroup.procs"), String(pid));
  }
  writeFileSync(path.join(directory, "cgroup.subtree_control"), controllers.map((name) => `+${name}`).join(" "));
}
