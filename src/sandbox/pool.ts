import PQueue from "p-queue";
import { awakeNow, coalesced } from "../async/time.js";
import { Failure, messageOf } from "../errors.js";
import type { Loopback } from "../network/loopback.js";
import type { ProcessEntry } from "../platform/process-table.js";
import type { Backend, Sandbox, SandboxGroup } from "./backend.js";
import type { CommandWatch } from "./command-watch.js";
import { MaskWatch } from "./mask-watch.js";
import { Notices } from "./notices.js";
import { shortageIn } from "./shortage.js";
import type { Plan } from "./view.js";

/** Twice as many as a session has terminals. */
const MAX_SANDBOXES = 64;
const RETIRE_AFTER_MS = 5000;
const MASK_PAUSE_MS = 20;

export interface Opened {
  readonly sandbox: Sandbox;
  /** The latest of the plans that it has served. */
  readonly plan: Plan;
}

interface Entry extends Opened {
  readonly group: SandboxGroup;
  plan: Plan;
  /** The key of its view. It has none once another view's masks have been laid in it, and then serves no more. */
  key: string | undefined;
  usedAt: number;
}

/**
 * A session's open sandboxes. Usually there is one, and a mask that falls off is laid again in it. When the rules
 * themselves change, new commands get a new one. The old one gets the new masks, and stays while anything runs in it.
 */
export class SandboxPool {
  readonly #backend: Backend;
  readonly #notices = new Notices();
  /** Least recently used first. */
  readonly #entries = new Set<Entry>();
  readonly #maskWatch = new MaskWatch(coalesced(MASK_PAUSE_MS, () => this.#maskRunning()));
  readonly #queue = new PQueue({ concurrency: 1 });
  #retiring: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  get network(): Loopback | undefined {
    return this.#groups().find(({ network }) => network)?.network;
  }

  async commandProcesses(): Promise<ProcessEntry[]> {
    return (await Promise.all(this.#groups().map((group) => group.commandProcesses()))).flat();
  }

  /** Tells of processes that had to be ended. */
  watch(): CommandWatch {
    return this.#notices.watch();
  }

  sandboxFor(plan: Plan): Promise<Opened> {
    return this.#queue.add(async () => {
      if (this.#isClosed) throw new Failure("sandbox_unavailable", "The session has ended.");
      for (const each of this.#entries) if (!each.sandbox.isOpen) await this.#drop(each);
      const { key } = plan;
      const entry =
        [...this.#entries].find((each) => each.key === key) ?? (await this.#mend(plan)) ?? (await this.#open(plan));
      const isChanged = entry.key !== key;
      Object.assign(entry, { plan, key, usedAt: awakeNow() });
      this.#entries.delete(entry);
      this.#entries.add(entry);
      if (isChanged) this.#maskWatch.follow([...this.#entries].reverse().map((each) => each.plan.view));
      for (const other of this.#entries) if (other !== entry) await this.#maskEarlier(other);
      return entry;
    });
  }

  closeWhere(isForbidden: (plan: Plan) => boolean): Promise<void> {
    return this.#queue.add(async () => {
      for (const entry of this.#entries) {
        // If its processes cannot be told from the others, all must go.
        if (isForbidden(entry.plan)) await this.#drop(entry).catch(() => this.#closeGroup(entry.group));
      }
    });
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#queue.add(async () => {
      clearTimeout(this.#retiring);
      this.#maskWatch.close();
      await Promise.all(this.#groups().map((group) => this.#closeGroup(group)));
    });
  }

  /** The sandbox that has the plan's rules, and lacks only masks whose files were replaced. */
  async #mend({ view, key: wanted }: Plan): Promise<Entry | undefined> {
    const rules = withoutIdentities(wanted);
    const entry = [...this.#entries].findLast(({ key }) => key !== undefined && withoutIdentities(key) === rules);
    const isMasked = await entry?.sandbox.applyMasks(view).then(
      () => true,
      () => false,
    );
    return isMasked && entry?.sandbox.shows(view) ? entry : undefined;
  }

  async #open(plan: Plan): Promise<Entry> {
    if (this.#entries.size >= MAX_SANDBOXES) await this.#retire(0);
    if (this.#entries.size >= MAX_SANDBOXES) {
      throw new Failure(
        "busy",
        `Processes still run in ${MAX_SANDBOXES} earlier sandboxes of this session. End some with kill_process.`,
      );
    }
    if (this.#entries.size > 0) this.#retireLater();
    // There are several only after the policy has taken the machine's network away, while a command had it.
    const group = this.#groups().findLast((each) => each.canOpen(plan.view)) ?? this.#backend.createGroup();
    try {
      return { sandbox: await group.open(plan.view), group, plan, key: undefined, usedAt: 0 };
    } catch (error) {
      if (!this.#hasOthers(group)) await group.close();
      // Should joining be what fails, the next attempt does without it, where that costs no process its life.
      await this.#retire(RETIRE_AFTER_MS, 0);
      throw error;
    }
  }

  /** New commands can talk to what runs in an earlier sandbox, so it must not see or change more than they do. */
  async #maskEarlier(entry: Entry): Promise<void> {
    try {
      await this.#mask(entry);
    } catch (error) {
      if (error instanceof Failure || shortageIn(error)) throw error;
      if (!(await entry.sandbox.isIdle())) {
        const cause = `a protected file changed, and their sandbox could not protect it again (${messageOf(error)})`;
        this.#notices.add(`Processes that this session started earlier were ended: ${cause}.`);
      }
      await this.#drop(entry);
    }
  }

  /** A failure here is met again, and dealt with, before the next command. */
  #maskRunning(): Promise<void> {
    return this.#queue.add(async () => {
      for (const entry of this.#entries) if (!(await entry.sandbox.isIdle())) await this.#mask(entry);
    });
  }

  /** Gives it the masks of the latest view of its root. */
  async #mask(entry: Entry): Promise<void> {
    const { root } = entry.plan.site;
    const latest = [...this.#entries].findLast(({ plan }) => plan.site.root === root) ?? entry;
    if ((await entry.sandbox.applyMasks(latest.plan.view)) && latest !== entry) entry.key = undefined;
  }

  #retireLater(): void {
    clearTimeout(this.#retiring);
    const retire = (): Promise<void> =>
      this.#queue.add(async () => {
        await this.#retire(RETIRE_AFTER_MS).catch(() => {});
        if (this.#entries.size > 1) this.#retireLater();
      });
    this.#retiring = setTimeout(() => void retire(), RETIRE_AFTER_MS).unref();
  }

  /** Closes the sandboxes in which nothing runs, apart from the `kept` that were used last. */
  async #retire(unusedMs: number, kept = 1): Promise<void> {
    for (const entry of [...this.#entries].slice(0, this.#entries.size - kept)) {
      if (awakeNow() - entry.usedAt >= unusedMs && (await entry.sandbox.isIdle())) await this.#drop(entry);
    }
  }

  async #drop(entry: Entry): Promise<void> {
    if (!this.#hasOthers(entry.group, entry)) return this.#closeGroup(entry.group);
    await entry.sandbox.close();
    this.#entries.delete(entry);
  }

  #hasOthers(group: SandboxGroup, entry?: Entry): boolean {
    return [...this.#entries].some((each) => each !== entry && each.group === group);
  }

  #groups(): SandboxGroup[] {
    return [...new Set([...this.#entries].map(({ group }) => group))];
  }

  async #closeGroup(group: SandboxGroup): Promise<void> {
    for (const entry of this.#entries) if (entry.group === group) this.#entries.delete(entry);
    await group.close();
  }
}

function withoutIdentities(key: string): string {
  return JSON.stringify(JSON.parse(key), (name, value: unknown) => (name === "identity" ? undefined : value));
}
