import fs from "node:fs";
import { readdir } from "node:fs/promises";
import path from "node:path";
import { KeyedMutex } from "../async/keyed-mutex.js";
import { errnoOf, Failure, messageOf } from "../errors.js";
import { isOutOfDescriptors, OUT_OF_DESCRIPTORS, releaseDescriptors, takeDescriptors } from "../platform/headroom.js";
import type { Log } from "../telemetry/log.js";
import { isDiskFull, readIfPresent, removeFile, writePrivateFile } from "./files.js";
import { withFileLock } from "./lock.js";
import { type Change, type Format, parseDocument, type Store, type Versioned } from "./store.js";

/** A file this young may be replaced again without its times showing it, so it is read each time. */
const SETTLED_MS = 2000;
const RESERVE = 4;
const DOCUMENT = /^[\da-f]+\.json$/;
const DEBRIS_MS: Readonly<Record<string, number>> = {
  ".tmp": 3600_000,
  ".lock": 3600_000,
  ".damaged": 30 * 86_400_000,
};

/** One file for each document, under the state directory. Reads are synchronous: the files are tiny, and order matters. */
export class FileStore implements Store {
  /** Held from the first use of a vital format, so that its documents can be deleted when no descriptor is left. */
  private reserve: number[] | undefined;
  private readonly retries = new KeyedMutex();
  private isClosed = false;
  private readonly stamps = new WeakMap<Versioned, { ino: number; ctimeMs: number }>();

  constructor(
    private readonly stateDir: string,
    private readonly log: Log,
  ) {}

  async get<T extends Versioned>(format: Format<T>, key: string, known?: T): Promise<T | undefined> {
    const file = this.fileOf(format, key);
    let found: T | "damaged" | undefined;
    try {
      found = this.read(format, file, known);
    } catch (error) {
      found = await this.retry(error, file, "read", () => this.read(format, file, known));
    }
    if (found && format.isVital && !this.reserve) this.fillReserve();
    return found === "damaged" ? this.update(format, key, (current) => current) : found;
  }

  async update<T extends Versioned>(format: Format<T>, key: string, change: Change<T>): Promise<T | undefined> {
    const file = this.fileOf(format, key);
    if (format.isVital) this.fillReserve();
    const apply = async (): Promise<T | undefined> => {
      const found = this.read(format, file);
      if (found === "damaged") this.setAside(file);
      const current = found === "damaged" ? undefined : found;
      const next = change(current);
      if (next === current) return current;
      if (next === undefined) await removeFile(file);
      else await writePrivateFile(file, `${JSON.stringify(next)}\n`);
      return next;
    };
    const attempt = (): Promise<T | undefined> => withFileLock(file, apply, { isOptionalOnFullDisk: true });
    return attempt().catch((error: unknown) => this.retry(error, file, "written", attempt));
  }

  /** It also clears away what dead writers left, and damaged files once they are old. */
  async keys(format: Format<Versioned>): Promise<string[]> {
    const collection = path.join(this.stateDir, format.collection);
    const keys: string[] = [];
    // A collection may hold a hundred thousand files, so it is not read on the event loop.
    const names = await readdir(collection).catch((error: unknown) =>
      errnoOf(error) === "ENOENT" ? [] : this.retry(error, collection, "read", () => readdir(collection)),
    );
    for (const name of names) {
      if (DOCUMENT.test(name)) keys.push(name.slice(0, -".json".length));
      else removeIfDebris(path.join(collection, name));
    }
    return keys.sort();
  }

  async ready(): Promise<boolean> {
    return true;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.releaseReserve();
  }

  /** Work that failed for want of descriptors has changed nothing, so it runs once more with those in reserve. */
  private async retry<T>(error: unknown, file: string, verb: string, work: () => T | Promise<T>): Promise<T> {
    if (!isOutOfDescriptors(error)) throw asStoreFailure(error, file, verb);
    return this.retries.run("", async () => {
      this.releaseReserve();
      try {
        return await work();
      } catch (again) {
        throw asStoreFailure(again, file, verb);
      } finally {
        if (this.reserve) this.fillReserve();
      }
    });
  }

  private fillReserve(): void {
    if (!this.isClosed)
      this.reserve = [...(this.reserve ?? []), ...takeDescriptors(RESERVE - (this.reserve?.length ?? 0))];
  }

  private releaseReserve(): void {
    releaseDescriptors(this.reserve?.splice(0) ?? []);
  }

  private fileOf({ collection }: Format<Versioned>, key: string): string {
    return `${this.stateDir}${path.sep}${collection}${path.sep}${key}.json`;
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

function asStoreFailure(error: unknown, file: string, verb: string): unknown {
  if (!(error instanceof Error && "syscall" in error)) return error;
  let cause = `${messageOf(error)}. The user should check the disk`;
  if (isOutOfDescriptors(error)) cause = OUT_OF_DESCRIPTORS;
  if (isDiskFull(error))
    cause = `its disk is full (${errnoOf(error)}). The user should free some space, or the host delete sessions`;
  return new Failure(
    "io_error",
    `workgate's state in ${file} could not be ${verb}, and nothing was changed: ${cause}.`,
  );
}
