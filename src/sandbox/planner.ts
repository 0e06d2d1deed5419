import { Failure } from "../errors.js";
import { userFolders } from "../platform/paths.js";
import { type Reading, recordReads } from "../platform/remembered.js";
import { ensureTempDir, tempDirFor } from "../platform/temp.js";
import type { CallContext } from "../policy/context.js";
import { topOf } from "../policy/places-repository.js";
import { planView } from "./plan.js";
import type { SandboxService } from "./service.js";
import { TreeScanner } from "./tree-scanner.js";
import { OWN_MOUNTS, type Plan, type Site, type View } from "./view.js";

const MAX_SCANNERS = 8;
/** A plan is used again while all that it read is unchanged. The system's own folders are only examined this often. */
const PLAN_KEPT_MS = 60_000;

/** Works out what one session's sandbox should show, and remembers what it has learnt of the session's trees. */
export class Planner {
  readonly #services: readonly SandboxService[];
  readonly #ownFolder: string;
  /** Least recently used first. */
  readonly #scanners = new Map<string, TreeScanner>();
  readonly #preparing = new Set<Promise<unknown>>();
  #last: (Reading<Plan> & { readonly inputs: string; readonly madeAt: number }) | undefined;
  #isClosed = false;

  constructor(services: readonly SandboxService[], canMount: boolean) {
    this.#ownFolder = canMount ? OWN_MOUNTS : tempDirFor();
    this.#services = services;
  }

  async plan(context: CallContext, env: Readonly<NodeJS.ProcessEnv>, server: Site["server"]): Promise<Plan> {
    const { root, policy, tempDir, notSetRemedy } = context;
    if (root === undefined) throw new Failure("directory_not_set", `A sandbox needs a directory. ${notSetRemedy}`);
    this.#checkOpen();
    const top = topOf(root, context);
    const roots = [root, top, context.otherRoots, context.ancestors.map((each) => each.root)];
    const name = JSON.stringify([roots, context.pinned, policy.exclude.secrets, policy.paths]);
    const scanner = this.#scanners.get(name) ?? new TreeScanner(context, top);
    this.#scanners.delete(name);
    this.#scanners.set(name, scanner);
    this.#keepScanners(MAX_SCANNERS);
    const findings = await scanner.findings();
    this.#checkOpen();
    const site = { context, root, top, findings, env, server };
    const { workingDir, allowedPaths, stateDir, configFile } = context;
    const inputs = JSON.stringify([
      name,
      workingDir,
      allowedPaths,
      stateDir,
      configFile,
      tempDir,
      env,
      server,
      userFolders(),
    ]);
    const last = this.#last;
    const isSame =
      last?.inputs === inputs && last.value.site.findings === findings && last.value.site.context.policy === policy;
    if (isSame && Date.now() - last.madeAt < PLAN_KEPT_MS && last.isCurrent()) return { ...last.value, site };

    this.#last = undefined;
    ensureTempDir(tempDir);
    const preparing = recordReads(() => this.#prepare(planView(site, this.#ownFolder), site));
    this.#preparing.add(preparing);
    this.#last = { ...(await preparing.finally(() => this.#preparing.delete(preparing))), inputs, madeAt: Date.now() };
    return this.#last.value;
  }

  /** After this, no service is asked to prepare anything. */
  async close(): Promise<void> {
    this.#isClosed = true;
    this.#keepScanners(0);
    await Promise.allSettled(this.#preparing);
  }

  async #prepare(view: View, site: Site): Promise<Plan> {
    for (const service of this.#services) await service.prepare?.(view, site);
    return { site, view, key: view.key };
  }

  #keepScanners(count: number): void {
    for (const [name, oldest] of this.#scanners) {
      if (this.#scanners.size <= count) return;
      oldest.close();
      this.#scanners.delete(name);
    }
  }

  #checkOpen(): void {
    if (this.#isClosed) throw new Failure("sandbox_unavailable", "The session has ended.");
  }
}
