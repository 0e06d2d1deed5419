import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { Failure } from "../../../errors.js";
import { commandLineOf, localIdsOf, type ProcessEntry, withDescendants } from "../../../platform/process-table.js";
import { signalAll } from "../../../platform/process-tree.js";
import { printable } from "../../../telemetry/printable.js";
import type { CallContext, Toolset } from "../../server.js";
import { defineTool } from "../../tool.js";
import { processesOf } from "../session-trees.js";

const MOST_LISTED = 400;
const LONGEST_COMMAND = 200;
const PATIENCE_MS = 1000;

interface Known {
  /** The id to show: the one that the session's commands see, as in `$!`, unless two sandboxes both use that. */
  readonly pid: number;
  readonly entry: ProcessEntry;
}

async function knownTo(owner: string): Promise<Known[]> {
  const entries = await processesOf(owner);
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

const listProcesses = defineTool({
  name: "list_processes",
  description: "List the running processes that this session's commands started.",
  effect: "reads",
  input: {},
  async run(_input, { grant }: CallContext) {
    const known = (await knownTo(grant.owner)).sort((one, other) => one.pid - other.pid);
    const described = known.slice(0, MOST_LISTED).map(async ({ pid, entry }) => ({
      pid,
      parentPid: known.find((other) => other.entry.pid === entry.parent)?.pid ?? null,
      command: (await commandLineOf(entry.pid)).slice(0, LONGEST_COMMAND),
    }));
    const processes = await Promise.all(described);
    const hasMore = known.length > MOST_LISTED;
    const lines = processes.map(({ pid, command }) => `${pid} ${printable(command)}`);
    if (hasMore) lines.push(`[${known.length - MOST_LISTED} more]`);
    return { text: lines.join("\n") || "This session has no running processes.", data: { processes, hasMore } };
  },
});

const killProcess = defineTool({
  name: "kill_process",
  description: "End a process that this session started, with its children.",
  effect: "destroys",
  input: { pid: z.int().min(1), force: z.boolean().optional().describe("SIGKILL instead of SIGTERM") },
  async run({ pid, force }, { grant }: CallContext) {
    const known = await knownTo(grant.owner);
    const target = known.find((each) => each.pid === pid)?.entry;
    if (!target) throw new Failure("not_found", `This session has no process ${pid}. See list_processes.`);
    const signal = force ? "SIGKILL" : "SIGTERM";
    const entries = known.map(({ entry }) => entry);
    const targets = withDescendants(entries, (entry) => entry === target);
    await signalAll(targets, signal);
    const running = await outlasts(targets, grant.owner);
    const outcome = running ? "It or a child is still running; force ends it at once." : "It has ended.";
    return { text: `Sent ${signal} to process ${pid}. ${outcome}`, data: { pid, signal, running } };
  },
});

async function outlasts(targets: readonly ProcessEntry[], owner: string): Promise<boolean> {
  const pids = new Set(targets.map(({ pid }) => pid));
  for (const deadline = performance.now() + PATIENCE_MS; performance.now() < deadline; await sleep(50)) {
    if (!(await processesOf(owner)).some(({ pid }) => pids.has(pid))) return false;
  }
  return true;
}

export function createToolset(): Toolset {
  return { tools: [listProcesses, killProcess] };
}
