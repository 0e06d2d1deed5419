import { isDeepStrictEqual } from "node:util";
import type { ProcessTree } from "../../../platform/process-tree.js";
import { judgeCommand } from "../../../policy/commands/index.js";
import { type Terms, whyRootIsForbidden, whySandboxIsForbidden } from "../../../sandbox/allowance.js";
import { confinesCommands } from "../../../sandbox/index.js";
import { type CommandRunner, whyNotOutside } from "./runner.js";

/** Trees are checked for living processes only when this much has gathered, since that reads the process table. */
const PRUNE_WEIGHT = 1 << 20;
const TREE_WEIGHT = 16 << 10;
const MAX_STARTS_IN_TREE = 64;
/** A line with this may leave a job behind in its terminal. */
const STARTS_A_JOB = /(?<![&>|<])&(?![&>])/;

/** How one command was started. */
export interface Start extends Pick<CommandRunner, "context" | "isolation"> {
  /** Absent once the line has ended and only what it was allowed to reach still matters. */
  command: string | undefined;
  /** A call is waiting for it, and a call keeps the policy that it began with. */
  isAwaited: boolean;
}

/** A session's commands that may still have processes, so that a new policy can end those that it forbids. */
export class StartedCommands {
  readonly #starts = new Map<ProcessTree, Start[]>();
  #weightSincePruning = 0;
  /** Whether the latest terms have yet to be applied to a tree, because a call was waiting for it. */
  hasSpared = false;

  get mayHaveJobs(): boolean {
    return [...this.#starts.values()].some((starts) => starts.some(({ command = "" }) => STARTS_A_JOB.test(command)));
  }

  /** Call this before asking for the command's runner, or a new policy could close its sandbox while it starts. */
  add(tree: ProcessTree, command: string, { context, isolation }: Pick<Start, "context" | "isolation">): Start {
    const start = { command, context, isolation, isAwaited: true };
    this.#starts.set(tree, [...(this.#starts.get(tree) ?? []), start].slice(-MAX_STARTS_IN_TREE));
    this.#weightSincePruning += TREE_WEIGHT + command.length;
    if (this.#weightSincePruning > PRUNE_WEIGHT) void this.#prune();
    return start;
  }

  /** A terminal's other jobs must not be ended for a line that is over. */
  finishInTerminal(tree: ProcessTree, start: Start): void {
    if (STARTS_A_JOB.test(start.command ?? "")) return;
    start.command = undefined;
    const isSame = (other: Start): boolean =>
      other !== start &&
      other.command === undefined &&
      other.isolation === start.isolation &&
      other.context.policy === start.context.policy;
    const kept = this.#starts.get(tree)?.filter((other) => !isSame(other));
    if (kept) this.#starts.set(tree, kept);
  }

  /** Forgets the trees that must end under these terms, and gives each with its reason. */
  async takeForbidden(terms: Terms): Promise<Map<ProcessTree, string>> {
    const forbidden = new Map<ProcessTree, string>();
    const all = [...this.#starts];
    const judged = all.filter(([, starts]) => !starts.some(({ isAwaited }) => isAwaited));
    this.hasSpared = judged.length < all.length;
    for (const [tree, starts] of judged) {
      const checks = starts.flatMap((start) => [whyRunnerIsForbidden(start, terms), whyLineIsForbidden(start, terms)]);
      const reason = (await Promise.all(checks)).find(Boolean);
      if (reason === undefined) continue;
      forbidden.set(tree, reason);
      this.#starts.delete(tree);
    }
    return forbidden;
  }

  async #prune(): Promise<void> {
    this.#weightSincePruning = 0;
    const checks = [...this.#starts].map(async ([tree, starts]) => {
      if (starts.some(({ isAwaited }) => isAwaited)) return;
      if ((await tree.members()).length === 0 && this.#starts.get(tree) === starts) this.#starts.delete(tree);
    });
    await Promise.allSettled(checks);
  }
}

async function whyRunnerIsForbidden({ context, isolation }: Start, terms: Terms): Promise<string | undefined> {
  if (isolation === "sandboxed") return whySandboxIsForbidden(context, terms);
  const rootReason = whyRootIsForbidden(context.root, terms);
  if (rootReason !== undefined) return rootReason;
  if (isolation === "outside") return whyNotOutside({ ...context, ...terms });
  const needsSandbox = await confinesCommands(terms.policy).catch(() => true);
  return needsSandbox ? "commands now need a sandbox" : undefined;
}

/** Says why the command rules now refuse a line that the earlier ones let through, if they do. */
export async function whyLineIsForbidden(
  { command, context }: Pick<Start, "command" | "context">,
  { policy }: Terms,
): Promise<string | undefined> {
  if (command === undefined || isDeepStrictEqual(context.policy.commands, policy.commands)) return undefined;
  // The files that the line names may have changed since it started, so only the command rules count.
  const options = { cwd: context.workingDir, sandboxed: false, skipsFiles: true };
  const decision = await judgeCommand(command, { ...context, policy }, options);
  return decision.verdict === "deny" ? decision.failure.message.replace(/\.$/, "") : undefined;
}
