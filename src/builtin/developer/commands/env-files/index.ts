import path from "node:path";
import { contentAtRealPath, statsOf } from "../../../../platform/files.js";
import { isInside } from "../../../../platform/paths.js";
import { textOf } from "../../../../platform/text.js";
import type { CallContext } from "../../../../policy/context.js";
import { Exclusions } from "../../../../policy/exclusions.js";
import { Places } from "../../../../policy/places.js";
import { realPathOrSame } from "../../../../platform/real-path.js";
import { versionOf } from "../../../../sandbox/folder-watch.js";
import { EnvFileFinder, holdsHome, PAUSE_FACTOR } from "./finder.js";
import { RedactingStream, SecretSet } from "./redactor.js";
import { secretsOfEnvFile } from "./values.js";

const MAX_TOPS = 256;
/** How many folders that may have changed are examined, from the top down, before anything goes on. */
const AWAITED_FOLDERS = { command: 1000, result: 200, chunk: 8 };
const PLACES_INTERVAL_MS = 5000;

/** Where a session's latest command could read. */
interface Scope {
  readonly context: CallContext;
  readonly sandboxed: boolean;
  readonly places: Places;
  readonly since: number;
}

/** The secrets in the excluded `.env` files that a session's commands can read, kept out of those commands' output. */
export class EnvSecrets {
  readonly #secrets = new SecretSet();
  /** By folder, least recently wanted first. */
  readonly #finders = new Map<string, EnvFileFinder>();
  /** The version of each file that was last looked at. */
  #versions = new Map<string, string | undefined>();
  #scope: Scope | undefined;
  #nextCheck = 0;
  #isClosed = false;

  get hasAny(): boolean {
    return !this.#secrets.isEmpty;
  }

  /** Call this before a command starts. */
  async prepare(context: CallContext, sandboxed: boolean): Promise<void> {
    const known = this.#scope;
    const keyOf = ({ root, otherRoots }: CallContext): string => [root, ...otherRoots].join("\0");
    const isCurrent =
      known?.sandboxed === sandboxed &&
      known.context.policy === context.policy &&
      keyOf(known.context) === keyOf(context) &&
      performance.now() - known.since < PLACES_INTERVAL_MS;
    if (!isCurrent && !this.#isClosed) {
      const places = new Places(context);
      this.#scope = { context, sandboxed, places, since: performance.now() };
      this.#versions.clear();
      for (const top of topsOf(places, context)) this.#addTop(top);
    }
    await this.refresh(AWAITED_FOLDERS.command);
  }

  /** Takes in the files that have been made or edited. */
  async refresh(awaited = AWAITED_FOLDERS.result): Promise<void> {
    const roots = this.#scope?.places.roots ?? [];
    await Promise.all([...this.#finders].map(([top, finder]) => finder.refresh(roots.includes(top) ? awaited : 0)));
    this.#readChanged();
  }

  /** For text that was passed on earlier, in case it holds a secret that has been found since. */
  redact(text: string): string {
    return this.#secrets.redact(text);
  }

  stream(emit: (chunk: Buffer) => void): RedactingStream {
    return new RedactingStream(() => this.#quickCheck(), emit);
  }

  close(): void {
    this.#isClosed = true;
    for (const finder of this.#finders.values()) finder.close();
    this.#finders.clear();
  }

  #addTop(top: string): void {
    const finder = this.#finders.get(top) ?? EnvFileFinder.open(top);
    this.#finders.delete(top);
    this.#finders.set(top, finder);
    for (const [oldest, unwanted] of this.#finders) {
      if (this.#finders.size <= MAX_TOPS) return;
      this.#finders.delete(oldest);
      unwanted.close();
    }
  }

  /** A file may be saved while a dev server runs, or by the very command that then prints it. */
  #quickCheck(): SecretSet {
    const began = performance.now();
    if (began < this.#nextCheck) return this.#secrets;
    for (const root of this.#scope?.places.roots ?? []) this.#finders.get(root)?.examineFirst(AWAITED_FOLDERS.chunk);
    this.#readChanged();
    this.#nextCheck = began + Math.min((performance.now() - began) * PAUSE_FACTOR, 20);
    return this.#secrets;
  }

  #readChanged(): void {
    if (!this.#scope) return;
    const versions = new Map<string, string | undefined>();
    for (const file of [...this.#finders.values()].flatMap(({ files }) => files)) {
      const real = statsOf(file)?.isSymbolicLink() ? realPathOrSame(file) : file;
      const version = versionOf(real);
      try {
        if ((version === undefined || version !== this.#versions.get(file)) && holdsSecrets(file, real, this.#scope)) {
          // Opening a named pipe, as password managers offer, would use it up.
          const content = statsOf(real)?.isFile() ? contentAtRealPath(real) : undefined;
          if (content === undefined) continue;
          for (const secret of secretsOfEnvFile(textOf(content))) this.#secrets.add(secret);
        }
        versions.set(file, version);
      } catch {
        // The exclusions cannot be read just now, and the file is tried again the next time.
      }
    }
    this.#versions = versions;
  }
}

/** The session's roots, last so that they stay, and the other folders that it can read: grants and sibling worktrees. */
function topsOf(places: Places, { tempDir }: CallContext): string[] {
  const open = places.table
    .filter((place) => place.access !== "hidden" && place.path !== tempDir)
    .map((place) => place.path);
  const isCovered = (place: string): boolean =>
    open.some((outer) => outer !== place && isInside(outer, place) && !holdsHome(outer));
  const others = open.filter((place) => !place.split(path.sep).includes(".git") && !isCovered(place));
  return [...others, ...places.roots];
}

/** What the sandbox hides is never read, or a command could test guesses at it by seeing what is replaced. */
function holdsSecrets(file: string, real: string, { context, sandboxed, places }: Scope): boolean {
  const matches = (kind: "all" | "secrets"): boolean => {
    const exclusions = new Exclusions(context, kind);
    return [file, real].some((name) => exclusions.match(name, false) !== undefined);
  };
  if (sandboxed && (places.accessTo(real) === "hidden" || matches("secrets"))) return false;
  try {
    return matches("all");
  } catch {
    // An ignore file that cannot be read excludes everything.
    return true;
  }
}
