import fs from "node:fs";
import { readdir } from "node:fs/promises";
import path from "node:path";
import { errnoOf, Failure, messageOf } from "../errors.js";
import type { Log } from "../telemetry/log.js";
import { readIfPresent, writePrivateFile } from "./files.js";
import { withFileLock } from "./lock.js";
import { type Change, type Format, parseDocument, type Store, type Versioned } from "./store.js";

/** A file this young may be replaced again without its times showing it, so it is read each time. */
const SETTLED_MS = 2000;
const DOCUMENT = /^[\da-f]+\.json$/;
const DEBRIS_MS: Readonly<Record<string, number>> = {
  ".tmp": 3600_000,
  ".lock": 3600_000,
  ".damaged": 30 * 86_400_000,
};

/** One file for each document, under the state directory. Reads are synchronous: the files are tiny, and order matters. */
export class FileStore implements Store {
  private readonly stamps = new WeakMap<Versioned, { ino: number; ctimeMs: number }>();

  constructor(
    private readonly stateDir: string,
    private readonly log: Log,
  ) {}

  async get<T extends Versioned>(format: Format<T>, key: string, known?: T): Promise<T | undefined> {
    const file = this.fileOf(format, key);
    try {
      const found = this.read(format, file, known);
      return found === "damaged" ? await this.update(format, key, (current) => current) : found;
    } catch (error) {
      throw asStoreFailure(error, "read");
    }
  }

  async update<T extends Versioned>(format: Format<T>, key: string, change: Change<T>): Promise<T | undefined> {
    const file = this.fileOf(format, key);
    try {
      return await withFileLock(file, async () => {
        const found = this.read(format, file);
        if (found === "damaged") this.setAside(file);
        const current = found === "damaged" ? undefined : found;
        const next = change(current);
        if (next === current) return current;
        if (next === undefined) fs.rmSync(file, { force: true });
        else await writePrivateFile(file, `${JSON.stringify(next)}\n`);
        return next;
      });
    } catch (error) {
      throw asStoreFailure(error, "written");
    }
  }

  /** It also clears away what dead writers left, and damaged files once they are old. */
  async keys(format: Format<Versioned>): Promise<string[]> {
    const shelf = path.join(this.stateDir, format.shelf);
    const keys: string[] = [];
    // A shelf may hold a hundred thousand files, so it is not read on the event loop.
    const names = await readdir(shelf).catch((error: unknown) => {
      if (errnoOf(error) === "ENOENT") return [];
      throw asStoreFailure(error, "read");
    });
    for (const name of names) {
      if (DOCUMENT.test(name)) keys.push(name.slice(0, -".json".length));
      else removeIfDebris(path.join(shelf, name));
    }
    return keys.sort();
  }

  async ready(): Promise<boolean> {
    return true;
  }

  async close(): Promise<void> {}

  private fileOf({ shelf }: Format<Versioned>, key: string): string {
    return `${this.stateDir}${path.sep}${shelf}${path.sep}${key}.json`;
  }

  private read<T extends Versioned>(format: Format<T>, file: string, known?: T): T | "damaged" | undefined {
    const stats = fs.statSync(file, { throwIfNoEntry: false });
    if (!stats) return undefined;
    if (!stats.isFile()) return "damaged";
    const stamp = known && this.stamps.get(known);
    if (stamp?.ino === stats.ino && stamp.ctimeMs === stats.ctimeMs) return known;
    const text = readIfPresent(file);
    if (text === undefined) return undefined;
    const document = parseDocument(format, text, file);
    if (!document) return "damaged";
    if (Date.now() - stats.ctimeMs > SETTLED_MS) this.stamps.set(document, { ino: stats.ino, ctimeMs: stats.ctimeMs });
    return document;
  }

  private setAside(file: string): void {
    fs.renameSync(file, `${file}.damaged`);
    this.log.error("A state file is damaged, and was set aside", { file: `${file}.damaged` });
  }
}

function removeIfDebris(file: string): void {
  const ms = DEBRIS_MS[path.extname(file)];
  if (ms === undefined) return;
  const stats = fs.lstatSync(file, { throwIfNoEntry: false });
  if (stats?.isFile() && Date.now() - stats.ctimeMs > ms) fs.rmSync(file, { force: true });
}

function asStoreFailure(error: unknown, verb: string): unknown {
  if (!(error instanceof Error && "syscall" in error)) return error;
  return new Failure(
    "io_error",
    `workgate's state could not be ${verb}, and nothing was changed (${messageOf(error)}). The user should check the disk.`,
  );
}
