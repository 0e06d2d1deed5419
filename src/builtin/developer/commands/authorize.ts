import { Failure } from "../../../errors.js";
import type { JudgeOptions } from "../../../policy/commands/jobs.js";
import { type Decision, matchesOf } from "../../../policy/decision.js";
import { faultOfKnown } from "../../../session/directory.js";
import type { CommandRequest } from "./request.js";
import type { Terminal } from "./terminal.js";

const MAX_MOVES = 4;
const OUTSIDE_RULE = "running outside the sandbox";

/** A terminal's directory as it was last known, and a costlier way to ask the system for it. */
type Locatable = Pick<Terminal, "directory" | "locate">;

/**
 * Throws unless all of `judge`'s decisions allow the command, or a person does. Gives the directory for which it passed.
 * An approval holds only for the directory that the person saw, so after a move the command is judged and asked for again.
 * @param terminal Absent if the command runs in the request's own directory.
 */
export async function authorize(
  request: CommandRequest,
  terminal: Locatable | undefined,
  judge: (options: JudgeOptions) => Promise<Decision>[],
): Promise<string> {
  const { call, isolation } = request;
  const locate = async (): Promise<string> => {
    const fault = terminal ? undefined : faultOfKnown(request.workingDir);
    if (fault) throw fault;
    return terminal?.locate() ?? request.workingDir;
  };
  const isOutside = isolation === "outside";
  let workingDir = terminal?.directory ?? request.workingDir;
  for (let moves = 0; moves < MAX_MOVES; moves++) {
    call.report({ workingDir });
    const decisions = await Promise.all(judge({ cwd: workingDir, sandboxed: isolation === "sandboxed" }));
    // Judging a long line takes time, in which the call may have been cancelled.
    call.signal.throwIfAborted();
    for (const decision of decisions) if (decision.verdict === "deny") throw decision.failure;
    const rule = decisions.find((decision) => decision.verdict === "ask")?.rule ?? call.pendingRule;
    const rules = [isOutside && OUTSIDE_RULE, rule].filter(Boolean).join(", ");
    if (rules === "") return workingDir;
    const matches = [
      ...(isOutside ? [{ setting: "outsideSandbox" }] : []),
      ...decisions.flatMap((decision) => (decision.verdict === "ask" ? matchesOf(decision) : [])),
    ];
    let found = await locate();
    if (found === workingDir) {
      await call.approve(rules, { workingDir, always: isOutside, matches });
      found = await locate();
    }
    if (found === workingDir) return workingDir;
    workingDir = found;
  }
  throw new Failure("busy", "Nothing was run: the terminal kept changing its directory while a person was asked.");
}
