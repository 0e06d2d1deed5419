// Runs a server's task to its end, so that the agent sees an ordinary call. 2025-11-25 and the later extension differ.
import { setTimeout as sleep } from "node:timers/promises";
import { backoffMs } from "../async/backoff.js";
import { Cancellation, Withdrawn } from "../async/cancellation.js";
import { delayOf } from "../async/time.js";
import { Failure, messageOf } from "../errors.js";
import type { Member } from "../protocol/json.js";
import {
  isRecord,
  member,
  memberNamed,
  membersAt,
  membersOf,
  objectText,
  rawMember,
  replacing,
  stringAt,
  valueAt,
  without,
} from "../protocol/members.js";
import { errorCodeOf, MISSING_CAPABILITY, type Outcome, outcomeFrom, rpcErrorOf } from "../protocol/message.js";
import { TASKS_EXTENSION } from "../protocol/offer.js";
import { MAX_QUESTIONS, type Question, questionsOf } from "../protocol/questions.js";
import { retryTimeAfter, unavailable } from "./channel.js";
import type { Hello, Outgoing } from "./link.js";
import type { Pending, RunningTask } from "./peer.js";

export const RELATED_TASK_KEY = "io.modelcontextprotocol/related-task";
const DEFAULT_POLL_MS = 1000;
const MIN_POLL_MS = 50;
const MAX_FAILED_POLLS = 5;
const MAX_ANSWERED = 10_000;
/** Progress must rise, and a legacy server may report its own after ours. */
const LEGACY_PROGRESS_STEP = 1e-6;

/** What a task needs of its link. */
export interface TaskLink {
  readonly server: string;
  readonly isModern: boolean;
  send(outgoing: Outgoing): Promise<Outcome>;
  /** Gives nothing if the question was withdrawn. */
  ask(id: string, question: Question, parent: number): Promise<Outcome | undefined>;
}

/** Whether a legacy server runs this tool only as a task. */
export function needsLegacyTask({ capabilities: { tasks } }: Hello, definition: string | undefined): boolean {
  if (!isRecord(tasks) || !definition?.includes('"taskSupport"')) return false;
  return stringAt(membersAt(membersOf(definition), "execution"), "taskSupport") === "required";
}

/** Whether a modern server has turned a call away because its client did not declare tasks. */
export function wantsTasks(answer: Outcome): boolean {
  if (errorCodeOf(answer) !== MISSING_CAPABILITY) return false;
  const required = membersAt(membersAt(answer.members, "data"), "requiredCapabilities");
  return memberNamed(membersAt(required, "extensions"), TASKS_EXTENSION) !== undefined;
}

/** The task that answers a call, if one does. */
export function taskIn(link: TaskLink, pending: Pending, { kind, members }: Outcome): RunningTask | undefined {
  const { method, params } = pending.outgoing;
  if (kind === "error" || method !== "tools/call") return undefined;
  const isTask = link.isModern ? memberNamed(members, "resultType")?.text === '"task"' : memberNamed(params, "task");
  const state = link.isModern ? members : isTask && membersAt(members, "task");
  const id = isTask && state ? stringAt(state, "taskId") : undefined;
  return id === undefined || !state ? undefined : new Task(id, link, pending, state);
}

class Task implements RunningTask {
  hasProgress = false;
  private readonly lifetime = new Cancellation();
  private readonly answered = new Set<string>();
  private pause = new AbortController();
  private isFinished = false;
  private steps = 0;

  constructor(
    readonly id: string,
    private readonly link: TaskLink,
    private readonly call: Pending,
    first: readonly Member[],
  ) {
    void this.follow(first).then(this.finish, this.fail);
  }

  wake(): void {
    this.pause.abort();
  }

  end(): void {
    this.lifetime.cancel(new Withdrawn("The call has ended."));
    this.wake();
    if (!this.isFinished) this.request("tasks/cancel").catch(() => {});
  }

  private readonly finish = (outcome: Outcome): void => {
    this.isFinished = true;
    if (!this.lifetime.reason) this.call.settle(outcome);
  };

  /** Whatever went wrong, the task has begun, so the call must not look like one that can be sent again. */
  private readonly fail = (error: unknown): void => {
    if (this.lifetime.reason) return;
    const advice = "It may have done part of its work: check before you try again.";
    const clause = `could not see its task to the end (${messageOf(error) || "it lost its session"}). ${advice}`;
    this.call.settle(
      error instanceof Failure && error.code === "too_large" ? error : unavailable(this.link.server, clause),
    );
  };

  private async follow(first: readonly Member[]): Promise<Outcome> {
    const { isModern } = this.link;
    let result: Promise<Outcome> | undefined;
    // The first state is only a seed, without a result or questions.
    let state = await (stringAt(first, "status") === "working" ? this.next(first) : this.poll());
    for (; ; state = await this.next(state)) {
      const status = stringAt(state, "status");
      this.isFinished = status === "completed" || status === "failed" || status === "cancelled";
      if (status === "cancelled") throw new Error(stringAt(state, "statusMessage") ?? "it was cancelled there");
      if (this.isFinished) return isModern ? outcomeIn(state) : (result ?? this.legacyResult());
      if (status !== "input_required") continue;
      if (isModern) await this.answer(questionsOf(outcomeFrom("result", state)));
      // A legacy server asks its questions while it is being asked for the result.
      else if (!result) void (result = this.legacyResult()).then(this.finish, this.fail);
    }
  }

  /** Tells the agent that the work goes on, waits as long as the server has asked, and looks again. */
  private async next(state: readonly Member[]): Promise<readonly Member[]> {
    const { isModern } = this.link;
    const message = stringAt(state, "statusMessage");
    const progress = member("progress", ++this.steps * (isModern ? 1 : LEGACY_PROGRESS_STEP));
    const params = message === undefined ? [progress] : [progress, member("message", message)];
    if (!this.hasProgress && this.call.caller?.agent.wantsProgress)
      this.call.caller.agent.notify("notifications/progress", params);
    const asked = valueAt(state, isModern ? "pollIntervalMs" : "pollInterval");
    await sleep(MIN_POLL_MS);
    await this.wait((typeof asked === "number" ? asked : DEFAULT_POLL_MS) - MIN_POLL_MS);
    return this.poll();
  }

  private async wait(ms: number): Promise<void> {
    if (ms > 0) await sleep(delayOf(ms / 1000), undefined, { signal: this.pause.signal }).catch(() => {});
    this.lifetime.check();
    this.pause = new AbortController();
  }

  /** A task outlives a broken connection, so a look that gets no answer is repeated. */
  private async poll(): Promise<readonly Member[]> {
    for (let failures = 0; ; failures++) {
      const answer = await this.request("tasks/get").catch(async (error: unknown) => {
        const mayPass = error instanceof Failure && (error.code === "server_unavailable" || error.code === "busy");
        if (!mayPass || failures === MAX_FAILED_POLLS) throw error;
        await this.wait(retryTimeAfter(error, backoffMs(failures, 250, 5000)) - Date.now());
      });
      this.lifetime.check();
      if (answer?.kind === "error") throw rpcErrorOf(answer);
      if (answer) return answer.members;
    }
  }

  private async legacyResult(): Promise<Outcome> {
    const outcome = await this.request("tasks/result", [], this.lifetime);
    const meta = without(membersAt(outcome.members, "_meta"), RELATED_TASK_KEY);
    const members = replacing(outcome.members, rawMember("_meta", objectText(meta)));
    return outcomeFrom(outcome.kind, meta.length > 0 ? members : without(members, "_meta"));
  }

  /** A server may go on showing a question for a while after it has been answered. */
  private async answer(questions: readonly Question[]): Promise<void> {
    if (questions.length > MAX_QUESTIONS || this.answered.size > MAX_ANSWERED)
      throw new Error("it asks too many questions");
    for (const question of questions.filter(({ key }) => !this.answered.has(key))) {
      this.answered.add(question.key);
      const answer = await this.link.ask(`${this.id} ${question.key}`, question, this.call.id);
      this.lifetime.check();
      if (answer?.kind !== "result") throw new Error("it needs input, which the agent did not give");
      const responses = rawMember("inputResponses", objectText([rawMember(question.key, answer.text)]));
      const taken = await this.request("tasks/update", [responses]);
      if (taken.kind === "error") throw rpcErrorOf(taken);
    }
  }

  private request(method: string, more: readonly Member[] = [], cancellation?: Cancellation): Promise<Outcome> {
    const { caller, meta } = this.call.outgoing;
    return this.link.send({ method, params: [member("taskId", this.id), ...more], caller, meta, cancellation });
  }
}

function outcomeIn(state: readonly Member[]): Outcome {
  const kind = stringAt(state, "status") === "failed" ? "error" : "result";
  const { text = "" } = memberNamed(state, kind) ?? {};
  if (!text.startsWith("{")) throw new Error(stringAt(state, "statusMessage") ?? `it ended with no ${kind}`);
  return { kind, text, members: membersOf(text) };
}
