import { accessSync, constants, type Dirent, readdirSync } from "node:fs";
import path from "node:path";
import { sharedRun } from "../async/shared-run.js";
import { pacer, wholeTurn } from "../async/time.js";
import { errnoOf, Failure } from "../errors.js";
import { looksLikeGitDirectory } from "../git/repository.js";
import { hasEntry, identityOf, statsOf } from "../platform/files.js";
import { isInside } from "../platform/paths.js";
import type { CallContext } from "../policy/context.js";
import { Exclusions } from "../policy/exclusions.js";
import { IGNORE_FILES } from "../policy/ignore-file.js";
import { repositoryPlaces } from "../policy/places-repository.js";
import { isProjectSettings } from "../policy/project-settings.js";
import { FolderWatch, versionOf } from "./folder-watch.js";

const MAX_FOLDERS = { withSecrets: 200_000, without: 10_000 };
/** Masks cost more than linearly. */
const MAX_SECRETS = 1000;
const MAX_PROTECTED = 64;
/** Examining more folders than this in one go would hold up other sessions, so it is left to a walk. */
const MAX_EXAMINED_AT_ONCE = 400;
/** So few folders cost little to examine for every command, and leave the watches to larger trees. */
const UNWATCHED = 4;
const LINKING_LOCKFILES = ["pnpm-lock.yaml", "bun.lock", "bun.lockb"];

export interface Findings {
  readonly secrets: readonly string[];
  readonly ignoreFiles: readonly string[];
  /** Agents' and editors' project settings. */
  readonly projectSettings: readonly string[];
  /** The folders that hold a `.git`. */
  readonly checkouts: readonly string[];
  /** Those that were there at first. What the session makes or clones, it must also be able to move and remove. */
  readonly firstCheckouts: readonly string[];
  /** The folders that git could take for a repository by themselves, as it does a bare one. */
  readonly gitDirectories: readonly string[];
  /** The virtual environments, and each `node_modules` that pnpm or Bun fills. */
  readonly packageFolders: readonly string[];
  /** Sees every change made before the call. If a command has made the scan fail, these findings come back. */
  again(): Promise<Findings>;
}

interface Listing {
  readonly identity: string | undefined;
  readonly version: string | undefined;
  readonly folders: readonly string[];
  readonly ignoreFiles: readonly string[];
  readonly projectSettings: readonly string[];
  readonly packageFolders: readonly string[];
  readonly isCheckout: boolean;
  readonly isGitDirectory: boolean;
  readonly isLocked: boolean;
}

/** Finds what a sandbox must mask, protect or watch. After the first time, it lists only the folders that have changed. */
export class TreeScanner {
  readonly #context: CallContext;
  readonly #top: string;
  readonly #hasSecrets: boolean;
  /** A secret stays one for as long as it exists, whatever a command does to the tree around it. */
  readonly #secrets = new Set<string>();
  readonly #watch = new FolderWatch();
  #listings = new Map<string, Listing>();
  #findings: Findings | undefined;
  /** Where the last walk began, if it got to its end, so that the findings go with the listings. */
  #walkedTops: string | undefined;
  #letOthersRun = pacer();

  constructor(context: CallContext, top: string) {
    this.#context = context;
    this.#hasSecrets = context.policy.exclude.secrets.some((list) => list.length > 0);
    this.#top = top;
  }

  close(): void {
    this.#watch.close();
  }

  readonly findings = sharedRun(async (): Promise<Findings> => {
    await wholeTurn();
    this.#watch.beginRound();
    const tops = this.#tops();
    if (this.#findings === undefined || !this.#isUnchanged(tops)) this.#findings = await this.#walk(tops);
    return this.#findings;
  });

  /** Secrets count wherever a command can read, and the rest wherever it can write. */
  #tops(): string[] {
    const { root = this.#top, otherRoots, policy } = this.#context;
    if (!this.#hasSecrets) return [this.#top, ...otherRoots, ...policy.paths.writable];
    const places = [root, ...otherRoots].flatMap((each) => repositoryPlaces(each, this.#context));
    const worktrees = places.map((place) => place.path).filter((place) => hasEntry(place, ".git"));
    return [this.#top, ...otherRoots, ...policy.paths.readable, ...worktrees];
  }

  /** A child's root, or a narrowed grant, may lie in a secret folder, whose mask leaves such a place showing. */
  #narrowedPlaces(): string[] {
    const { root = this.#top, policy } = this.#context;
    const configured = Object.values(policy.layers[0]?.paths ?? {}).flat();
    const isNarrowed = (grant: string): boolean =>
      !configured.includes(grant) && configured.some((wide) => isInside(wide, grant));
    return [root, ...policy.paths.readable.filter(isNarrowed)];
  }

  /** The usual case, answered without a walk where few folders need examining. */
  #isUnchanged(tops: readonly string[]): boolean {
    if (this.#walkedTops !== tops.join("\0")) return false;
    const { doubtful } = this.#watch;
    return (
      doubtful.size <= MAX_EXAMINED_AT_ONCE &&
      [...doubtful].every((folder) => this.#isCurrent(folder, this.#listings.get(folder)))
    );
  }

  async #walk(tops: readonly string[]): Promise<Findings> {
    this.#walkedTops = undefined;
    const matcher = this.#hasSecrets ? new Exclusions(this.#context, "secrets") : undefined;
    const listings = new Map<string, Listing>();
    const pending = [...tops];
    for (const place of this.#narrowedPlaces()) if (matcher?.match(place, true) !== undefined) this.#secrets.add(place);
    // Patterns count from each repository's top, so all below a new one is judged again, as below a swapped folder.
    const rejudged = new Set<string>();
    this.#letOthersRun = pacer();
    for (const folder of pending) {
      if (listings.has(folder) || folder === this.#context.stateDir) continue;
      if (listings.size >= MAX_FOLDERS[matcher ? "withSecrets" : "without"]) {
        if (!matcher) break;
        // The old listings do not go with the renewed watches.
        this.#listings.clear();
        throw tooMuch(
          `would have to be looked for in more than ${MAX_FOLDERS.withSecrets} folders. Use a smaller root`,
        );
      }
      const known = this.#listings.get(folder);
      const isCurrent = known !== undefined && !rejudged.has(folder) && this.#isCurrent(folder, known);
      if (!isCurrent) this.#watch.renew(folder, listings.size >= UNWATCHED);
      const listing = isCurrent ? known : await this.#list(folder, matcher);
      const isNewTop =
        known !== undefined && (listing.identity !== known.identity || listing.isCheckout > known.isCheckout);
      for (const below of listing.folders) {
        pending.push(below);
        if (isNewTop || rejudged.has(folder)) rejudged.add(below);
      }
      listings.set(folder, listing);
      if (listings.size % 128 === 0) await this.#letOthersRun();
    }
    this.#listings = listings;
    this.#watch.keepOnly(listings);
    const findings = this.#summarise();
    this.#walkedTops = tops.join("\0");
    return findings;
  }

  #isCurrent(folder: string, listing: Listing | undefined): boolean {
    return this.#watch.isQuiet(folder) || (listing?.version !== undefined && listing.version === versionOf(folder));
  }

  async #list(folder: string, matcher: Exclusions | undefined): Promise<Listing> {
    const [identity, version] = [identityOf(folder), versionOf(folder)];
    const entries = entriesOf(folder);
    const [folders, ignoreFiles, projectSettings]: [string[], string[], string[]] = [[], [], []];
    for (const [index, entry] of (entries ?? []).entries()) {
      if (entry.name === ".git") continue;
      const place = path.join(folder, entry.name);
      if (matcher?.match(place, entry.isDirectory()) !== undefined) this.#secrets.add(place);
      else if (IGNORE_FILES.includes(entry.name)) ignoreFiles.push(place);
      else if (entry.isDirectory() && (matcher || entry.name !== "node_modules")) folders.push(place);
      else if (mayBeSettings(entry) && isProjectSettings(place)) projectSettings.push(place);
      if (index % 128 === 0) await this.#letOthersRun();
    }
    const has = (wanted: string): boolean => entries?.some(({ name }) => name === wanted) ?? false;
    const isGitDirectory = looksLikeGitDirectory(has);
    const packageFolders = has("pyvenv.cfg") ? [folder] : [];
    if (has("node_modules") && LINKING_LOCKFILES.some(has)) packageFolders.push(path.join(folder, "node_modules"));
    const kind = { packageFolders, isCheckout: has(".git"), isGitDirectory, isLocked: !entries };
    return { identity, version, folders, ignoreFiles, projectSettings, ...kind };
  }

  #summarise(): Findings {
    for (const secret of this.#secrets) if (!statsOf(secret)) this.#secrets.delete(secret);
    const listings = [...this.#listings];
    const foldersWhere = (has: (listing: Listing) => boolean): string[] =>
      listings.filter(([, listing]) => has(listing)).map(([folder]) => folder);
    // What cannot be listed may hold a secret, and a command could unlock it.
    const secrets = [...this.#secrets, ...foldersWhere(({ isLocked }) => isLocked && this.#hasSecrets)];
    const checkouts = foldersWhere(({ isCheckout }) => isCheckout);
    if (secrets.length > MAX_SECRETS) {
      throw tooMuch(`match ${secrets.length} files, and ${MAX_SECRETS} can be masked. Name their folders instead`);
    }
    const findings: Findings = {
      secrets,
      ignoreFiles: listings.flatMap(([, listing]) => listing.ignoreFiles),
      projectSettings: listings.flatMap(([, listing]) => listing.projectSettings),
      packageFolders: listings.flatMap(([, listing]) => listing.packageFolders),
      checkouts,
      firstCheckouts: this.#findings?.firstCheckouts ?? checkouts.slice(0, MAX_PROTECTED),
      gitDirectories: foldersWhere(({ isGitDirectory }) => isGitDirectory),
      again: () => this.findings().catch(() => findings),
    };
    // Most changes to a tree leave these as they were, and the plan that was made from them can then stay.
    return JSON.stringify(findings) === JSON.stringify(this.#findings) && this.#findings ? this.#findings : findings;
  }
}

/** A quick test that spares most files the full one. */
function mayBeSettings(entry: Dirent): boolean {
  return entry.isSymbolicLink() || /\.(jsonc?|toml|md|[cm]?[jt]s|code-workspace|env)$/i.test(entry.name);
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
