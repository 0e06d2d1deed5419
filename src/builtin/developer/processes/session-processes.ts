// What each session's commands have running, for the `processes` tools and for the gateway's operator.
import { setTimeout as sleep } from "node:timers/promises";
import { Failure } from "../../../errors.js";
import { commandLineOf, localIdsOf, type ProcessEntry, withDescendants } from "../../../platform/process-table.js";
import { type ProcessTree, signalAll } from "../../../platform/process-tree.js";

const MAX_LISTED = 400;
const MAX_COMMAND_LENGTH = 200;
const END_TIMEOUT_MS = 1000;

export interface RunningCommand {
  readonly terminalId: string;
  readonly command: string;
  /** In milliseconds since 1970. */
  readonly startedAt: number;
}

export interface SessionProcess {
  readonly pid: number;
  readonly parentPid: number | null;
  readonly command: string;
}

/** One developer server's share of a session. */
interface ProcessOwner {
  readonly tree: ProcessTree;
  /** Replaces the secrets of the session's `.env` files, and the values of its `env`. */
  redact(text: string): string;
  runningCommands(): RunningCommand[];
  mayHaveJobs(): boolean;
}

const owners = new Map<string, ProcessOwner[]>();

/** Gives the function that takes the owner off the list again. */
export function addProcessOwner(leaseId: string, owner: ProcessOwner): () => void {
  owners.set(leaseId, [...ownersOf(leaseId), owner]);
  return () => {
    const others = ownersOf(leaseId).filter((each) => each !== owner);
    if (others.length > 0) owners.set(leaseId, others);
    else owners.delete(leaseId);
  };
}

/** The commands that are running in a session's terminals. It is cheap, and misses what a finished command left running. */
export function runningCommands(leaseId: string): RunningCommand[] {
  return ownersOf(leaseId)
    .flatMap((owner) => owner.runningCommands())
    .map((running) => ({ ...running, command: redacted(leaseId, running.command) }));
}

/** A cheap guess at whether a command, or a job that one left behind, is running. */
export function mayHaveProcesses(leaseId: string): boolean {
  return ownersOf(leaseId).some((owner) => owner.runningCommands().length > 0 || owner.mayHaveJobs());
}

/**
 * Every process that a session's commands started, from the system's process table. It is numbered as those commands see it,
 * or with `forOperator` as the machine does.
 */
export async function listProcesses(
  leaseId: string,
  forOperator = false,
): Promise<{ processes: SessionProcess[]; unlisted: number }> {
  const all = forOperator
    ? (await entriesOf(leaseId)).map((entry) => ({ pid: entry.pid, entry }))
    : await numbered(leaseId);
  const known = all.sort((one, other) => one.pid - other.pid);
  const described = known.slice(0, MAX_LISTED).map(async ({ pid, entry }) => ({
    pid,
    parentPid: known.find((other) => other.entry.pid === entry.parent)?.pid ?? null,
    command: redacted(leaseId, await commandLineOf(entry.pid)).slice(0, MAX_COMMAND_LENGTH),
  }));
  return { processes: await Promise.all(described), unlisted: known.length - described.length };
}

/** Signals a process that `listProcesses` gave, and its children. Says whether they have all ended a moment later. */
export async function endProcess(leaseId: string, pid: number, signal: NodeJS.Signals): Promise<boolean> {
  const known = await numbered(leaseId);
  const target = known.find((each) => each.pid === pid)?.entry;
  if (!target) throw new Failure("not_found", `This session has no process ${pid}. See list_processes.`);
  const targets = withDescendants(
    known.map(({ entry }) => entry),
    (entry) => entry === target,
  );
  await signalAll(targets, signal);
  const pids = new Set(targets.map((entry) => entry.pid));
  for (const deadline = performance.now() + END_TIMEOUT_MS; performance.now() < deadline; await sleep(50)) {
    if (!(await entriesOf(leaseId)).some((entry) => pids.has(entry.pid))) return true;
  }
  return false;
}

/** Gives each process the id that the session's commands see, as in `$!`, unless two sandboxes both use that. */
async function numbered(leaseId: string): Promise<{ pid: number; entry: ProcessEntry }[]> {
  const entries = await entriesOf(leaseId);
  const local = (await Promise.all(entries.map(localIdsOf))).map(({ pid }) => pid);
  const uses = new Map<number, number>();
  for (const [index, { pid }] of entries.entries()) {
    for (const id of new Set([pid, local[index] ?? pid])) uses.set(id, (uses.get(id) ?? 0) + 1);
  }
  return entries.map((entry, index) => {
    const pid = local[index] ?? entry.pid;
    return { pid: uses.get(pid) === 1 ? pid : entry.pid, entry };
  });
}

async function entriesOf(leaseId: string): Promise<ProcessEntry[]> {
  return (await Promise.all(ownersOf(leaseId).map(({ tree }) => tree.members()))).flat();
}

function redacted(leaseId: string, command: string): string {
  return ownersOf(leaseId).reduce((text, owner) => owner.redact(text), command);
}

function ownersOf(leaseId: string): readonly ProcessOwner[] {
  return owners.get(leaseId) ?? [];
}
