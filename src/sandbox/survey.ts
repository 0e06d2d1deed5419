import { accessSync, constants, type Dirent, lstatSync, readdirSync } from "node:fs";
import path from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { errnoOf, Failure } from "../errors.js";
import type { Confinement } from "../policy/confinement.js";
import { Exclusions } from "../policy/exclusions.js";
import { IGNORE_FILES } from "../policy/ignore-file.js";
import { wholeTurn } from "../time.js";
import { pacer } from "../time.js";
import { FolderWatch } from "./folder-watch.js";
import { identityOf, statsOf } from "./view.js";

const MOST_FOLDERS = { withSecrets: 200_000, without: 10_000 };
/** Masks cost more than linearly. */
const MOST_SECRETS = 1000;
const MOST_PROTECTED = 64;
/** With no secrets to find, a larger tree is looked over in the background, and not for every command. */
const SMALL_TREE = 200;
/** So few folders cost little to examine for every command, and leave the watches to larger trees. */
const UNWATCHED = 32;
const BACKGROUND_INTERVAL_MS = 5000;
/** A folder can change again within one tick of its disk's clock, so a listing this fresh is not relied on. */
const CLOCK_TICK_MS = { fine: 50, coarse: 2000 };

export interface Findings {
  readonly secrets: readonly string[];
  readonly ignoreFiles: readonly string[];
  /** The checkouts that were there at first. Those that the session makes or clones are its own to configure. */
  readonly checkouts: readonly string[];
}

interface Listing {
  readonly identity: string | undefined;
  readonly changed: number | undefined;
  readonly folders: readonly string[];
  readonly ignoreFiles: readonly string[];
  readonly isCheckout: boolean;
  readonly isLocked: boolean;
}

/** Finds what a sandbox must mask or protect. After the first time, it lists only the folders that have changed. */
export class Survey {
  readonly #confinement: Confinement;
  readonly #tops: readonly string[];
  readonly #hasSecrets: boolean;
  /** A secret stays one for as long as it exists, whatever a command does to the tree around it. */
  readonly #secrets = new Set<string>();
  readonly #watch = new FolderWatch();
  #listings = new Map<string, Listing>();
  #findings: Findings | undefined;
  #latest: Promise<unknown> = Promise.resolve();
  #upcoming: Promise<Findings> | undefined;
  /** Whether the last walk got to its end, so that the findings go with the listings. */
  #isComplete = false;
  #startedAt = 0;
  #shareTheLoop = pacer();

  constructor(confinement: Confinement, top: string) {
    this.#confinement = confinement;
    this.#hasSecrets = confinement.policy.exclude.secrets.some((list) => list.length > 0);
    const { readable, writable } = confinement.policy.paths;
    this.#tops = [top, ...(this.#hasSecrets ? readable : writable)];
  }

  async findings(): Promise<Findings> {
    if (this.#findings === undefined || this.#hasSecrets || this.#listings.size <= SMALL_TREE) return this.#refresh();
    if (Date.now() - this.#startedAt > BACKGROUND_INTERVAL_MS) this.#refresh(true).catch(() => {});
    return this.#findings;
  }

  close(): void {
    this.#watch.close();
  }

  /** A walk that began before the question may have missed a change, so the answer comes from the next one. */
  #refresh(inBackground = false): Promise<Findings> {
    this.#startedAt = Date.now();
    this.#upcoming ??= this.#latest.then(async () => {
      if (inBackground) await nextTurn();
      this.#upcoming = undefined;
      if (this.#hasSecrets) await wholeTurn();
      this.#watch.beginRound();
      if (this.#findings === undefined || !this.#isUnchanged()) this.#findings = await this.#walk();
      return this.#findings;
    });
    this.#latest = this.#upcoming.catch(() => {});
    return this.#upcoming;
  }

  /** The usual case, answered without a walk where few folders need examining. */
  #isUnchanged(): boolean {
    if (!this.#isComplete) return false;
    let examined = 0;
    for (const [folder, listing] of this.#listings) {
      if (this.#watch.isQuiet(folder)) continue;
      if (++examined > 2 * SMALL_TREE || !this.#isCurrent(folder, listing)) return false;
    }
    return true;
  }

  async #walk(): Promise<Findings> {
    this.#isComplete = false;
    const matcher = this.#hasSecrets ? new Exclusions(this.#confinement, "secrets") : undefined;
    const listings = new Map<string, Listing>();
    const pending = [...this.#tops];
    // Patterns count from each repository's top, so all below a new one is judged again, as below a swapped folder.
    const rejudged = new Set<string>();
    this.#shareTheLoop = pacer();
    for (const folder of pending) {
      if (listings.has(folder) || folder === this.#confinement.stateDir) continue;
      if (listings.size >= MOST_FOLDERS[matcher ? "withSecrets" : "without"]) {
        if (!matcher) break;
        // The old listings do not go with the renewed watches.
        this.#listings.clear();
        throw tooMuch(
          `would have to be looked for in more than ${MOST_FOLDERS.withSecrets} folders. Use a smaller root`,
        );
      }
      const known = this.#listings.get(folder);
      const isCurrent = known !== undefined && !rejudged.has(folder) && this.#isCurrent(folder, known);
      if (!isCurrent) this.#watch.renew(folder, this.#hasSecrets && listings.size >= UNWATCHED);
      const listing = isCurrent ? known : await this.#list(folder, matcher);
      const isNewTop =
        known !== undefined && (listing.identity !== known.identity || listing.isCheckout > known.isCheckout);
      for (const below of listing.folders) {
        pending.push(below);
        if (isNewTop || rejudged.has(folder)) rejudged.add(below);
      }
      listings.set(folder, listing);
      if (listings.size % 128 === 0) await this.#shareTheLoop();
    }
    this.#listings = listings;
    this.#watch.keepOnly(listings);
    const findings = this.#summarise();
    this.#isComplete = true;
    return findings;
  }

  #isCurrent(folder: string, { changed }: Listing): boolean {
    return this.#watch.isQuiet(folder) || (changed !== undefined && changed === changeTimeOf(folder));
  }

  async #list(folder: string, matcher: Exclusions | undefined): Promise<Listing> {
    const [identity, changed] = [identityOf(folder), changeTimeOf(folder)];
    const tick = (changed ?? 0) % 1000 === 0 ? CLOCK_TICK_MS.coarse : CLOCK_TICK_MS.fine;
    const isSettled = changed !== undefined && Date.now() - changed > tick;
    const entries = entriesOf(folder);
    const [folders, ignoreFiles]: [string[], string[]] = [[], []];
    for (const [index, entry] of (entries ?? []).entries()) {
      if (entry.name === ".git") continue;
      const place = path.join(folder, entry.name);
      if (matcher?.match(place, entry.isDirectory()) !== undefined) this.#secrets.add(place);
      else if (IGNORE_FILES.includes(entry.name)) ignoreFiles.push(place);
      else if (entry.isDirectory() && (matcher || entry.name !== "node_modules")) folders.push(place);
      if (index % 128 === 0) await this.#shareTheLoop();
    }
    const isCheckout = entries?.some(({ name }) => name === ".git") ?? false;
    return { identity, changed: isSettled ? changed : undefined, folders, ignoreFiles, isCheckout, isLocked: !entries };
  }

  #summarise(): Findings {
    for (const secret of this.#secrets) if (!statsOf(secret)) this.#secrets.delete(secret);
    const [secrets, ignoreFiles, checkouts]: [string[], string[], string[]] = [[...this.#secrets], [], []];
    for (const [folder, listing] of this.#listings) {
      // What cannot be listed may hold a secret, and a command could unlock it.
      if (listing.isLocked && this.#hasSecrets) secrets.push(folder);
      if (listing.isCheckout) checkouts.push(folder);
      if (listing.ignoreFiles.length > 0) ignoreFiles.push(...listing.ignoreFiles);
    }
    if (secrets.length > MOST_SECRETS) {
      throw tooMuch(`match ${secrets.length} files, and ${MOST_SECRETS} can be masked. Name their folders instead`);
    }
    return {
      secrets,
      ignoreFiles: ignoreFiles.slice(0, MOST_PROTECTED),
      checkouts: this.#findings?.checkouts ?? checkouts.slice(0, MOST_PROTECTED),
    };
  }
}

function changeTimeOf(folder: string): number | undefined {
  try {
    return lstatSync(folder).ctimeMs;
  } catch {
    return undefined;
  }
}

/** `undefined` if the folder is there but cannot be examined. */
function entriesOf(folder: string): Dirent[] | undefined {
  try {
    const entries = readdirSync(folder, { withFileTypes: true });
    accessSync(folder, constants.X_OK);
    return entries;
  } catch (error) {
    return ["ENOENT", "ENOTDIR"].includes(errnoOf(error) ?? "") ? [] : undefined;
  }
}

function tooMuch(why: string): Failure {
  return new Failure("sandbox_unavailable", `The patterns in policy.exclude.secrets ${why}.`);
}
