import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { readFile } from "node:fs/promises";
import path from "node:path";
import { messageOf } from "../errors.js";
import { ensurePrivateDirectory, namesIn } from "../store/files.js";
import type { Log } from "./log.js";

export interface AuditEntry {
  readonly version: 1;
  readonly time: string;
  /** `null` if the call was refused before it had a session. */
  readonly session: string | null;
  /** Tells this session from others that have, or had, the same id. */
  readonly sessionStart: number | undefined;
  readonly workingDir: string | null;
  readonly tool: string;
  readonly decision: "allow" | "deny";
  /** `null` on success. */
  readonly code: string | null;
  readonly durationMs: number;
  readonly command?: string | undefined;
  readonly paths?: readonly string[] | undefined;
}

/** It sorts after the rotated files, whose names begin with a digit. */
const CURRENT = "current.jsonl";
const FILE_BYTES = 8 << 20;
const MOST_FILES = 16;
const FLUSH_MS = 50;
const FLUSH_CHARACTERS = 64 << 10;

/** One line for each tool call. Every gateway with this state directory appends to the same file. */
export class Audit {
  private readonly directory: string;
  private unwritten = "";
  private timer: NodeJS.Timeout | undefined;
  private failing = false;

  constructor(
    stateDir: string,
    private readonly log: Log,
  ) {
    this.directory = path.join(stateDir, "audit");
  }

  write(entry: AuditEntry): void {
    this.unwritten += `${JSON.stringify(entry)}\n`;
    if (this.unwritten.length >= FLUSH_CHARACTERS) this.flush();
    else this.timer ??= setTimeout(() => this.flush(), FLUSH_MS);
  }

  /** Lines that cannot be written are lost, and that is logged once: a full disk does not stop calls. */
  flush(): void {
    clearTimeout(this.timer);
    const text = this.unwritten;
    [this.timer, this.unwritten] = [undefined, ""];
    if (text === "") return;
    try {
      if (this.append(text) >= FILE_BYTES) this.rotate();
      this.failing = false;
    } catch (error) {
      if (!this.failing) this.log.error("The audit cannot be written", { reason: messageOf(error) });
      this.failing = true;
    }
  }

  /** The last `count` entries, oldest first. Damaged lines are passed over. */
  async read(count: number, only?: { session: string; sessionStart?: number }): Promise<AuditEntry[]> {
    this.flush();
    const mark = only
      ? `"session":${JSON.stringify(only.session)},${only.sessionStart ? `"sessionStart":${only.sessionStart},` : ""}`
      : "";
    const entries: AuditEntry[] = [];
    for (const name of this.files().reverse()) {
      const text = await readFile(path.join(this.directory, name), "utf8").catch(() => "");
      for (const line of text.includes(mark) ? text.split("\n").reverse() : []) {
        if (entries.length >= count) return entries.reverse();
        if (line.includes(mark)) entries.push(...parseLine(line));
      }
    }
    return entries.reverse();
  }

  /** Gives the file's size. */
  private append(text: string): number {
    ensurePrivateDirectory(this.directory);
    const descriptor = fs.openSync(path.join(this.directory, CURRENT), "a+", 0o600);
    try {
      const { size } = fs.fstatSync(descriptor);
      const last = Buffer.from("\n");
      if (size > 0) fs.readSync(descriptor, last, 0, 1, size - 1);
      // A line that a crash or a full disk cut short must not swallow the next.
      fs.writeFileSync(descriptor, last[0] === 0x0a ? text : `\n${text}`);
      return size + text.length;
    } finally {
      fs.closeSync(descriptor);
    }
  }

  private rotate(): void {
    const name = `${new Date().toISOString().replace(/\D/g, "")}-${randomBytes(3).toString("hex")}.jsonl`;
    fs.renameSync(path.join(this.directory, CURRENT), path.join(this.directory, name));
    for (const old of this.files().slice(0, 1 - MOST_FILES)) fs.rmSync(path.join(this.directory, old), { force: true });
  }

  private files(): string[] {
    return namesIn(this.directory)
      .filter((name) => name.endsWith(".jsonl"))
      .sort();
  }
}

function parseLine(line: string): AuditEntry[] {
  try {
    return line.startsWith("{") ? [JSON.parse(line) as AuditEntry] : [];
  } catch {
    return [];
  }
}
