// Reads long or slow command lines in a thread of their own, so that no other call waits for them.
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { Cancellation } from "../../cancellation.js";
import { Failure, messageOf } from "../../errors.js";
import { Turns } from "../../turns.js";
import type { Confinement } from "../confinement.js";
import { TooSlow } from "./reading.js";
import type { Job, Jobs, Report } from "./worker.js";

const LONGEST_IN_PROCESS = 4096;
const IN_PROCESS_MS = 50;
const THREAD_MS = 30_000;
const IDLE_MS = 5000;
const MOST_WAITING = 128;
/** Through `dist`, since a thread cannot load TypeScript when this module is run from its source. */
const ENTRY = new URL("../../../dist/policy/commands/worker.js", import.meta.url);

const turns = new Turns(1);
const waiting = new Map<string, number>();
let thread: { readonly worker: Worker; readonly idle: NodeJS.Timeout } | undefined;

/** Does a job in this thread if its text is short and proves quick, and else in the other. It rejects if neither can. */
export async function withoutBlocking<Name extends keyof Jobs>(
  job: Job<Name> & { readonly length: number },
  { tempDir: session }: Confinement,
  here: (mostMs: number) => ReturnType<Jobs[Name]>,
): Promise<Awaited<ReturnType<Jobs[Name]>>> {
  try {
    if (job.length <= LONGEST_IN_PROCESS) return await here(IN_PROCESS_MS);
  } catch (error) {
    if (!(error instanceof TooSlow)) throw error;
  }
  const report = await inTurn(session, () => inThread(job));
  if ("failure" in report) throw new Failure(report.failure.code, report.failure.message, report.failure.details);
  return report.value as Awaited<ReturnType<Jobs[Name]>>;
}

async function inTurn(session: string, work: () => Promise<Report>): Promise<Report> {
  const ahead = waiting.get(session) ?? 0;
  if (ahead >= MOST_WAITING)
    throw new Failure("busy", `${MOST_WAITING} long commands of this session are still being checked. Wait for them.`);
  waiting.set(session, ahead + 1);
  await turns.enter(session, new Cancellation());
  try {
    return await work();
  } finally {
    const left = (waiting.get(session) as number) - 1;
    if (left > 0) waiting.set(session, left);
    else waiting.delete(session);
    turns.leave();
  }
}

async function inThread(job: Job<keyof Jobs>): Promise<Report> {
  try {
    const { worker } = (thread ??= startThread());
    worker.postMessage(job);
    worker.ref();
    const [report] = (await once(worker, "message", { signal: AbortSignal.timeout(THREAD_MS) })) as [Report];
    worker.unref();
    thread?.idle.refresh();
    return report;
  } catch (error) {
    endThread();
    const text = `The command could not be checked (${messageOf(error)}), so it was not run. Split it into simpler commands.`;
    throw new Failure("command_not_allowed", text);
  }
}

function startThread(): typeof thread & object {
  // A host's own flags, such as a loader, are nothing to this thread.
  const worker = new Worker(ENTRY, { execArgv: [], resourceLimits: { maxOldGenerationSizeMb: 512 } });
  worker.on("error", () => thread?.worker === worker && endThread());
  return { worker, idle: setTimeout(() => waiting.size === 0 && endThread(), IDLE_MS).unref() };
}

function endThread(): void {
  clearTimeout(thread?.idle);
  void thread?.worker.terminate();
  thread = undefined;
}
