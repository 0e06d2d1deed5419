import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { readFile } from "node:fs/promises";
import path from "node:path";
import { messageOf } from "../errors.js";
import { attempt } from "../platform/files.js";
import { isOutOfDescriptors, releaseDescriptors, takeDescriptors } from "../platform/headroom.js";
import { isInside } from "../platform/paths.js";
import { ensurePrivateDirectory, namesIn } from "./files.js";
import type { AuditEntry, AuditFacts } from "../telemetry/audit-entry.js";
import type { Events } from "../telemetry/events.js";
import type { Log } from "../telemetry/log.js";

export const FACT_LISTS = ["changedSettings", "setAside", "hosts", "refusedHosts"] as const;
const MAX_FACTS_IN_LIST = 100;

/** The lists of both, and otherwise the later one's values. */
export function mergeFacts(earlier: AuditFacts, later: AuditFacts): AuditFacts {
  const lists = FACT_LISTS.map((name) => {
    const all = [...new Set([...(earlier[name] ?? []), ...(later[name] ?? [])])];
    return [name, all.length > 0 ? all.slice(0, MAX_FACTS_IN_LIST) : undefined] as const;
  });
  return { ...earlier, ...later, ...Object.fromEntries(lists) };
}

/** It sorts after the rotated files, whose names begin with a digit. */
const CURRENT_FILE = "current.jsonl";
const MAX_FILE_BYTES = 8 << 20;
const MAX_FILES = 16;
/** Another gateway may write to the file or rotate it, so it is looked at this often while it is open. */
const RECHECK_MS = 50;

interface OpenFile {
  readonly descriptor: number;
  readonly inode: number;
  readonly timer: NodeJS.Timeout;
  size: number;
  sizeAtLastCheck: number;
}

/** One line for each tool call. Every gateway with this state directory appends to the same file. */
export class Audit {
  private readonly directory: string;
  private readonly currentFile: string;
  private open: OpenFile | undefined;
  /** Held while the file is not, since calls go on when no descriptor is left and their lines must still be written. */
  private reserve = takeDescriptors(1);
  private isClosed = false;
  private failing = false;
  private unwritten = "";
  /** Settles once every line so far is with the system, and so outlasts the process. */
  written = Promise.resolve();

  constructor(
    stateDir: string,
    private readonly log: Log,
    private readonly events?: Events,
  ) {
    this.directory = path.join(stateDir, "audit");
    this.currentFile = path.join(this.directory, CURRENT_FILE);
  }

  /** Calls whose answers came together share one write. */
  write(entry: AuditEntry): void {
    if (this.unwritten === "") this.written = Promise.resolve().then(() => this.flush());
    this.unwritten += `${JSON.stringify(entry)}\n`;
    this.events?.emit("call", entry);
  }

  /** Lines that cannot be written are lost, and that is logged once: a full disk does not stop calls. */
  private flush(): void {
    const lines = this.unwritten;
    this.unwritten = "";
    try {
      this.append(lines);
      this.failing = false;
    } catch (error) {
      this.closeFile();
      if (!this.failing)
        this.log.error("The audit cannot be written", { directory: this.directory, reason: messageOf(error) });
      this.failing = true;
    }
  }

  /** Lets go of every descriptor. A line that comes later is still written. */
  close(): void {
    this.isClosed = true;
    this.closeFile();
    releaseDescriptors(this.reserve.splice(0));
  }

  private closeFile(): void {
    const { open } = this;
    this.open = undefined;
    clearInterval(open?.timer);
    if (open) attempt(() => fs.closeSync(open.descriptor));
    if (!this.isClosed && this.reserve.length === 0) this.reserve = takeDescriptors(1);
  }

  /** The last `count` entries, oldest first. Damaged lines are passed over. */
  async read(count: number, filter: AuditFilter = {}): Promise<AuditEntry[]> {
    await this.written;
    // Looking for this text first saves parsing most lines.
    const mark = filter.session === undefined ? "" : `"session":${JSON.stringify(filter.session)},`;
    const entries: AuditEntry[] = [];
    for (const name of this.files().reverse()) {
      const text = await readFile(path.join(this.directory, name), "utf8").catch((error: unknown) => {
        // A file that has gone or is damaged is passed over, but this one is sound, and the answer would lack its lines.
        if (isOutOfDescriptors(error)) throw error;
        return "";
      });
      for (const line of text.includes(mark) ? text.split("\n").reverse() : []) {
        if (entries.length >= count) return entries.reverse();
        if (line.includes(mark)) entries.push(...parseLine(line).filter((entry) => passes(entry, filter)));
      }
    }
    return entries.reverse();
  }

  /** Gives a function that gives the entries which any gateway has written since it was last called. */
  tail(): () => AuditEntry[] {
    let { ino, size: offset } = this.currentStats() ?? { ino: -1, size: 0 };
    return () => {
      const now = this.currentStats();
      if (!now || (now.ino === ino && now.size === offset)) return [];
      // A file keeps its inode when it is rotated.
      const files = this.files().map((name) => path.join(this.directory, name));
      const known = files.findLastIndex((file) => fs.statSync(file, { throwIfNoEntry: false })?.ino === ino);
      return files.slice(known).flatMap((file, index) => {
        const descriptor = fs.openSync(file, "r");
        const stats = fs.fstatSync(descriptor);
        const start = index === 0 && known >= 0 && offset <= stats.size ? offset : 0;
        const bytes = Buffer.alloc(stats.size - start);
        fs.readSync(descriptor, bytes, 0, bytes.length, start);
        fs.closeSync(descriptor);
        const end = bytes.lastIndexOf("\n") + 1;
        [ino, offset] = [stats.ino, start + end];
        return bytes.toString("utf8", 0, end).split("\n").flatMap(parseLine);
      });
    };
  }

  private append(lines: string): void {
    let text = lines;
    if (this.open === undefined) {
      ensurePrivateDirectory(this.directory);
      releaseDescriptors(this.reserve.splice(0));
      const descriptor = fs.openSync(this.currentFile, "a+", 0o600);
      const { ino: inode, size } = fs.fstatSync(descriptor);
      const timer = setInterval(() => this.recheck(), RECHECK_MS).unref();
      this.open = { descriptor, inode, timer, size, sizeAtLastCheck: size };
      const last = Buffer.from("\n");
      if (size > 0) fs.readSync(descriptor, last, 0, 1, size - 1);
      // A line that a crash or a full disk cut short must not swallow the next.
      if (last[0] !== 0x0a) text = `\n${lines}`;
    }
    fs.writeFileSync(this.open.descriptor, text);
    if ((this.open.size += Buffer.byteLength(text)) < MAX_FILE_BYTES) return;
    this.closeFile();
    if ((this.currentStats()?.size ?? 0) >= MAX_FILE_BYTES) this.rotate();
  }

  /** Opening the file delays a call, so it stays open while lines keep coming and nobody else touches it. */
  private recheck(): void {
    const { open } = this;
    const stats = open && open.size > open.sizeAtLastCheck ? attempt(() => this.currentStats()) : undefined;
    if (open && stats?.ino === open.inode && stats.size === open.size) open.sizeAtLastCheck = open.size;
    else this.closeFile();
  }

  private currentStats(): fs.Stats | undefined {
    return fs.statSync(this.currentFile, { throwIfNoEntry: false });
  }

  private rotate(): void {
    const name = `${new Date().toISOString().replace(/\D/g, "")}-${randomBytes(3).toString("hex")}.jsonl`;
    fs.renameSync(this.currentFile, path.join(this.directory, name));
    for (const old of this.files().slice(0, 1 - MAX_FILES)) fs.rmSync(path.join(this.directory, old), { force: true });
  }

  private files(): string[] {
    return namesIn(this.directory)
      .filter((name) => name.endsWith(".jsonl"))
      .sort();
  }
}

export interface AuditFilter {
  readonly session?: string | undefined;
  readonly sessionStart?: number | undefined;
  /** A real path. Calls in the folders below it count too. */
  readonly dir?: string | undefined;
}

export function passes(entry: AuditEntry, { session, sessionStart, dir }: AuditFilter): boolean {
  if (session !== undefined && entry.session !== session) return false;
  if (sessionStart !== undefined && entry.sessionStart !== sessionStart) return false;
  return dir === undefined || (typeof entry.workingDir === "string" && isInside(dir, entry.workingDir));
}

function parseLine(line: string): AuditEntry[] {
  try {
    return line.startsWith("{") ? [JSON.parse(line) as AuditEntry] : [];
  } catch {
    return [];
  }
}
