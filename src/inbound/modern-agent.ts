import { randomUUID } from "node:crypto";
import { type Cancellation, Withdrawn } from "../async/cancellation.js";
import { delayOf } from "../async/time.js";
import { Failure } from "../errors.js";
import { relaysUnknown } from "../pipeline/methods/unknown.js";
import type { Agent } from "../pipeline/request.js";
import type { Response } from "../pipeline/serve.js";
import type { Services } from "../pipeline/services.js";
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
import { SUBSCRIPTION_KEY } from "../protocol/versions.js";
import type { ConnectionState, Origin } from "../session/origin.js";
import { firstTokenHashOf } from "../session/record.js";
import { cancellationFor } from "./in-flight.js";
import { GOOSE_CALL_KEY, questionParams, relayedNotification, tagged } from "./relaying.js";
import type { Reply } from "./reply.js";
import { badState, seal, type Sealed } from "./seal.js";

const MIN_ANSWER_TIMEOUT_SECONDS = 600;
const MAX_PARKED_CALLS = 10_000;
const parkedByGateway = new WeakMap<Services, Map<string, ModernAgent>>();

/** One request of a modern agent. A call that needs input takes several. */
export interface Round {
  readonly id: string;
  readonly method: string;
  readonly params: Params;
  readonly capabilities: Capabilities;
  readonly logLevel: string | undefined;
  readonly origin: Origin;
  readonly connection: ConnectionState | undefined;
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
  readonly origin: Origin;
  readonly connection: ConnectionState | undefined;
  readonly capabilities: Capabilities;
  readonly clientInfo: string | undefined;
  readonly logLevel: string | undefined;
  readonly wantsProgress: boolean;
  readonly verify: Agent["verify"];
  readonly cancellation: Cancellation;
  private attached: { readonly round: Round; readonly stopWatching: () => void } | undefined;
  private questions: Map<string, OpenQuestion> | undefined;
  private ending: Response | undefined;
  private unpark: (() => void) | undefined;

  constructor(
    private readonly services: Services,
    private readonly first: Round,
  ) {
    this.cancellation = cancellationFor(services, first.origin, first.id);
    this.origin = first.origin;
    this.connection = first.connection;
    this.capabilities = first.capabilities;
    this.clientInfo = first.params.clientInfo;
    this.logLevel = first.logLevel;
    this.wantsProgress = first.params.progressToken !== undefined;
    this.verify = first.verify;
    this.attached = { round: first, stopWatching: first.reply.watch(this.cancellation) };
  }

  /** Continues a parked call with the request that brings its answers. A ticket works only once. */
  static resume(services: Services, ticket: string, round: Round): void {
    const agent = parkedByGateway.get(services)?.get(ticket);
    if (!agent) throw badState();
    agent.takeOver(round);
  }

  /** False once the call has waited here, and for Goose, whose questions must say which call they belong to. */
  get retries(): boolean {
    return this.questions === undefined && !memberNamed(this.first.params.meta, GOOSE_CALL_KEY);
  }

  notify(method: string, params: readonly Member[]): void {
    const round = this.attached?.round;
    if (!round) return;
    const isWanted =
      method === "notifications/progress" ||
      (method === "notifications/message" ? round.logLevel !== undefined : relaysUnknown(this.services, method));
    if (!isWanted) return;
    const isTagged = memberNamed(membersAt(params, "_meta"), SUBSCRIPTION_KEY) !== undefined;
    const ours = isTagged ? tagged(params, round.id) : params;
    const text = relayedNotification(method, ours, round.params.progressToken, round.logLevel);
    if (text !== undefined) round.reply.send(text, true);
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
    this.sendQuestions();
    try {
      return await this.cancellation.race(until.race(Promise.all(answers)));
    } finally {
      for (const [key, { question }] of open) if (questions.includes(question)) open.delete(key);
    }
  }

  /** If the agent is away answering, the outcome waits for its return. */
  finish(response: Response): void {
    const { outcome, status, workingDir } = response;
    this.ending = response;
    if (this.cancellation.reason instanceof Withdrawn) {
      this.unpark?.();
      return this.detach()?.reply.finish(undefined);
    }
    if (!needsInput(outcome))
      return this.respond(outcome, status ?? (errorCodeOf(outcome) === MISSING_CAPABILITY ? 400 : undefined));
    const state = this.sealed({
      state: memberNamed(outcome.members, "requestState")?.text,
      workingDir,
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
    // A legacy server does not say which call a question is for, so it may belong to another call, and outlive this one.
    if (this.ending && !this.questions?.size) this.finish(this.ending);
    else this.sendQuestions();
  }

  private sendQuestions(): void {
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

  /** Keeps the call until the agent returns with the ticket. */
  private park(): string {
    const parked = parkedByGateway.get(this.services) ?? new Map<string, ModernAgent>();
    parkedByGateway.set(this.services, parked);
    if (parked.size >= MAX_PARKED_CALLS) parked.values().next().value?.abandon();
    const ticket = randomUUID();
    const timer = setTimeout(() => this.abandon(), this.answerTimeoutMs()).unref();
    const stopWatching = this.connection?.whenClosed(() => this.abandon());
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
    return member(
      "requestState",
      seal(this.services.sealingKey, bindingOf(this.first), content, this.answerTimeoutMs()),
    );
  }

  /** It outlasts an approval, so that an agent which comes back late is told that it was refused. */
  private answerTimeoutMs(): number {
    return delayOf(Math.max(MIN_ANSWER_TIMEOUT_SECONDS, 2 * this.services.config.limits.approvalSeconds));
  }
}

/** What a `requestState` is tied to: everything that picks the session and directory, and the call with its arguments. */
export function bindingOf({ method, params, origin, connection }: Round): string {
  const name = params.sessionId ?? origin.session ?? params.threadId;
  const session = origin.pinned
    ? ["pinned", firstTokenHashOf(origin.pinned.session.state)]
    : [origin.profile, name, name === undefined && connection?.id];
  const call = [
    method,
    valueAt(params.members, NAMED_BY.get(method) ?? ""),
    valueAt(params.members, "arguments") ?? {},
  ];
  return canonical([session, params.directory, origin.dir, call]);
}
