// Holds a call until a person approves it, unless they have had its rules remembered.
import { FifoMap } from "toad-cache";
import { Cancellation } from "../async/cancellation.js";
import { delayOf } from "../async/time.js";
import { Failure } from "../errors.js";
import type { ApprovalOptions, Permit } from "../outbound/link.js";
import type { Answer } from "../policy/approvals.js";
import { type CallContext, usableDirectory } from "../policy/context.js";
import { type Ask, distinct, matchesOf, nameOfRule, type RuleMatch } from "../policy/decision.js";
import { checkStillThere } from "../session/directory.js";
import type { Session } from "../session/session.js";
import type { AuditFacts } from "../telemetry/audit-entry.js";
import { askPerson, describeCall } from "./ask-person.js";
import type { AgentRequest, RoutedCall } from "./request.js";
import type { Services } from "./services.js";

export type ApprovalServices = Pick<Services, "config" | "sessions" | "approvals" | "events">;

interface CallInProgress {
  readonly request: AgentRequest;
  readonly context: CallContext;
  readonly call: RoutedCall;
  readonly report: (facts: AuditFacts) => void;
}

/** Leaving the sandbox and changing a guarded file are not among these, and so are asked about every time. */
const REMEMBERED_SETTINGS = ["tools.ask", "commands.ask", "arguments"];
const MAX_REMEMBERED_RULES = 1000;
const MAX_SHOWN_RULES = 20;

/** Who had each rule remembered. It is not stored, so a gateway that has restarted asks again. */
const remembered = new WeakMap<Session, FifoMap<string>>();

/** One call's leave to run, with what a person has agreed to so far. */
export class CallPermit implements Permit {
  #approvedIn: string | null | undefined = undefined;
  /** What a person said as they approved, for the model. */
  remark: string | undefined = undefined;

  constructor(
    private readonly services: ApprovalServices,
    private readonly held: CallInProgress,
    /** What the rules of the authorize phase want a person asked. */
    private readonly pending: Ask | undefined,
  ) {}

  get pendingRule(): string | undefined {
    return this.pending?.rule;
  }

  get wasApproved(): boolean {
    return this.#approvedIn !== undefined;
  }

  async approve(rule: string, options: ApprovalOptions = {}): Promise<void> {
    const { request, context, report } = this.held;
    const workingDir = options.workingDir ?? usableDirectory(context) ?? null;
    if (this.#approvedIn === workingDir && !options.always) return;
    request.cancellation.check();
    const session = this.services.sessions.of(context);
    const matches = this.#matchesFor(rule, options);
    const rememberedBy = (match: RuleMatch): string | undefined => remembered.get(session)?.get(nameOfRule(match));
    const open = matches.filter((match) => rememberedBy(match) === undefined);
    if (open.length === 0) {
      const approvedBy = [...new Set(matches.map(rememberedBy))].join(", ");
      return report({ reason: `${reasonOf(matches)} An earlier approval was remembered.`, approvedBy });
    }

    const canRemember = open.every(({ setting }) => REMEMBERED_SETTINGS.includes(setting));
    const { by, reason, remember } = await this.#waitForApproval(session, open, rule, workingDir, canRemember);
    if (remember && canRemember) {
      const rules = remembered.get(session) ?? new FifoMap<string>(MAX_REMEMBERED_RULES);
      for (const match of open) rules.set(nameOfRule(match), by);
      remembered.set(session, rules);
    }
    // The wait may have been long.
    request.cancellation.check();
    checkStillThere(context);
    this.#approvedIn = workingDir;
    if (reason) this.remark = `The person who approved this call said: ${reason}`;
  }

  /** A built-in tool knows the pending question only by its text, so the rules behind it are added here. */
  #matchesFor(rule: string, { matches }: ApprovalOptions): readonly RuleMatch[] {
    const { pending } = this;
    const isPending = pending && (matches !== undefined || pending.rule === rule);
    const all = distinct([...(matches ?? []), ...(isPending ? matchesOf(pending) : [])]);
    return all.length > 0 ? all : matchesOf({ verdict: "ask", rule });
  }

  /** Throws `approval_denied` unless the answer is yes. The audit is told the outcome either way. */
  async #waitForApproval(
    session: Session,
    matches: readonly RuleMatch[],
    summary: string,
    workingDir: string | null,
    canRemember: boolean,
  ): Promise<Answer> {
    const { request, context, call, report } = this.held;
    const { approvalSeconds } = this.services.config.limits;
    const rules = matches.flatMap((match) => match.rule ?? []);
    const rule = rules.length === matches.length ? [...new Set(rules)].slice(0, MAX_SHOWN_RULES).join(", ") : summary;
    const note = (outcome: string, approvedBy?: string): void =>
      report({ reason: `${reasonOf(matches)} ${outcome}`, approvedBy });
    const denied = (why: string): Failure =>
      new Failure(
        "approval_denied",
        `This call needs a person's approval (${rule}), and ${why} Do not retry unless the user says so.`,
      );

    const waiting = new Cancellation();
    let whyEnded = "";
    const end = (why: string, error: Error): void => {
      note((whyEnded = why));
      waiting.cancel(error);
    };
    const timedOut = (): void =>
      end(`Nobody answered within ${approvalSeconds} s.`, denied(`nobody answered within ${approvalSeconds} s.`));
    const timer = setTimeout(timedOut, delayOf(approvalSeconds));
    const stopListening = request.cancellation.onCancel((error) => end(error.message, error));
    const held = {
      ...describeCall(request, call),
      session: context.sessionId,
      agent: session.agent ?? null,
      workingDir,
      rule,
      canRemember,
      agentGone: false,
      expiresAt: Date.now() + delayOf(approvalSeconds),
    };
    let answer: Answer | undefined;
    try {
      const asking = askPerson(this.services, { request, held, isPinned: context.pinned }, waiting, () => whyEnded);
      answer = await request.cancellation.hold(asking);
    } finally {
      clearTimeout(timer);
      stopListening();
    }
    if (!answer) {
      note("There was no way to ask a person. `workgate connect` and `workgate serve` have an inbox.");
      throw denied("there is no way to ask one here.");
    }
    const said = answer.reason ? `: ${JSON.stringify(answer.reason)}` : "";
    if (answer.approve) note(`Approved by ${answer.by}${said}.`, answer.by);
    else note(`Refused by ${answer.by}${said}.`);
    if (!answer.approve) throw denied(`it was refused${said}.`);
    return answer;
  }
}

function reasonOf(matches: readonly RuleMatch[]): string {
  const shown = matches.slice(0, MAX_SHOWN_RULES);
  return `Held by ${shown.map((match) => nameOfRule(match) + (match.command ? ` (\`${match.command}\`)` : "")).join(", ")}.`;
}
