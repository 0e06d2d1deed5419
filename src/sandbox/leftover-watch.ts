import { setTimeout as sleep } from "node:timers/promises";
import PQueue from "p-queue";
import { localIdsOf, type ProcessReader } from "../platform/process-table.js";
import type { Job } from "../platform/runner.js";
import { mergeFacts } from "../store/audit.js";
import { type CommandWatch, NOTHING_OBSERVED, type Observations } from "./command-watch.js";

const POLL_MS = 2000;
/** A shell's own helpers end a moment after its command, and must not be taken for leftovers. */
const SETTLE_PAUSES_MS = [2, 10, 40];
const MAX_NOTES = 32;

/**
 * A process that a command leaves in the background can write after the call has returned. While there is one, the latest
 * command's watch stays in use: it is collected before the next command, when the last such process ends, and when the
 * session ends. While there is none, whatever changes between two commands is the user's doing, and is left alone.
 */
export class LeftoverWatch {
  readonly #processes: ProcessReader;
  readonly #turns = new PQueue({ concurrency: 1 });
  /** The ids of the shells that the gateway started. Each is idle, or runs a command that has a watch of its own. */
  readonly #shells = new Set<number | undefined>();
  #kept: CommandWatch | undefined;
  #untold = NOTHING_OBSERVED;
  #timer: NodeJS.Timeout | undefined;

  /** `processes` gives all that the session's commands have running. */
  constructor(processes: ProcessReader) {
    this.#processes = processes;
  }

  addShell(job: Job): Job {
    this.#shells.add(job.pid);
    void job.exited.then(() => this.#shells.delete(job.pid));
    return job;
  }

  /** Wraps a command's watch, so that it also tells what was noticed since the command before. */
  follow(watch: CommandWatch): CommandWatch {
    const collect = async (): Promise<Observations> => {
      await this.#check(watch);
      const observed = this.#untold;
      this.#untold = NOTHING_OBSERVED;
      return observed;
    };
    return { collect: () => this.#turns.add(collect) };
  }

  /** Call this before a sandbox is planned, which would take a planted file for the user's, and after the last has closed. */
  async catchUp(): Promise<void> {
    await this.#turns.add(async () => this.#kept && this.#check(this.#kept));
  }

  async #check(watch: CommandWatch): Promise<void> {
    // The processes are read first, so that one which ends meanwhile has written all before the files are examined.
    let hasLeftovers = await this.#hasLeftovers();
    for (const pause of this.#kept ? [] : SETTLE_PAUSES_MS) {
      if (hasLeftovers) hasLeftovers = await sleep(pause).then(() => this.#hasLeftovers());
    }
    for (const each of new Set([this.#kept ?? watch, watch])) {
      const { notes, facts } = await each.collect();
      const allNotes = [...new Set([...this.#untold.notes, ...notes])].slice(-MAX_NOTES);
      this.#untold = { notes: allNotes, facts: mergeFacts(this.#untold.facts, facts) };
    }
    this.#kept = hasLeftovers ? watch : undefined;
    clearInterval(this.#timer);
    if (hasLeftovers) this.#timer = setInterval(() => void this.#catchUpIfEnded(), POLL_MS).unref();
  }

  async #catchUpIfEnded(): Promise<void> {
    if (!(await this.#hasLeftovers())) await this.catchUp();
  }

  async #hasLeftovers(): Promise<boolean> {
    try {
      const ids = await Promise.all((await this.#processes()).map(localIdsOf));
      return ids.some(({ pid }) => !this.#shells.has(pid));
    } catch {
      return true;
    }
  }
}
