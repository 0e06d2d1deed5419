import fs from "node:fs";
import path from "node:path";
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from "diff";
import type { Context } from "../agents/agent.js";
import type { Syntax } from "../agents/import/source.js";
import type { Config } from "../config/config.js";
import { secretsIn, secretsInArguments } from "../config/secrets.js";
import { errnoOf, messageOf } from "../errors.js";
import { realPathOrSame } from "../platform/real-path.js";
import { replaceFile } from "../builtin/disk/write.js";
import { ensurePrivateDirectory, namesIn, prepareStateDirectory, readIfPresent } from "../store/files.js";
import { withFileLock } from "../store/lock.js";
import { printable } from "../telemetry/printable.js";
import { redactValues } from "../telemetry/redact.js";
import { SettingsFile } from "./settings-file.js";

const MAX_RUNS_WITH_COPIES = 20;
/** Text that ends by naming a variable, in any agent's spelling. */
const PLACEHOLDER = /(\$\{[\w:.-]+\}|\{env:\w+\}|(^|[ =])\$[A-Z_]+)$/;

/** The files that one command reads and changes. Either all of the changes are written, or none. */
export class Transaction {
  readonly #files = new Map<string, SettingsFile>();
  readonly #records: SettingsFile[] = [];
  readonly #secrets: string[] = [];
  readonly #id = `${new Date().toISOString().replace(/[:.]/g, "-")}-${process.pid}`;

  /** Gives the same object for each name of one file. */
  open(file: string, syntax?: Syntax): SettingsFile {
    const known = this.#files.get(realPathOrSame(file));
    if (known) return known;
    const opened = new SettingsFile(file, syntax);
    this.#files.set(opened.realPath, opened);
    this.#secrets.push(...secretsInValue(opened.get([])));
    return opened;
  }

  /** Shows an agent its files as they are now. `main` is the one that gets workgate's entry. */
  contextFor(config: Config, main: SettingsFile): Context {
    return { config, main: main.source, read: (file) => this.open(file).source };
  }

  /** Opens a file of workgate's own, which is neither shown nor copied. */
  openRecord(file: string): SettingsFile {
    const record = new SettingsFile(file, "json");
    this.#records.push(record);
    return record;
  }

  /** The changed files, in the order in which they were opened and will be written. */
  get changed(): SettingsFile[] {
    return [...this.#files.values()].filter((file) => file.isChanged);
  }

  /** Copies hold credentials, so they lie in the state directory, which neither other users nor sessions can read. */
  copiesFolder(stateDir: string): string {
    return path.join(installsFolder(stateDir), "copies", this.#id);
  }

  copyOf(file: SettingsFile, stateDir: string): string {
    const number = [...this.#files.values()].indexOf(file);
    return path.join(this.copiesFolder(stateDir), `${number}-${path.basename(file.path)}`);
  }

  /** A unified diff, with credentials masked. */
  diff(): string {
    const files = this.changed;
    const secrets = [...this.#secrets, ...files.flatMap((file) => secretsInValue(file.get([])))];
    const options = { context: 2, headerOptions: FILE_HEADERS_ONLY };
    const patches = files.map(({ path: name, stats, bytes, originalText, text }) => {
      const [from, to] = [stats ? name : "/dev/null", bytes ? name : "/dev/null"];
      return createTwoFilesPatch(from, to, originalText, text, undefined, undefined, options);
    });
    return redactValues(patches.join(""), secrets).replace(/[^\n\t]+/g, printable);
  }

  /** A record is written first and deleted last, so that after a crash it still covers every change. */
  async commit(stateDir: string): Promise<void> {
    const records = this.#records.filter((record) => record.isChanged);
    const files = [...records.filter(({ bytes }) => bytes), ...this.changed, ...records.filter(({ bytes }) => !bytes)];
    if (files.length === 0) return;
    files.forEach(requireWritable);
    prepareStateDirectory(stateDir);
    await withFileLock(installsFolder(stateDir), async () => {
      const written: SettingsFile[] = [];
      try {
        files.forEach(requireUnchanged);
        for (const file of this.changed) await store(this.copyOf(file, stateDir), file.originalBytes, undefined);
        for (const file of files) {
          const { realPath, bytes, stats, becomesPrivate } = file;
          const like = stats && becomesPrivate ? withMode(stats, stats.mode & 0o700) : stats;
          await store(realPath, bytes, like).catch((error: unknown) => {
            throw new Error(`Cannot write ${file.path}: ${messageOf(error)}`);
          });
          written.push(file);
        }
      } catch (error) {
        for (const { realPath, originalBytes, stats } of written.reverse()) {
          const now = fs.statSync(realPath, { throwIfNoEntry: false });
          await store(realPath, originalBytes, now && withMode(now, stats?.mode ?? now.mode));
        }
        fs.rmSync(this.copiesFolder(stateDir), { recursive: true, force: true });
        throw new Error(`${messageOf(error).replace(/\.$/, "")}. Nothing was changed.`, { cause: error });
      }
      deleteOldCopies(installsFolder(stateDir));
    });
  }
}

/** Keeps the copies of the latest runs, and those from which `uninstall` would restore a file. */
function deleteOldCopies(installs: string): void {
  const records = namesIn(installs).filter((name) => name.endsWith(".json"));
  const texts = records.map((name) => readIfPresent(path.join(installs, name))).join();
  for (const run of namesIn(path.join(installs, "copies")).sort().slice(0, -MAX_RUNS_WITH_COPIES)) {
    if (!texts.includes(run)) fs.rmSync(path.join(installs, "copies", run), { recursive: true, force: true });
  }
}

export function installsFolder(stateDir: string): string {
  return path.join(stateDir, "installs");
}

/** Replaces a file in one step, with the mode and owner of `like`. A new one is private. Without bytes, it is deleted. */
async function store(file: string, bytes: Buffer | undefined, like: fs.Stats | undefined): Promise<void> {
  if (bytes === undefined) return fs.rmSync(file, { force: true });
  if (like) return replaceFile(realPathOrSame(file), bytes, like);
  createPrivateFile(file, bytes);
}

/** Never overwrites. The file is private, since servers' entries hold credentials sooner or later. */
export function createPrivateFile(file: string, bytes: Buffer | string): void {
  ensurePrivateDirectory(path.dirname(file));
  try {
    fs.writeFileSync(file, bytes, { flag: "wx", mode: 0o600, flush: true });
  } catch (error) {
    if (errnoOf(error) !== "EEXIST") fs.rmSync(file, { force: true });
    throw error;
  }
}

function withMode(stats: fs.Stats, mode: number): fs.Stats {
  return Object.assign(Object.create(stats) as fs.Stats, { mode });
}

function requireWritable({ path: name, isWritable }: SettingsFile): void {
  if (isWritable) return;
  throw new Error(
    `${name} is read-only, so nothing was changed. If another program manages it, make the changes that --dry-run shows there.`,
  );
}

/** A running agent may have saved its file since it was read. */
function requireUnchanged({ path: name, realPath, originalBytes }: SettingsFile): void {
  const isSame = fs.existsSync(realPath) ? originalBytes?.equals(fs.readFileSync(realPath)) : !originalBytes;
  if (!isSame) throw new Error(`Another program changed ${name} just now, so run this again`);
}

/** The credentials anywhere in a file's value. */
export function secretsInValue(value: unknown, key = ""): string[] {
  if (typeof value === "string") return secretsIn(key, value).filter((secret) => !PLACEHOLDER.test(secret));
  if (typeof value !== "object" || value === null) return [];
  const words = Array.isArray(value) ? secretsInArguments(value.filter((item) => typeof item === "string")) : [];
  return [
    ...words.filter((word) => !PLACEHOLDER.test(word)),
    ...Object.entries(value).flatMap(([name, member]) => secretsInValue(member, name)),
  ];
}
