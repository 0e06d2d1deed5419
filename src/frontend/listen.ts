import { Cancellation, Withdrawn } from "../cancellation.js";
import { Failure } from "../errors.js";
import { Call } from "../gateway/call.js";
import type { Gateway } from "../gateway/gateway.js";
import type { Listener } from "../gateway/listeners.js";
import { serve } from "../gateway/requests.js";
import { watchResource } from "../gateway/resources.js";
import { seatCall } from "../gateway/seating.js";
import type { Member } from "../protocol/json.js";
import { isRecord, member, membersAt, objectText, rawMember, replacing, valueAt } from "../protocol/members.js";
import {
  INVALID_PARAMS,
  notificationText,
  type Outcome,
  outcomeFrom,
  RpcError,
  responseText,
  resultOf,
} from "../protocol/message.js";
import { forModernAgent } from "../protocol/translate.js";
import { LIST_KINDS, type ListKind, SUBSCRIPTION_KEY } from "../protocol/versions.js";
import { quietAgent } from "./local.js";
import type { Round } from "./modern-agent.js";

export const MOST_SUBSCRIPTIONS = 1024;
const streamsBySession = new WeakMap<object, number>();

/** Serves `subscriptions/listen`. The stream stays open until the agent ends it, its session ends, or the gateway does. */
export async function listen(gateway: Gateway, round: Round): Promise<void> {
  const stream = new ListenStream(gateway, round);
  const agent = { ...quietAgent(round.origin, round.line), capabilities: round.capabilities };
  const call = new Call(round.method, round.params, agent, stream.cancellation);
  const outcome = await serve(gateway, call, () => stream.open(call));
  if (outcome.kind === "error") stream.end(outcome, call.status);
}

class ListenStream implements Listener {
  readonly cancellation = new Cancellation();
  sessions: ReadonlySet<string> = new Set();
  private session: string | undefined;
  private kinds: readonly ListKind[] = [];
  private acknowledged = false;
  private ended = false;
  private readonly cleanUps: (() => void)[];

  constructor(
    private readonly gateway: Gateway,
    private readonly round: Round,
  ) {
    this.cleanUps = [round.reply.watch(this.cancellation), () => gateway.listeners.delete(this)];
    this.cancellation.onCancel((reason) => (reason instanceof Withdrawn ? this.end(undefined) : this.close()));
  }

  async open(call: Call): Promise<Outcome> {
    const wanted = valueAt(call.params.members, "notifications");
    const uris: unknown = isRecord(wanted) ? (wanted.resourceSubscriptions ?? []) : undefined;
    if (
      !isRecord(wanted) ||
      !Array.isArray(uris) ||
      uris.length > MOST_SUBSCRIPTIONS ||
      !uris.every((uri) => typeof uri === "string")
    ) {
      throw new RpcError(
        INVALID_PARAMS,
        `notifications must be an object, with at most ${MOST_SUBSCRIPTIONS} URIs as resourceSubscriptions.`,
      );
    }
    const { session } = await seatCall(this.gateway, call);
    const count = (change: number): void =>
      void streamsBySession.set(session, (streamsBySession.get(session) ?? 0) + change);
    if ((streamsBySession.get(session) ?? 0) >= this.gateway.config.limits.callsPerSession) {
      throw new Failure("busy", "This session has too many open subscriptions (limits.callsPerSession). End some.");
    }
    count(1);
    this.whenEnded(() => count(-1));
    this.session = session.key;
    this.sessions = this.round.line?.served ?? new Set([session.key]);
    this.kinds = LIST_KINDS.filter((kind) => wanted[`${kind}ListChanged`] === true);
    const watched = (await Promise.all([...new Set(uris)].map((uri) => this.watch(call, uri)))).flat();

    const granted = Object.fromEntries(this.kinds.map((kind) => [`${kind}ListChanged`, true]));
    this.acknowledged = true;
    this.send("notifications/subscriptions/acknowledged", [
      member("notifications", { ...granted, ...(watched.length > 0 && { resourceSubscriptions: watched }) }),
    ]);
    if (!this.ended) this.gateway.listeners.add(this, this.round.line !== undefined);
    return resultOf({});
  }

  attended(): (string | undefined)[] {
    return [this.session];
  }

  listChanged(kind: ListKind): void {
    if (this.kinds.includes(kind)) this.send(`notifications/${kind}/list_changed`, []);
  }

  sessionEnded(key: string): void {
    if (key === this.session) this.close();
  }

  close(): void {
    this.end(outcomeFrom("result", this.tagged([])));
  }

  end(outcome: Outcome | undefined, status?: number): void {
    if (this.ended) return;
    this.ended = true;
    for (const cleanUp of this.cleanUps) cleanUp();
    const { id, method, reply } = this.round;
    reply.finish(outcome && responseText(id, forModernAgent(method, outcome)), status);
  }

  /** A resource that cannot be watched is left out of the acknowledgement. */
  private async watch(call: Call, uri: string): Promise<string[]> {
    try {
      this.whenEnded(
        await watchResource(this.gateway, call, uri, (params) =>
          this.send("notifications/resources/updated", params, true),
        ),
      );
      return [uri];
    } catch {
      return [];
    }
  }

  private whenEnded(cleanUp: () => void): void {
    if (this.ended) cleanUp();
    else this.cleanUps.push(cleanUp);
  }

  private send(method: string, params: readonly Member[], droppable = false): void {
    if (this.acknowledged && !this.ended)
      this.round.reply.send(notificationText(method, objectText(this.tagged(params))), droppable);
  }

  private tagged(members: readonly Member[]): Member[] {
    const meta = replacing(membersAt(members, "_meta"), rawMember(SUBSCRIPTION_KEY, this.round.id));
    return replacing(members, rawMember("_meta", objectText(meta)));
  }
}
