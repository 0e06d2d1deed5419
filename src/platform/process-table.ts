import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { setImmediate as nextTurn } from "node:timers/promises";

export interface ProcessEntry {
  readonly pid: number;
  readonly parent: number;
  readonly group: number;
  /** When it started, in the system's own unit. With `pid` it tells a process from a later one of that number. */
  readonly started: string;
  /** The environment that it started with, in one piece, where that can be read. */
  readonly environment: string;
}

const PROCESSES_PER_TURN = 64;
const hasProc = existsSync("/proc/self/stat");
let upcoming: Promise<ProcessEntry[]> | undefined;

/** The living processes of this machine, or none if out of descriptors. Those who ask in the same turn share one reading. */
export function readProcessTable(): Promise<ProcessEntry[]> {
  upcoming ??= nextTurn().then(() => {
    upcoming = undefined;
    return (hasProc ? readFromProc() : readFromPs()).catch(() => []);
  });
  return upcoming;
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
  const status = hasProc ? await readProc(pid, "status") : "";
  const inner = (name: string): number => Number(new RegExp(`^${name}:\\t\\d+\\t(\\d+)`, "m").exec(status)?.[1]);
  return inner("NSpid") ? { pid: inner("NSpid"), group: inner("NSpgid") } : { pid, group };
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
    const entries = younger.map(async (entry) => ({ ...entry, environment: await readProc(entry.pid, "environ") }));
    table.push(...(await Promise.all(entries)));
    await nextTurn();
  }
  return table;
}

function readStat(pid: number): Omit<ProcessEntry, "environment"> | undefined {
  try {
    const text = readFileSync(`/proc/${pid}/stat`, "utf8");
    const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
    const isDead = fields[0] === "Z" && fields[17] === "1";
    return isDead ? undefined : { pid, parent: Number(fields[1]), group: Number(fields[2]), started: fields[19] ?? "" };
  } catch {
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

function ps(...args: string[]): Promise<string> {
  const options = { env: { PATH: "/bin:/usr/bin", LC_ALL: "C" }, maxBuffer: 64 << 20, timeout: 5000 };
  return new Promise((resolve) => execFile("ps", args, options, (_error, stdout) => resolve(stdout)));
}
