import { Failure, messageOf } from "../errors.js";
import type { ProcessTree } from "../platform/process-tree.js";
import type { Job, Runner } from "../platform/runner.js";
import type { CallContext } from "../policy/context.js";
import type { Policy } from "../policy/policy.js";
import { type Terms, whySandboxIsForbidden } from "./allowance.js";
import type { Backend, SandboxLaunch } from "./backend.js";
import { withMavenCache } from "./caches.js";
import type { CommandWatch } from "./command-watch.js";
import { GitService } from "./git/service.js";
import { copyLinkedPackages } from "./hard-links.js";
import { refusalHint } from "./hints.js";
import { watchStartupFiles } from "./home-watch.js";
import { LeftoverWatch } from "./leftover-watch.js";
import type { CommandLimits } from "./limits.js";
import { NetworkService } from "./network-service.js";
import { Planner } from "./planner.js";
import { type Opened, SandboxPool } from "./pool.js";
import { ProjectSettingsGuard } from "./project-settings.js";
import { combineWatches, type SandboxService } from "./service.js";
import { shortageIn } from "./shortage.js";
import type { Site } from "./view.js";

/** How often a sandbox may fail to start with one plan, and in all. */
const OPEN_ATTEMPTS = { samePlan: 3, all: 20 };

/** A place to run commands whose doings are checked. */
export interface WatchedRunner extends Runner {
  /** Await this before a command starts. */
  watch(): Promise<CommandWatch>;
}

/** A sandbox as a session uses it. The same object serves for as long as its rules hold. */
export interface Confined extends WatchedRunner {
  start(launch: SandboxLaunch, tree: ProcessTree): Promise<Job>;
  /** What to tell the model, if `output` shows that the sandbox refused something. */
  hint(output: string, cwd?: string): string | undefined;
}

/** One session's sandboxes, with the services that live as long as they do. */
export class Sandboxes {
  readonly #network = new NetworkService();
  readonly #fileServices: SandboxService[] = [
    new GitService(),
    new ProjectSettingsGuard(),
    { prepare: copyLinkedPackages, environment: withMavenCache, watch: watchStartupFiles },
  ];
  readonly #services = [...this.#fileServices, this.#network];
  readonly #leftovers = new LeftoverWatch(() => this.#pool.commandProcesses());
  readonly #planner: Planner;
  readonly #confined = new WeakMap<Opened, Confined>();
  readonly #pool: SandboxPool;
  readonly #limits: CommandLimits;

  constructor(backend: Backend, limits: CommandLimits) {
    this.#planner = new Planner(this.#services, backend.canMount);
    this.#pool = new SandboxPool(backend);
    this.#limits = limits;
    limits.count(this, () => this.#pool.commandProcesses());
  }

  /** The sandbox in which a program should start now. */
  async current(context: CallContext, env: Readonly<NodeJS.ProcessEnv>, server?: Site["server"]): Promise<Confined> {
    try {
      await this.#leftovers.catchUp();
      const opened = await this.#open(context, env, server);
      await this.#network.serve(this.#pool.network, context);
      const confined = this.#confined.get(opened) ?? this.#confine(opened);
      this.#confined.set(opened, confined);
      return confined;
    } catch (error) {
      throw shortageIn(error) ?? error;
    }
  }

  /** Applies new network rules to what runs. */
  setPolicy(policy: Policy): Promise<void> {
    return this.#network.setPolicy(policy);
  }

  closeForbidden(terms: Terms): Promise<void> {
    return this.#pool.closeWhere(
      ({ site, view }) => whySandboxIsForbidden(site.context, terms, view.canMount) !== undefined,
    );
  }

  async close(): Promise<void> {
    await Promise.all([this.#planner.close(), this.#pool.close()]);
    await this.#leftovers.catchUp();
    for (const service of this.#services) await service.close?.();
  }

  async #open(context: CallContext, env: Readonly<NodeJS.ProcessEnv>, server: Site["server"]): Promise<Opened> {
    const failed: string[] = [];
    for (;;) {
      const plan = await this.#planner.plan(context, env, server);
      try {
        return await this.#pool.sandboxFor(plan);
      } catch (error) {
        if (error instanceof Failure || shortageIn(error)) throw error;
        // The user's git may replace a file between the plan and the start, time after time. The next plan then differs.
        failed.push(plan.key);
        if (failed.filter((key) => key === plan.key).length >= OPEN_ATTEMPTS.samePlan) {
          const remedy = "The user can mend that, or set policy.sandbox to off";
          throw new Failure("sandbox_unavailable", `The sandbox did not start: ${messageOf(error)}. ${remedy}.`);
        }
        if (failed.length >= OPEN_ATTEMPTS.all) {
          throw new Failure(
            "busy",
            `Nothing was run: the sandbox's files keep changing (${messageOf(error)}). Try again.`,
          );
        }
      }
    }
  }

  #confine(opened: Opened): Confined {
    return {
      start: (launch, tree) => {
        const { view } = opened.plan;
        let env = { ...launch.env, ...view.variables };
        for (const service of this.#services) env = service.environment?.(env, view) ?? env;
        const { sandbox } = opened;
        const inside = { ...launch, env };
        const starting = launch.isServer
          ? sandbox.start(inside, tree)
          : this.#limits.start(sandbox, inside, tree).then((job) => this.#leftovers.addShell(job));
        return starting.catch((error: unknown) => Promise.reject(shortageIn(error) ?? error));
      },
      hint: (output, cwd) => {
        const { policy, workingDir, pinned } = opened.plan.site.context;
        return refusalHint(output, opened.plan.view, policy, { cwd: cwd ?? workingDir, pinned });
      },
      watch: async () => {
        const { site, view } = opened.plan;
        const watches = await Promise.all(this.#fileServices.map(async (service) => service.watch?.(site, view)));
        return combineWatches([
          this.#limits.watch(),
          this.#pool.watch(),
          this.#leftovers.follow(combineWatches(watches.filter((each) => each !== undefined))),
          this.#network.watch(),
        ]);
      },
    };
  }
}
