import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { setImmediate as nextTurn } from "node:timers/promises";
import PQueue from "p-queue";
import { sharedRun } from "../async/shared-run.js";
import { errnoOf } from "../errors.js";
import { attempt } from "./files.js";

export interface ProcessEntry {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  /** When it started, in the system's own unit. With `pid` it tells a process from a later one of that number. */
  readonly started: string;
  /** The environment that it started with, in one piece, where that can be read. */
  readonly environment: string;
}

/** Reads some of the machine's processes. */
export type ProcessReader = () => Promise<ProcessEntry[]>;

const PROCESSES_PER_TURN = 64;
/** Each read holds a descriptor, and must leave the spare ones to commands. Node has no more threads for files anyway. */
const READS_AT_ONCE = 4;
export const hasProc = existsSync("/proc/self/stat");
const listsChildren = existsSync(`/proc/self/task/${process.pid}/children`);

/** The living processes of this machine, or none if out of descriptors. */
export const readProcessTable = sharedRun(() => (hasProc ? readFromProc() : readFromPs()).catch(() => []));

/**
 * These processes and all that descend from them, at a cost that does not grow with the machine's other processes.
 * Throws if they cannot be read. Linux only.
 */
export async function readProcessesBelow(tops: readonly number[], needsEnvironments = true): Promise<ProcessEntry[]> {
  if (!listsChildren) return withDescendants(await readFromProc(), ({ pid }) => tops.includes(pid));
  const pids = new Set(tops);
  const table: ProcessEntry[] = [];
  for (let from = 0; from < pids.size; ) {
    const batch = [...pids].slice(from, from + PROCESSES_PER_TURN);
    from += batch.length;
    // The tops come again, since they adopt the children of a process that ends meanwhile.
    for (const pid of [...batch.filter((each) => !tops.includes(each)), ...tops])
      for (const child of childrenOf(pid)) pids.add(child);
    const entries = batch.flatMap((pid) => readStat(pid) ?? []);
    table.push(...(needsEnvironments ? await withEnvironments(entries) : entries));
    if (batch.length === PROCESSES_PER_TURN) await nextTurn();
  }
  return table;
}

/** The entries that `isSeed` picks, and all that descend from them. */
export function withDescendants(
  table: readonly ProcessEntry[],
  isSeed: (entry: ProcessEntry) => boolean,
): ProcessEntry[] {
  const children = new Map<number, ProcessEntry[]>(table.map(({ pid }) => [pid, []]));
  for (const entry of table) children.get(entry.parent)?.push(entry);
  const found = new Set(table.filter(isSeed));
  for (const { pid } of found) for (const child of children.get(pid) ?? []) found.add(child);
  return [...found];
}

export async function commandLineOf(pid: number): Promise<string> {
  const line = hasProc ? await readProc(pid, "cmdline") : await ps("-ww", "-o", "command=", "-p", String(pid));
  return line.replaceAll("\0", " ").trim();
}

/** A process's id and group as the commands in its sandbox know them. Outside a sandbox they are the usual ones. */
export async function localIdsOf({ pid, group }: ProcessEntry): Promise<{ pid: number; group: number }> {
  const status = (hasProc && attempt(() => readFileSync(`/proc/${pid}/status`, "utf8"))) || "";
  const inner = (name: string): number => Number(new RegExp(`^${name}:\\t\\d+\\t(\\d+)`, "m").exec(status)?.[1]);
  return inner("NSpid") ? { pid: inner("NSpid"), group: inner("NSpgid") } : { pid, group };
}

/** The bytes of memory that each process has to itself. With `isExact`, which costs more, what several share is split. */
export async function memoryOf(pids: readonly number[], isExact: boolean): Promise<Map<number, number>> {
  if (!hasProc) return memoryFromPs(pids);
  const sizes = new Map<number, number>();
  for (const pid of pids) {
    const exact = isExact
      ? bytesIn(await readProc(pid, "smaps_rollup"), /^(?:Pss_Anon|Pss_Shmem|SwapPss):\s*(\d+)/gm)
      : 0;
    sizes.set(pid, exact || bytesIn(await readProc(pid, "status"), /^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)/gm));
  }
  return sizes;
}

/** For systems without /proc. It counts shared memory once for each process. */
export async function memoryFromPs(pids: readonly number[]): Promise<Map<number, number>> {
  const text = pids.length === 0 ? "" : await ps("-o", "pid=,rss=", "-p", pids.join(","));
  return new Map([...text.matchAll(/^ *(\d+) +(\d+)/gm)].map(([, pid, size]) => [Number(pid), Number(size) * 1024]));
}

function bytesIn(text: string, kibibytes: RegExp): number {
  return [...text.matchAll(kibibytes)].reduce((sum, [, size]) => sum + Number(size) * 1024, 0);
}

async function readFromProc(): Promise<ProcessEntry[]> {
  const pids = readdirSync("/proc").map(Number).filter(Boolean);
  const ourStart = Number(readStat(process.pid)?.started);
  const table: ProcessEntry[] = [];
  for (let from = 0; from < pids.length; from += PROCESSES_PER_TURN) {
    // What is older than this process cannot descend from it.
    const younger = pids
      .slice(from, from + PROCESSES_PER_TURN)
      .flatMap((pid) => readStat(pid) ?? [])
      .filter(({ started }) => Number(started) >= ourStart);
    table.push(...(await withEnvironments(younger)));
    await nextTurn();
  }
  return table;
}

function withEnvironments(entries: readonly ProcessEntry[]): Promise<ProcessEntry[]> {
  const reads = entries.map((entry) => async () => ({ ...entry, environment: await readProc(entry.pid, "environ") }));
  return new PQueue({ concurrency: READS_AT_ONCE }).addAll(reads);
}

/** Nothing is found for a process that has ended, even if its parent has not collected it. Linux only. */
export function readStat(pid: number): ProcessEntry | undefined {
  const text = unlessGone(() => readFileSync(`/proc/${pid}/stat`, "utf8"));
  if (!text) return undefined;
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
  const isDead = fields[0] === "Z" && fields[17] === "1";
  return isDead
    ? undefined
    : { pid, parent: Number(fields[1]), group: Number(fields[2]), started: fields[19] ?? "", environment: "" };
}

/** Each thread has a list of its own. */
function childrenOf(pid: number): number[] {
  return (unlessGone(() => readdirSync(`/proc/${pid}/task`)) ?? [])
    .flatMap(
      (thread) => unlessGone(() => readFileSync(`/proc/${pid}/task/${thread}/children`, "utf8"))?.split(" ") ?? [],
    )
    .map(Number)
    .filter(Boolean);
}

/** A lack of descriptors must not be taken for a process that has ended. */
function unlessGone<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (["EMFILE", "ENFILE"].includes(errnoOf(error) ?? "")) throw error;
    return undefined;
  }
}

function readProc(pid: number, name: string): Promise<string> {
  return readFile(`/proc/${pid}/${name}`, "utf8").catch(() => "");
}

/** For systems without /proc, such as macOS. */
export async function readFromPs(): Promise<ProcessEntry[]> {
  const withEnvironment = process.platform === "darwin" ? "-E" : "e";
  const text = await ps("-A", "-ww", withEnvironment, "-o", "pid=,ppid=,pgid=,state=,lstart=,command=");
  return [...text.matchAll(/^ *(\d+) +(\d+) +(\d+) +[^Z\s]\S* +((?:\S+ +){5})(.*)$/gm)].map(
    ([, pid, parent, group, started = "", environment = ""]) => ({
      pid: Number(pid),
      parent: Number(parent),
      group: Number(group),
      started: started.trim(),
      environment,
    }),
  );
}

export function ps(...args: string[]): Promise<string> {
  return systemOutput("ps", args);
}

/** What one of the system's own programs prints, whether or not it succeeds. */
export function systemOutput(program: string, args: readonly string[], locale = "C"): Promise<string> {
  const options = { env: { PATH: "/bin:/usr/bin:/usr/sbin", LC_ALL: locale }, maxBuffer: 64 << 20, timeout: 5000 };
  return new Promise((resolve) => execFile(program, args, options, (_error, stdout) => resolve(stdout)));
}
