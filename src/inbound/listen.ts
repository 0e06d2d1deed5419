import { type Cancellation, Withdrawn } from "../async/cancellation.js";
import type { Listener } from "../catalogue/listeners.js";
import { Failure } from "../errors.js";
import { watchResource } from "../pipeline/methods/resources.js";
import { inSession } from "../pipeline/resolve.js";
import { serve } from "../pipeline/serve.js";
import type { Handler, Services } from "../pipeline/services.js";
import type { CallContext } from "../policy/context.js";
import type { Member } from "../protocol/json.js";
import { isRecord, member, objectText, rawMember, valueAt } from "../protocol/members.js";
import {
  INVALID_PARAMS,
  notificationText,
  type Outcome,
  outcomeFrom,
  responseText,
  resultOf,
  RpcError,
} from "../protocol/message.js";
import { forModernAgent } from "../protocol/translate.js";
import { LIST_KINDS, type ListKind } from "../protocol/versions.js";
import type { Session } from "../session/session.js";
import { cancellationFor } from "./in-flight.js";
import { quietAgent } from "./local.js";
import type { Round } from "./modern-agent.js";
import { tagged } from "./relaying.js";

export const MAX_SUBSCRIPTIONS = 1024;
const streamsBySession = new WeakMap<object, number>();

/** Serves `subscriptions/listen`. The stream stays open until the agent ends it, its session ends, or the gateway does. */
export async function listen(services: Services, round: Round): Promise<void> {
  const stream = new ListenStream(services, round);
  const agent = { ...quietAgent(round.origin, round.connection), capabilities: round.capabilities };
  const request = {
    id: round.id,
    method: round.method,
    params: round.params,
    agent,
    cancellation: stream.cancellation,
  };
  const open: Handler = () =>
    inSession(
      services,
      request,
      () => false,
      (context, session) => stream.open(context, session),
    );
  const { outcome, status } = await serve(services, request, open);
  if (outcome.kind === "error") stream.end(outcome, status);
}

class ListenStream implements Listener {
  readonly cancellation: Cancellation;
  sessions: ReadonlySet<string> = new Set();
  private session: string | undefined;
  private kinds: readonly ListKind[] = [];
  private acknowledged = false;
  private ended = false;
  private readonly cleanUps: (() => void)[];

  constructor(
    private readonly services: Services,
    private readonly round: Round,
  ) {
    this.cancellation = cancellationFor(services, round.origin, round.id);
    this.cleanUps = [round.reply.watch(this.cancellation), () => services.listeners.delete(this)];
    this.cancellation.onCancel((reason) => (reason instanceof Withdrawn ? this.end(undefined) : this.close()));
  }

  async open(context: CallContext, session: Session): Promise<Outcome> {
    const wanted = valueAt(this.round.params.members, "notifications");
    const uris: unknown = isRecord(wanted) ? (wanted.resourceSubscriptions ?? []) : undefined;
    if (
      !isRecord(wanted) ||
      !Array.isArray(uris) ||
      uris.length > MAX_SUBSCRIPTIONS ||
      !uris.every((uri) => typeof uri === "string")
    ) {
      throw new RpcError(
        INVALID_PARAMS,
        `notifications must be an object, with at most ${MAX_SUBSCRIPTIONS} URIs as resourceSubscriptions.`,
      );
    }
    const count = (change: number): void =>
      void streamsBySession.set(session, (streamsBySession.get(session) ?? 0) + change);
    if ((streamsBySession.get(session) ?? 0) >= this.services.config.limits.callsPerSession) {
      throw new Failure("busy", "This session has too many open subscriptions (limits.callsPerSession). End some.");
    }
    const { host } = session.state;
    count(1);
    this.whenEnded(() => count(-1));
    this.session = session.key;
    this.sessions = this.round.connection?.served ?? new Set([session.key]);
    this.kinds = LIST_KINDS.filter((kind) => wanted[`${kind}ListChanged`] === true);
    const watched = (await Promise.all([...new Set(uris)].map((uri) => this.watch(context, session, uri)))).flat();

    const granted = Object.fromEntries(this.kinds.map((kind) => [`${kind}ListChanged`, true]));
    this.acknowledged = true;
    this.send("notifications/subscriptions/acknowledged", [
      member("notifications", { ...granted, ...(watched.length > 0 && { resourceSubscriptions: watched }) }),
    ]);
    if (session.state.host?.tokenHash !== host?.tokenHash) this.close();
    if (!this.ended) this.services.listeners.add(this, this.round.connection !== undefined);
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

  tokenReplaced(key: string): void {
    this.sessionEnded(key);
  }

  /** On a pipe MCP also wants the request cancelled. The result goes first, since it says that the end was orderly. */
  close(): void {
    if (this.ended) return;
    const { id, connection, reply } = this.round;
    this.end(outcomeFrom("result", tagged([], id)));
    if (connection)
      reply.send(notificationText("notifications/cancelled", objectText(tagged([rawMember("requestId", id)], id))));
  }

  end(outcome: Outcome | undefined, status?: number): void {
    if (this.ended) return;
    this.ended = true;
    for (const cleanUp of this.cleanUps) cleanUp();
    const { id, method, reply } = this.round;
    reply.finish(outcome && responseText(id, forModernAgent(method, outcome)), status);
  }

  /** A resource that cannot be watched is left out of the acknowledgement. */
  private async watch(context: CallContext, session: Session, uri: string): Promise<string[]> {
    try {
      this.whenEnded(
        await watchResource(this.services, context, session, uri, (params) =>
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
      this.round.reply.send(notificationText(method, objectText(tagged(params, this.round.id))), droppable);
  }
}
