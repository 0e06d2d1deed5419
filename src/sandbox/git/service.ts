import { realpathSync } from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { digestOf } from "../../digest.js";
import { commonOf, isRecordOf, type Repository } from "../../git/repository.js";
import { formatSettings, type Setting } from "../../git/settings.js";
import { isInside } from "../../platform/paths.js";
import { findProgram, shellWord } from "../../platform/programs.js";
import { removeTempDir, tempDirFor } from "../../platform/temp.js";
import { foreignWorktrees } from "../../policy/places-repository.js";
import { type CommandWatch, NOTHING_OBSERVED } from "../command-watch.js";
import { combineWatches, type SandboxService } from "../service.js";
import type { Site, View } from "../view.js";
import { applyConfigEdit } from "./config-edit.js";
import { type ConfigRequest, ConfigServer } from "./config-server.js";
import { guardRepositories } from "./guard.js";
import { watchIgnoreFiles } from "./ignore-watch.js";
import { clearLeftoverMarks } from "./leftover-marks.js";
import {
  areTracked,
  type CheckoutMasks,
  liveConfiguration,
  masksIn,
  showMaskSettings,
  showPlaceholders,
} from "./masks.js";
import { PlantedCodeWatch } from "./planted-code.js";

const SCRIPTS = realpathSync(fileURLToPath(new URL("inside", import.meta.url)));

/** Git must not tidy away what belongs to worktrees that it cannot see, nor go on working after its command. */
const SETTINGS: Setting[] = [
  { key: "gc.auto", value: "0" },
  { key: "gc.reflogExpire", value: "never" },
  { key: "gc.reflogExpireUnreachable", value: "never" },
  { key: "gc.worktreePruneExpire", value: "never" },
  { key: "maintenance.auto", value: "false" },
];

/** Lets git work in one session's sandboxes, and keeps what it does there from making the user's git run a program. */
export class GitService implements SandboxService {
  readonly #scratch = tempDirFor();
  readonly #server = new ConfigServer(this.#scratch, (request) => this.#changeConfig(request));
  #site: Site | undefined;
  #guarded: readonly Repository[] = [];
  #masks: readonly CheckoutMasks[] = [];

  async prepare(view: View, site: Site): Promise<void> {
    const inside = folderIn(view);
    const masks = masksIn(view, site);
    const guarded = await guardRepositories(view, site);
    const includes: Setting[] = [];
    for (const [index, each] of masks.entries()) {
      if (view.canMount) await showPlaceholders(view, each, this.#scratch);
      includes.push(await showMaskSettings(view, each, `${inside}/masks${index}`));
    }
    view.show(`${inside}/scripts`, "read", SCRIPTS);
    view.substitute(`${inside}/config`, formatSettings([...SETTINGS, ...includes]));
    view.substitute(`${inside}/facts.sh`, await factsFor(site, masks));
    if (guarded.length > 0) view.show(`${inside}/socket`, "read", await this.#server.socket());
    [this.#site, this.#guarded, this.#masks] = [site, guarded, masks];
  }

  environment(env: Readonly<NodeJS.ProcessEnv>, view: View): NodeJS.ProcessEnv {
    const [wrapper, include] = [`${folderIn(view)}/scripts/bin`, shellWord(`include.path=${folderIn(view)}/config`)];
    // A terminal brings its variables along from an earlier sandbox.
    const { PATH = "", GIT_CONFIG_PARAMETERS: given = "" } = env;
    const isWanted = !PATH.split(path.delimiter).includes(wrapper) && findProgram("git", env) !== undefined;
    return {
      ...env,
      ...(!view.canMount && { WORKGATE_GIT_FILES: folderIn(view) }),
      ...(isWanted && PATH !== "" && { PATH: wrapper + path.delimiter + PATH }),
      // Git before 2.31 knows no GIT_CONFIG_COUNT.
      GIT_CONFIG_PARAMETERS: given.includes(include) ? given : `${given} ${include}`.trim(),
    };
  }

  async watch(site: Site, view: View): Promise<CommandWatch> {
    const marks = { collect: () => this.#clearMarks().then(() => NOTHING_OBSERVED) };
    return combineWatches([await PlantedCodeWatch.start(site, view), await watchIgnoreFiles(site, view), marks]);
  }

  async close(): Promise<void> {
    await this.#server.close();
    await this.#clearMarks().catch(() => {});
    await removeTempDir(this.#scratch);
  }

  async #clearMarks(): Promise<void> {
    for (const { repository } of this.#masks) {
      const isGuarded = this.#guarded.some(({ common }) => common === repository.common);
      const isInRoot = this.#site !== undefined && isInside(this.#site.root, repository.own);
      if (isGuarded || isInRoot) await clearLeftoverMarks(repository, this.#scratch);
    }
  }

  async #changeConfig({ gitDirectory, ...edit }: ConfigRequest): Promise<void> {
    // A worktree that this very command added is not among the guarded ones yet. Any but a sibling is accepted.
    const added = this.#guarded.find(({ common }) => common === commonOf(gitDirectory));
    const isOurs =
      added !== undefined && !this.#siblingsIn(added).includes(gitDirectory) && isRecordOf(added.common, gitDirectory);
    const repository =
      this.#guarded.find(({ own }) => own === gitDirectory) ?? (isOurs ? { ...added, own: gitDirectory } : undefined);
    if (repository === undefined) {
      throw new Error("this repository is read-only in the sandbox. The user can open it with policy.paths.writable");
    }
    await applyConfigEdit({ ...edit, repository, siblings: this.#siblingsIn(repository) }, this.#scratch);
  }

  #siblingsIn({ common }: Repository): string[] {
    if (!this.#site?.context.pinned) return [];
    const linked = foreignWorktrees(common, this.#site.root, this.#site.context).map(({ record }) => record);
    return this.#guarded.some(({ own }) => own === common) ? linked : [common, ...linked];
  }
}

/** Where a sandbox shows the wrapper and its files. inside/bin/git knows the usual path. */
function folderIn(view: View): string {
  return `${view.ownFolder}/git`;
}

/** What the wrapper needs to know, as assignments for a shell. */
async function factsFor({ context, root }: Site, masks: readonly CheckoutMasks[]): Promise<string> {
  const masked = masks.flatMap(({ paths }) => paths);
  const live = liveConfiguration(context.configFile) ?? "";
  return [
    `wg_node=${shellWord(process.execPath)}`,
    `wg_temp_dir=${shellWord(context.tempDir)}`,
    `wg_open=(${[root, ...context.otherRoots, context.tempDir].map(shellWord).join(" ")})`,
    `wg_masks=(${masked.map(shellWord).join(" ")})`,
    `wg_tracks_masks=${(await areTracked(masks)) ? "yes" : ""}`,
    `wg_live=${shellWord(masked.includes(live) ? live : "")}`,
    `wg_stash_mark=${context.pinned ? `${digestOf(context.ancestors[0]?.root ?? root, 12)}@workgate.invalid` : ""}`,
    "",
  ].join("\n");
}
