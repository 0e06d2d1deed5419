import { randomUUID } from "node:crypto";
import { Cancellation, Withdrawn } from "../cancellation.js";
import { Failure } from "../errors.js";
import type { Agent, Call } from "../gateway/call.js";
import type { Gateway } from "../gateway/gateway.js";
import { NAMED_BY } from "../protocol/headers.js";
import type { Member } from "../protocol/json.js";
import {
  canonical,
  member,
  memberNamed,
  membersAt,
  membersOf,
  objectText,
  rawMember,
  replacing,
  valueAt,
} from "../protocol/members.js";
import { errorCodeOf, MISSING_CAPABILITY, type Outcome, outcomeFrom, responseText } from "../protocol/message.js";
import type { Params } from "../protocol/params.js";
import { type Capabilities, needsInput, type Question } from "../protocol/questions.js";
import { forModernAgent } from "../protocol/translate.js";
import type { Line, Origin } from "../session/origin.js";
import { delayOf } from "../time.js";
import { GOOSE_CALL_KEY, questionParams, relayedNotification } from "./relaying.js";
import type { Reply } from "./reply.js";
import { badState, type Sealed, seal } from "./seal.js";

const LEAST_PATIENCE_SECONDS = 600;
const MOST_PARKED = 10_000;
const parkedByGateway = new WeakMap<Gateway, Map<string, ModernAgent>>();

/** One request of a modern agent. A call that needs input takes several. */
export interface Round {
  readonly id: string;
  readonly method: string;
  readonly params: Params;
  readonly capabilities: Capabilities;
  readonly logLevel: string | undefined;
  readonly origin: Origin;
  readonly line: Line | undefined;
  readonly reply: Reply;
  readonly verify?: Agent["verify"];
}

interface OpenQuestion {
  readonly question: Question;
  readonly answer: (outcome: Outcome) => void;
  shown: boolean;
}

/**
 * A modern agent cannot be sent a request. To ask it something, its request is answered with `input_required` while the
 * call itself waits here, and the agent's next request, which carries the answers, takes over the reply.
 */
export class ModernAgent implements Agent {
  readonly modern = true;
  readonly cancellation = new Cancellation();
  private attached: { readonly round: Round; readonly stopWatching: () => void } | undefined;
  private questions: Map<string, OpenQuestion> | undefined;
  private ending: { outcome: Outcome; call: Call } | undefined;
  private unpark: (() => void) | undefined;

  constructor(
    private readonly gateway: Gateway,
    private readonly first: Round,
  ) {
    this.attached = { round: first, stopWatching: first.reply.watch(this.cancellation) };
  }

  /** A ticket is good once. */
  static resume(gateway: Gateway, ticket: string, round: Round): void {
    const agent = parkedByGateway.get(gateway)?.get(ticket);
    if (!agent) throw badState();
    agent.takeOver(round);
  }

  get origin(): Origin {
    return this.first.origin;
  }

  get line(): Line | undefined {
    return this.first.line;
  }

  get capabilities(): Capabilities {
    return this.first.capabilities;
  }

  get clientInfo(): string | undefined {
    return this.first.params.clientInfo;
  }

  get logLevel(): string | undefined {
    return this.first.logLevel;
  }

  /** Not once the call has waited here, nor for Goose, whose questions must say which call they belong to. */
  get retries(): boolean {
    return this.questions === undefined && !memberNamed(this.first.params.meta, GOOSE_CALL_KEY);
  }

  get wantsProgress(): boolean {
    return this.first.params.progressToken !== undefined;
  }

  get verify(): Agent["verify"] {
    return this.first.verify;
  }

  notify(method: string, params: readonly Member[]): void {
    const round = this.attached?.round;
    const isWanted =
      method === "notifications/progress" || (method === "notifications/message" && round?.logLevel !== undefined);
    const text =
      round && isWanted ? relayedNotification(method, params, round.params.progressToken, round.logLevel) : undefined;
    if (text !== undefined) round?.reply.send(text, true);
  }

  async ask(questions: readonly Question[], until: Cancellation): Promise<Outcome[]> {
    if (!NAMED_BY.has(this.first.method) || this.ending)
      throw new Failure("server_unavailable", "The agent cannot be asked for input now.");
    const open = (this.questions ??= new Map<string, OpenQuestion>());
    const answers = questions.map(
      (question) =>
        new Promise<Outcome>((answer) => {
          open.set(open.has(question.key) ? randomUUID() : question.key, { question, answer, shown: false });
        }),
    );
    this.putQuestions();
    try {
      return await this.cancellation.race(until.race(Promise.all(answers)));
    } finally {
      for (const [key, { question }] of open) if (questions.includes(question)) open.delete(key);
    }
  }

  /** If the agent is away answering, the outcome waits for its return. */
  finish(outcome: Outcome, call: Call): void {
    const { status, seat } = call;
    this.ending = { outcome, call };
    if (this.cancellation.reason instanceof Withdrawn) {
      this.unpark?.();
      return this.detach()?.reply.finish(undefined);
    }
    if (!needsInput(outcome))
      return this.respond(outcome, status ?? (errorCodeOf(outcome) === MISSING_CAPABILITY ? 400 : undefined));
    const state = this.sealed({
      state: memberNamed(outcome.members, "requestState")?.text,
      workingDir: seat?.workingDir,
    });
    this.respond(outcomeFrom("result", replacing(outcome.members, state)), status);
  }

  /** Carries on with the agent's next request. */
  takeOver(round: Round): void {
    this.unpark?.();
    this.attached = { round, stopWatching: round.reply.watch(this.cancellation) };
    for (const { key, text } of membersAt(round.params.members, "inputResponses")) {
      const open = this.questions?.get(key);
      if (!open?.shown || !text.startsWith("{")) continue;
      this.questions?.delete(key);
      open.answer({ kind: "result", text, members: membersOf(text) });
    }
    // A legacy server names no parent, so a question may belong to a sister call and outlive this one.
    if (this.ending && !this.questions?.size) this.finish(this.ending.outcome, this.ending.call);
    else this.putQuestions();
  }

  private putQuestions(): void {
    if (!this.attached || !this.questions?.size) return;
    const requests = [...this.questions].map(([key, open]) => {
      open.shown = true;
      const params = objectText(questionParams(open.question, this.first.params));
      return rawMember(key, `{"method":${JSON.stringify(open.question.method)},"params":${params}}`);
    });
    const state = this.sealed({ ticket: this.park() });
    this.respond(
      outcomeFrom("result", [
        member("resultType", "input_required"),
        rawMember("inputRequests", objectText(requests)),
        state,
      ]),
      undefined,
    );
  }

  private park(): string {
    const parked = parkedByGateway.get(this.gateway) ?? new Map<string, ModernAgent>();
    parkedByGateway.set(this.gateway, parked);
    if (parked.size >= MOST_PARKED) parked.values().next().value?.abandon();
    const ticket = randomUUID();
    const timer = setTimeout(() => this.abandon(), this.patienceMs()).unref();
    const stopWatching = this.line?.whenClosed(() => this.abandon());
    parked.set(ticket, this);
    this.unpark = () => {
      clearTimeout(timer);
      stopWatching?.();
      parked.delete(ticket);
    };
    return ticket;
  }

  private abandon(): void {
    this.unpark?.();
    this.cancellation.cancel(new Withdrawn("The agent never came back with its answer."));
  }

  private respond(outcome: Outcome, status: number | undefined): void {
    const round = this.detach();
    round?.reply.finish(responseText(round.id, forModernAgent(round.method, outcome)), status);
  }

  private detach(): Round | undefined {
    const { attached } = this;
    this.attached = undefined;
    attached?.stopWatching();
    return attached?.round;
  }

  private sealed(content: Sealed): Member {
    return member("requestState", seal(this.gateway.sealingKey, bindingOf(this.first), content, this.patienceMs()));
  }

  /** It outlasts an approval, so that an agent which comes back late is told that it was refused. */
  private patienceMs(): number {
    return delayOf(Math.max(LEAST_PATIENCE_SECONDS, 2 * this.gateway.config.limits.approvalSeconds));
  }
}

/** What a `requestState` is good for: all that picks the session and directory, and the call with its arguments. */
export function bindingOf({ method, params, origin, line }: Round): string {
  const name = params.sessionId ?? origin.session ?? params.threadId;
  const session = origin.pinned
    ? ["pinned", origin.pinned.session.state.host?.tokenHash]
    : [origin.profile, name, name === undefined && line?.id];
  const call = [
    method,
    valueAt(params.members, NAMED_BY.get(method) ?? ""),
    valueAt(params.members, "arguments") ?? {},
  ];
  return canonical([session, params.directory, origin.dir, call]);
}
