// Reads long or slow command lines in a worker thread, so that no other call waits for them.
import { WorkerPool } from "../../async/worker-pool.js";
import { Failure, messageOf } from "../../errors.js";
import type { CallContext } from "../context.js";
import type { Decision } from "../decision.js";
import { hasRules } from "../policy.js";
import { checkNamedFiles } from "./named-files.js";
import { type ReadOptions, readLines } from "./reader.js";
import { TooComplex, TooSlow } from "./reading.js";
import { applyRules, refusal } from "./rules.js";
import { scaffoldsIn, type Target } from "./scaffolds.js";

const MAX_IN_PROCESS_LENGTH = 4096;
const IN_PROCESS_MS = 50;

export const JOBS = { judge, scaffoldsIn };
const pool = new WorkerPool<typeof JOBS>("policy/commands/worker.js", { maxThreads: 1, timeoutMs: 30_000 });

export interface JudgeOptions extends ReadOptions {
  readonly sandboxed: boolean;
  /** Applies the command rules only, and not the path policy. */
  readonly skipsFiles?: boolean;
}

/** `altersShell` says that the line may change what the variables of a terminal's later lines mean. */
export type CommandDecision = Decision & { readonly altersShell?: true };

export function judgeLines(
  lines: readonly string[],
  context: CallContext,
  options: JudgeOptions,
): Promise<CommandDecision> {
  return withoutBlocking(
    lines.join("\n"),
    () => judge(lines, context, { ...options, maxMs: IN_PROCESS_MS }),
    () => pool.run(context.leaseId, "judge", [lines, context, options]),
  ).catch((error: unknown) => {
    if (error instanceof Failure) return { verdict: "deny", failure: error };
    throw error;
  });
}

export function findScaffolds(
  line: string,
  cwd: string | undefined,
  commands: readonly string[],
  context: CallContext,
): Promise<Target[][]> {
  return withoutBlocking(
    line,
    async () => scaffoldsIn(line, commands, { cwd, maxMs: IN_PROCESS_MS }),
    () => pool.run(context.leaseId, "scaffoldsIn", [line, commands, { cwd }]),
  );
}

/** Throws a refusal, since a `Failure` can cross threads only as an error. */
async function judge(lines: readonly string[], context: CallContext, options: JudgeOptions): Promise<CommandDecision> {
  try {
    const reading = readLines(lines, { followsVariables: hasRules(context.policy.commands), ...options });
    const decision = applyRules(reading, context.policy.commands);
    if (decision.verdict === "deny") throw decision.failure;
    if (!options.skipsFiles) await checkNamedFiles(reading, context, options.sandboxed);
    const altersShell = options.persistent && (reading.altersVariables ?? reading.leavesCode);
    return altersShell ? { ...decision, altersShell } : decision;
  } catch (error) {
    const reason = "it is nested too deeply, or too long, to be checked. Split it into simpler commands";
    throw error instanceof TooComplex ? refusal(lines.join("\n"), reason).failure : error;
  }
}

async function withoutBlocking<T>(text: string, inProcess: () => Promise<T>, inWorker: () => Promise<T>): Promise<T> {
  try {
    if (text.length <= MAX_IN_PROCESS_LENGTH) return await inProcess();
  } catch (error) {
    if (!(error instanceof TooSlow)) throw error;
  }
  return inWorker().catch((error: unknown) => {
    if (error instanceof Failure) throw error;
    throw refusal(text, `it could not be checked (${messageOf(error)}). Split it into simpler commands`).failure;
  });
}
