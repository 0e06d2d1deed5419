import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, fstatSync, openSync, readFileSync, statSync, writeFileSync } from "node:fs";
import type { NetworkNamespace } from "../../network/helper.js";
import { isOutOfRoom, shortageIn } from "../shortage.js";
import { Bubblewrap, FIRST_EXTRA_DESCRIPTOR } from "./process.js";
import { BASE_ARGUMENTS, isRoot, OWN_PROCESSES, PROGRAMS } from "./programs.js";

const [FIRST, SECOND] = [`${FIRST_EXTRA_DESCRIPTOR}`, `${FIRST_EXTRA_DESCRIPTOR + 1}`];

/** A sandbox's first program, started and ready. */
export interface Started {
  readonly process: Bubblewrap;
  readonly pid: number;
}

/**
 * The process and network namespaces that a session's first sandbox makes, and that its later ones join. So the usual
 * session, with one sandbox, needs no process to hold them.
 *
 * Each sandbox's programs run in a user namespace of their own, and none of those lies within another. Signals pass
 * between them, but the kernel refuses ptrace and /proc/PID/root, which would lead into another view.
 */
export class Namespaces {
  /** A descriptor of the user namespace that owns the others. Root needs none. */
  #owner: number | undefined;
  #first: Started | undefined;
  network: NetworkNamespace | undefined;
  /** Not so where root may make no user namespace. Each sandbox then keeps its processes to itself. */
  sharesProcesses = true;

  /** The sandbox without which they end. */
  get first(): Started | undefined {
    return this.#first;
  }

  #networkOf(pid: number): NetworkNamespace {
    const fork = (script: string): ChildProcess => {
      if (!this.#first?.process.isRunning) throw new Error("The session's network has ended.");
      const [command, ...args] = [...this.enter(pid, ["net"]), process.execPath, script];
      return spawn(command, args, { cwd: "/", env: {}, stdio: ["ignore", "ignore", "pipe", "ipc"] });
    };
    return { pid, fork };
  }

  /** The words that run a program in these namespaces of process `pid`, with every capability over them. */
  enter(pid: number, kinds: readonly ("net" | "mnt" | "pid")[]): string[] {
    const owner = this.#owner === undefined ? [] : [`--user=/proc/${process.pid}/fd/${this.#owner}`];
    const joined = kinds.map((kind) => `--${kind === "mnt" ? "mount" : kind}=/proc/${pid}/ns/${kind}`);
    const all = [...owner, ...joined];
    return all.length === 0 ? [] : [PROGRAMS.nsenter, "--preserve-credentials", ...all, "--"];
  }

  /** Starts `program` with these mounts, and waits until it prints. */
  async start(mounts: readonly string[], program: readonly string[], hasOwnNetwork: boolean): Promise<Started> {
    const first = this.#first;
    if (first !== undefined) return this.#join(first.pid, [...mounts, ...program], hasOwnNetwork);
    const args = [...BASE_ARGUMENTS, ...OWN_PROCESSES, ...(hasOwnNetwork ? ["--unshare-net"] : []), ...mounts];
    this.#first = await (isRoot ? this.#startAsRoot(args, program) : this.#startAsUser(args, program));
    if (hasOwnNetwork) this.network = this.#networkOf(this.#first.pid);
    return this.#first;
  }

  async close(): Promise<void> {
    await this.#first?.process.end();
    if (this.#owner !== undefined) closeSync(this.#owner);
    this.#owner = undefined;
  }

  async #startAsRoot(args: readonly string[], program: readonly string[]): Promise<Started> {
    const users = await makeRootUserNamespace().catch((error: unknown) => {
      if (shortageIn(error) && !isOutOfRoom(error)) throw error;
      return undefined;
    });
    this.sharesProcesses = users !== undefined;
    if (users === undefined) return whenReady(new Bubblewrap([], [...args, ...program], []));
    return startWith([users], [], [...args, "--userns2", FIRST, ...program]);
  }

  /**
   * To mount /dev, bwrap works in one user namespace and then moves to a second within it. No process stays in the
   * first, so bwrap is kept there, reading an empty file's content, until that namespace has been opened.
   */
  async #startAsUser(args: readonly string[], program: readonly string[]): Promise<Started> {
    const child = new Bubblewrap([], [...args, "--file", FIRST, "/dev/workgate-ready", ...program], ["pipe"]);
    const started = await whenReady(child, (pid) => {
      // If bwrap has failed already, its own complaint says more.
      this.#owner = unlessEnded(() => openNamespace(pid, "user"));
      child.closeExtraPipes();
    });
    const inside = statSync(`/proc/${started.pid}/ns/user`, { throwIfNoEntry: false });
    this.sharesProcesses = this.#owner !== undefined && fstatSync(this.#owner).ino !== inside?.ino;
    return started;
  }

  async #join(pid: number, args: readonly string[], hasOwnNetwork: boolean): Promise<Started> {
    const prefix = this.enter(pid, hasOwnNetwork ? ["net"] : []);
    if (!this.sharesProcesses) {
      const ids = isRoot ? [] : userArguments();
      return whenReady(new Bubblewrap(prefix, [...BASE_ARGUMENTS, ...OWN_PROCESSES, ...ids, ...args], []));
    }
    const descriptors = [await (isRoot ? makeRootUserNamespace() : makeUserNamespace(this.enter(pid, [])))];
    try {
      descriptors.push(openNamespace(pid, "pid"));
    } catch (error) {
      descriptors.forEach((descriptor) => closeSync(descriptor));
      throw error;
    }
    return startWith(descriptors, prefix, [...BASE_ARGUMENTS, "--userns2", FIRST, "--pidns", SECOND, ...args]);
  }
}

/** Hands the descriptors over, and closes them here. */
function startWith(
  descriptors: readonly number[],
  prefix: readonly string[],
  args: readonly string[],
): Promise<Started> {
  try {
    return whenReady(new Bubblewrap(prefix, args, descriptors));
  } finally {
    for (const descriptor of descriptors) closeSync(descriptor);
  }
}

async function whenReady(child: Bubblewrap, meanwhile?: (pid: number) => void): Promise<Started> {
  try {
    const pid = await child.pid;
    meanwhile?.(pid);
    await child.ready;
    return { process: child, pid };
  } catch (error) {
    await child.end();
    throw error;
  }
}

/** A descriptor of a new user namespace in which the user has the usual ids. Only bwrap may make one on Ubuntu. */
async function makeUserNamespace(prefix: readonly string[]): Promise<number> {
  const wait = ["--ro-bind", "/", "/", PROGRAMS.bash, "--norc", "-c", "echo; read"];
  const started = await whenReady(new Bubblewrap(prefix, [...userArguments(), ...wait], []));
  try {
    return openNamespace(started.pid, "user");
  } finally {
    void started.process.end();
  }
}

/** The same for root, who keeps every id, so as to work with files of other owners. */
async function makeRootUserNamespace(): Promise<number> {
  // With nothing mounted, it ends as soon as it is let go.
  const child = new Bubblewrap([], ["--unshare-user", "--userns-block-fd", "0", "/none"], []);
  try {
    const pid = await child.pid;
    for (const name of ["uid_map", "gid_map"]) {
      const ours = readFileSync(`/proc/self/${name}`, "utf8");
      writeFileSync(`/proc/${pid}/${name}`, ours.replace(/^ *(\d+) +\d+ +/gm, "$1 $1 "));
    }
    return openNamespace(pid, "user");
  } finally {
    void child.end();
  }
}

function userArguments(): string[] {
  return ["--unshare-user", "--uid", `${process.getuid?.()}`, "--gid", `${process.getgid?.()}`];
}

function openNamespace(pid: number, kind: string): number {
  return openSync(`/proc/${pid}/ns/${kind}`, "r");
}

function unlessEnded(open: () => number): number | undefined {
  try {
    return open();
  } catch (error) {
    if (shortageIn(error)) throw error;
    return undefined;
  }
}
