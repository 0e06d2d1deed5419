import { Failure, messageOf } from "../errors.js";
import type { ProcessTree } from "../platform/process-tree.js";
import type { Job, JobLaunch, Runner } from "../platform/runner.js";
import { ensureTempDir } from "../platform/temp.js";
import type { Confinement } from "../policy/confinement.js";
import type { Backend, Sandbox } from "./backend.js";
import { withMavenCache } from "./caches.js";
import { topOf, withGitSettings } from "./git.js";
import { refusalHint } from "./hints.js";
import { planView } from "./plan.js";
import { Survey } from "./survey.js";
import type { View } from "./view.js";

const MOST_SANDBOXES = 16;
const MOST_SURVEYS = 8;
const RETIRE_AFTER_MS = 5000;
const ATTEMPTS = 3;

/** A sandbox as a session uses it. The same object serves for as long as its rules hold. */
export interface Confined extends Runner {
  /** What to tell the model, if `output` shows that the sandbox refused something. */
  hint(output: string): string | undefined;
}

interface Entry {
  readonly opening: Promise<Sandbox>;
  readonly confined: Confined;
  usedAt: number;
}

/**
 * One session's sandboxes. Usually there is one. When its rules lapse, say because a masked file was saved again, new
 * commands get a new one, and the old one stays until what runs in it has ended.
 */
export class Sandboxes {
  readonly #backend: Backend;
  /** By the key of their view, least recently used first. */
  readonly #entries = new Map<string, Entry>();
  readonly #surveys = new Map<string, Survey>();
  #retiring: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(backend: Backend) {
    this.#backend = backend;
  }

  /** The sandbox in which a program should start now. */
  async current(confinement: Confinement, env: Readonly<NodeJS.ProcessEnv>): Promise<Confined> {
    for (let attempt = 1; ; attempt++) {
      const view = await this.#plan(confinement, env);
      const { key } = view;
      if (this.#isClosed) throw new Failure("sandbox_unavailable", "The session has ended.");
      const entry = this.#entries.get(key) ?? this.#open(view, confinement);
      entry.usedAt = Date.now();
      this.#entries.delete(key);
      this.#entries.set(key, entry);
      try {
        if ((await entry.opening).isOpen) return entry.confined;
        throw new Error("it ended at once");
      } catch (error) {
        // A file may have been replaced between the plan and the start.
        await this.#drop(key, entry);
        if (attempt < ATTEMPTS) continue;
        const remedy = "The user can mend that, or set policy.sandbox to off";
        throw new Failure("sandbox_unavailable", `The sandbox did not start: ${messageOf(error)}. ${remedy}.`);
      }
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#retiring);
    this.#keepSurveys(0);
    await Promise.all([...this.#entries].map(([key, entry]) => this.#drop(key, entry)));
  }

  async #plan(confinement: Confinement, env: Readonly<NodeJS.ProcessEnv>): Promise<View> {
    const { root, policy, tempDir, notSetRemedy } = confinement;
    if (root === undefined) throw new Failure("directory_not_set", `A sandbox needs a directory. ${notSetRemedy}`);
    const top = topOf(root, confinement);
    const name = JSON.stringify([root, top, policy.exclude.secrets, policy.paths]);
    const survey = this.#surveys.get(name) ?? new Survey(confinement, top);
    this.#surveys.delete(name);
    this.#surveys.set(name, survey);
    this.#keepSurveys(this.#isClosed ? 0 : MOST_SURVEYS);
    if (this.#entries.size >= MOST_SANDBOXES) await this.#retire(0);
    const findings = await survey.findings();
    if (!this.#isClosed) ensureTempDir(tempDir);
    return planView({ confinement, root, top, findings, env });
  }

  #keepSurveys(most: number): void {
    for (const [name, oldest] of this.#surveys) {
      if (this.#surveys.size <= most) return;
      oldest.close();
      this.#surveys.delete(name);
    }
  }

  #open(view: View, { policy }: Confinement): Entry {
    if (this.#entries.size >= MOST_SANDBOXES) {
      throw new Failure(
        "busy",
        `Processes still run in ${MOST_SANDBOXES} earlier sandboxes of this session. End some.`,
      );
    }
    const opening = this.#backend.open(view);
    const start = async (launch: JobLaunch, tree: ProcessTree): Promise<Job> => {
      const env = withMavenCache(withGitSettings({ ...launch.env, ...view.variables }));
      return (await opening).start({ ...launch, env }, tree);
    };
    if (this.#entries.size > 0) this.#retireLater();
    return { opening, usedAt: 0, confined: { start, hint: (output) => refusalHint(output, view, policy) } };
  }

  #retireLater(): void {
    clearTimeout(this.#retiring);
    const again = (): void => {
      if (this.#entries.size > 1) this.#retireLater();
    };
    this.#retiring = setTimeout(() => void this.#retire(RETIRE_AFTER_MS).then(again, again), RETIRE_AFTER_MS).unref();
  }

  /** Closes the earlier sandboxes in which nothing runs. */
  async #retire(unusedMs: number): Promise<void> {
    for (const [key, entry] of [...this.#entries].slice(0, -1)) {
      const { usedAt } = entry;
      const isIdle = await entry.opening.then(
        (sandbox) => sandbox.isIdle(),
        () => true,
      );
      if (isIdle && entry.usedAt === usedAt && Date.now() - usedAt >= unusedMs) await this.#drop(key, entry);
    }
  }

  async #drop(key: string, entry: Entry): Promise<void> {
    if (this.#entries.get(key) === entry) this.#entries.delete(key);
    await (await entry.opening.catch(() => undefined))?.close();
  }
}
