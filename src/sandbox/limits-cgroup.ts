import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { errnoOf } from "../errors.js";
import { isAlive } from "../platform/alive.js";
import { attempt, succeeds } from "../platform/files.js";
import { send } from "../platform/process-tree.js";
import type { ResourceLimits } from "../policy/policy.js";
import { type Controller, type Delegation, findDelegations, membersOf } from "./limits-delegation.js";

/** The kernel counts threads, of which one ordinary process has dozens. Its limit only stops a fork bomb between two checks. */
const THREADS_PER_PROCESS = 64;
const REMOVE_ATTEMPTS = 20;
const REMOVE_PAUSE_MS = 25;
const SESSION_FOLDER = /^workgate-(\d+)-[0-9a-f]{8}$/;

/** The files of a controller, in each version of cgroups. */
const FILES = {
  memory: {
    1: { limit: "memory.limit_in_bytes", none: "-1", swap: "memory.swappiness", events: "memory.oom_control" },
    2: { limit: "memory.max", none: "max", swap: "memory.swap.max", events: "memory.events" },
  },
  pids: {
    1: { limit: "pids.max", none: "max", swap: undefined, events: "pids.events" },
    2: { limit: "pids.max", none: "max", swap: undefined, events: "pids.events" },
  },
} as const;
const HITS = { memory: /^oom_kill (\d+)/m, pids: /^max (\d+)/m };

let delegations: Promise<Delegation[]> | undefined;

/** A new cgroup below the gateway's own, if that was delegated to it. */
export async function createCgroup(): Promise<SessionCgroup | undefined> {
  delegations ??= findDelegations().then((found) => {
    for (const { directory } of found) removeLeftovers(directory);
    return found;
  });
  const found = await delegations;
  return found.length === 0 ? undefined : new SessionCgroup(found);
}

/** The kernel's hold on one session's commands. What fails here is left to the checks that watch them. */
export class SessionCgroup {
  readonly #parts: (Delegation & { hits: number; limit?: string })[];
  readonly #directories: string[];

  constructor(parents: readonly Delegation[]) {
    const name = `workgate-${process.pid}-${randomBytes(4).toString("hex")}`;
    this.#parts = parents.map((parent) => ({ ...parent, directory: path.join(parent.directory, name), hits: 0 }));
    this.#directories = [...new Set(this.#parts.map(({ directory }) => directory))];
    for (const directory of this.#directories) mkdirSync(directory);
  }

  /** A process joins by being written to each of these. */
  get memberFiles(): string[] {
    return this.#directories.map((directory) => path.join(directory, "cgroup.procs"));
  }

  set({ memoryMb, processes }: ResourceLimits): void {
    const wanted = { memory: memoryMb && memoryMb * 2 ** 20, pids: processes && processes * THREADS_PER_PROCESS };
    for (const part of this.#parts) {
      const files = FILES[part.controller][part.version];
      const limit = String(wanted[part.controller] ?? files.none);
      if (limit === part.limit) continue;
      // With swap, a command past the limit would crawl on instead of ending.
      if (files.swap && limit !== files.none) attempt(() => writeFileSync(path.join(part.directory, files.swap), "0"));
      if (succeeds(() => writeFileSync(path.join(part.directory, files.limit), limit))) part.limit = limit;
      else attempt(() => writeFileSync(path.join(part.directory, files.limit), (part.limit = files.none)));
    }
  }

  /** The controllers that have killed or refused a process since the last time. */
  takeHits(): Controller[] {
    return this.#parts.flatMap((part) => {
      const before = part.hits;
      attempt(() => {
        const events = readFileSync(path.join(part.directory, FILES[part.controller][part.version].events), "utf8");
        part.hits = Number(HITS[part.controller].exec(events)?.[1] ?? 0);
      });
      return part.hits > before ? [part.controller] : [];
    });
  }

  /** It also ends the daemons that had slipped out of their process trees. */
  async remove(): Promise<void> {
    for (const directory of this.#directories) {
      for (let tries = 0; tries < REMOVE_ATTEMPTS && !removeIfEmpty(directory); tries++) {
        attempt(() => membersOf(directory).forEach((pid) => send(pid, "SIGKILL")));
        await sleep(REMOVE_PAUSE_MS);
      }
    }
  }
}

/** Those of gateways that were killed. */
function removeLeftovers(parent: string): void {
  for (const name of readdirSync(parent)) {
    const pid = Number(SESSION_FOLDER.exec(name)?.[1]);
    if (pid && !isAlive(pid)) removeIfEmpty(path.join(parent, name));
  }
}

function removeIfEmpty(directory: string): boolean {
  try {
    rmdirSync(directory);
    return true;
  } catch (error) {
    return errnoOf(error) === "ENOENT";
  }
}
