import { FifoMap } from "toad-cache";
import { Cancellation, Withdrawn } from "../async/cancellation.js";
import { messageOf } from "../errors.js";
import { type Member, scan } from "../protocol/json.js";
import {
  memberNamed,
  membersAt,
  membersOf,
  objectText,
  rawMember,
  replacing,
  stringAt,
  without,
} from "../protocol/members.js";
import {
  errorOf,
  INTERNAL_ERROR,
  INVALID_REQUEST,
  METHOD_NOT_FOUND,
  type Notification,
  type Outcome,
  type Request,
  RpcError,
  responseText,
  resultOf,
} from "../protocol/message.js";
import { ELICIT, LIST_ROOTS, MAX_QUESTIONS, missingCapability, SAMPLE } from "../protocol/questions.js";
import { LIST_KINDS, SUBSCRIPTION_KEY } from "../protocol/versions.js";
import type { Caller, Hello, LinkEvents } from "./link.js";
import { ourIdOf, Peer, type PeerEvents, type Pending } from "./peer.js";
import { NO_ROOTS, offersRoots, rootsOf } from "./roots.js";
import type { InstanceSpec } from "./server-deps.js";
import { RELATED_TASK_KEY } from "./task.js";

/** How long a server is taken to be still working on a call that it was told to cancel. */
const WINDING_DOWN_MS = 30_000;
const MAX_WINDING_DOWN = 4096;
const MAX_ELICITATIONS = 4096;
const MAX_NOISE_LOGGED = 20;
const AMBIGUOUS =
  'Several sessions have calls in flight on this server, so workgate cannot tell whose question this is. Set "scope": "session" for this server.';

/** Passes a server's notifications and questions to the call that caused them. It never guesses which that is. */
export class Inbox implements PeerEvents {
  readonly peer: Peer;
  /** Each open `subscriptions/listen` by its id, with the resource that it is for. */
  readonly subscriptions = new Map<
    number,
    { uri: string | undefined; onAcknowledged(granted: readonly Member[]): void }
  >();
  /** Present once the server has been greeted. */
  hello: Hello | undefined;
  hasGivenRoots = false;
  private readonly questions = new Map<string, { session: string; withdrawal: Cancellation }>();
  private readonly windingDown = new FifoMap<{ session: string; until: number }>(MAX_WINDING_DOWN);
  /** The session that was given each elicitation by URL, which often completes after its call has ended. */
  private readonly elicitations = new FifoMap<string>(MAX_ELICITATIONS);
  private noiseLogged = 0;

  constructor(
    private readonly spec: InstanceSpec,
    private readonly events: LinkEvents,
  ) {
    this.peer = new Peer(spec, this);
  }

  incoming(message: Request | Notification, parent: number | undefined): void {
    if (message.kind === "notification") return this.notified(message, parent);
    // A modern server may not send requests, nor its client responses.
    if (this.hello?.era === "modern") return;
    void this.answer(message, this.taskCallOf(message.params)?.id ?? parent)
      .catch((error: unknown) =>
        errorOf(error instanceof RpcError ? error : { code: INTERNAL_ERROR, message: messageOf(error) }),
      )
      .then((answer) => answer && this.peer.post(responseText(message.id, answer)));
  }

  abandoned(id: number, { session }: Caller): void {
    this.windingDown.set(id, { session, until: Date.now() + WINDING_DOWN_MS });
    if (this.questions.size === 0) return;
    // While the session has another call here, its questions may be that one's.
    const isItsCall = ({ caller, outgoing }: Pending): boolean =>
      caller?.session === session && !outgoing.method.startsWith("tasks/");
    if ([...this.peer.pending.values()].filter(isItsCall).length > 1) return;
    for (const question of this.questions.values())
      if (question.session === session)
        question.withdrawal.cancel(new RpcError(INVALID_REQUEST, "The call was cancelled."));
  }

  /** An error may name elicitations that must complete before the call is sent again. */
  refused({ members }: Outcome, { session }: Caller): void {
    const { elements = [] } = scan(memberNamed(membersAt(members, "data"), "elicitations")?.text ?? "[]");
    for (const text of elements) this.noteElicitation(membersOf(text), session);
  }

  answeredLate(id: number): void {
    this.windingDown.delete(id);
  }

  noise({ length }: string): void {
    const { server, deps } = this.spec;
    if (this.noiseLogged++ < MAX_NOISE_LOGGED)
      deps.log.warn("A server wrote something other than MCP", { server: server.name, characters: length });
  }

  /** In the modern era each resource has a stream of its own, which `uri` names. */
  resumed(uri?: string): void {
    if (uri === undefined) for (const kind of LIST_KINDS) this.events.listChanged(kind);
    if (uri !== undefined || this.hello?.era === "legacy") this.events.updatesMissed(uri);
  }

  closed(reason: string): void {
    for (const { withdrawal } of this.questions.values()) withdrawal.cancel(new Withdrawn("The server stopped."));
    this.events.closed(reason);
  }

  private notified({ method, params }: Notification, parent: number | undefined): void {
    const changed = LIST_KINDS.find((kind) => method === `notifications/${kind}/list_changed`);
    if (changed) return this.events.listChanged(changed);
    switch (method) {
      case "notifications/progress": {
        const pending = this.peer.pending.get(ourIdOf(memberNamed(params, "progressToken")?.text));
        pending?.silence?.refresh();
        if (pending?.task) pending.task.hasProgress = true;
        return pending?.caller?.agent.notify(method, params);
      }
      case "notifications/resources/updated": {
        const subscription = this.subscriptions.get(subscriptionIdIn(params));
        const hasEnded = !subscription && !Number.isNaN(subscriptionIdIn(params));
        return hasEnded ? undefined : this.events.resourceUpdated(untagged(params), subscription?.uri);
      }
      case "notifications/subscriptions/acknowledged":
        return this.subscriptions.get(subscriptionIdIn(params))?.onAcknowledged(membersAt(params, "notifications"));
      case "notifications/tasks":
      case "notifications/tasks/status":
        return this.callWithTask(stringAt(params, "taskId"))?.task?.wake();
      case "notifications/cancelled":
        return this.withdrawn(memberNamed(params, "requestId")?.text ?? "");
      case "notifications/elicitation/complete": {
        const session = this.elicitations.get(stringAt(params, "elicitationId") ?? "");
        if (session === undefined) return;
        // An agent on HTTP may have no stream but those of its calls.
        const call = [...this.peer.pending.values()].find(({ caller }) => caller?.session === session);
        return call ? call.caller?.agent.notify(method, params) : this.spec.deps.notify(session, method, params);
      }
      default: {
        // An extension's stream is a request that stays open, and each of its events names that request.
        const stream = subscriptionIdIn(params);
        const cause = this.causeOf(this.peer.pending.has(stream) ? stream : parent);
        if (cause === undefined) this.events.stray(method, params);
        else if (cause !== "ambiguous") cause.caller?.agent.notify(method, params);
      }
    }
  }

  /** A legacy server takes back a question this way, and a modern one ends a subscription. */
  private withdrawn(id: string): void {
    const reason = new Withdrawn("The server withdrew it.");
    this.questions.get(id)?.withdrawal.cancel(reason);
    if (this.subscriptions.has(ourIdOf(id))) this.peer.failed(ourIdOf(id), reason);
  }

  /** Gives nothing for a question that the server has withdrawn. */
  async answer(
    { id, method, params }: Omit<Request, "kind">,
    parent: number | undefined,
  ): Promise<Outcome | undefined> {
    if (method === "ping") return resultOf({});
    const { server, context, offer, deps } = this.spec;
    const wantsRoots = method === LIST_ROOTS && offersRoots(server, context);
    const ownRoots = wantsRoots && rootsOf(server, context, this.hello);
    this.hasGivenRoots ||= Boolean(ownRoots);
    if (ownRoots) return ownRoots;
    const isKnown = method === LIST_ROOTS || method === ELICIT || method === SAMPLE;
    // Only a legacy agent can be sent a request of any method.
    if (isKnown ? method === LIST_ROOTS && !wantsRoots : !deps.passthrough || offer.era === "modern")
      throw new RpcError(METHOD_NOT_FOUND, `This client does not offer ${method}.`);
    const cause = this.causeOf(parent);
    if (cause === "ambiguous") throw new RpcError(INVALID_REQUEST, AMBIGUOUS);
    if (wantsRoots && !cause?.caller?.agent.capabilities.roots) return NO_ROOTS;
    if (!cause?.caller) throw new RpcError(INVALID_REQUEST, "No call is in flight, so there is no agent to ask.");
    const question = { key: "input", method, params: untagged(params, RELATED_TASK_KEY) };
    const missing = isKnown && missingCapability(cause.caller.agent.capabilities, question);
    if (missing)
      throw new RpcError(METHOD_NOT_FOUND, `The agent that made this call does not offer ${JSON.stringify(missing)}.`);
    if (this.questions.size >= MAX_QUESTIONS || this.questions.has(id))
      throw new RpcError(INVALID_REQUEST, "Too many questions are open.");

    const withdrawal = new Cancellation();
    this.questions.set(id, { session: cause.caller.session, withdrawal });
    this.noteElicitation(params, cause.caller.session);
    cause.asking++;
    // Without a parent, the call that carries the question need not be the one that waits for its answer.
    const waiters = parent === undefined ? [...this.peer.pending.values()].filter(({ caller }) => caller) : [cause];
    for (const waiter of waiters) waiter.waiting++;
    try {
      return (await cause.caller.agent.ask([question], withdrawal))[0];
    } catch (error) {
      if (withdrawal.reason instanceof Withdrawn) return undefined;
      throw error;
    } finally {
      this.questions.delete(id);
      cause.asking--;
      for (const waiter of waiters) {
        waiter.waiting--;
        waiter.silence?.refresh();
      }
    }
  }

  private noteElicitation(params: readonly Member[], session: string): void {
    const id = stringAt(params, "elicitationId");
    if (id !== undefined) this.elicitations.set(id, session);
  }

  /** The call whose task a legacy server's question names. */
  private taskCallOf(params: readonly Member[]): Pending | undefined {
    return this.callWithTask(stringAt(membersAt(membersAt(params, "_meta"), RELATED_TASK_KEY), "taskId"));
  }

  private callWithTask(id: string | undefined): Pending | undefined {
    return id === undefined ? undefined : [...this.peer.pending.values()].find(({ task }) => task?.id === id);
  }

  /** Without a parent, any call will do as long as all that the server may be working on belongs to one session. */
  private causeOf(parent: number | undefined): Pending | "ambiguous" | undefined {
    if (parent !== undefined) return this.peer.pending.get(parent);
    let cause: Pending | undefined;
    for (const pending of this.peer.pending.values()) {
      if (!pending.caller) continue;
      if (cause && cause.caller?.session !== pending.caller.session) return "ambiguous";
      if (!cause || pending.asking <= cause.asking) cause = pending;
    }
    for (const [id, { value }] of this.windingDown.items) {
      if (value.until < Date.now()) this.windingDown.delete(id);
      else if (cause && cause.caller?.session !== value.session) return "ambiguous";
    }
    return cause;
  }
}

function subscriptionIdIn(params: readonly Member[]): number {
  return ourIdOf(memberNamed(membersAt(params, "_meta"), SUBSCRIPTION_KEY)?.text);
}

/** The id of the gateway's own subscription or task means nothing to an agent. */
function untagged(params: readonly Member[], key = SUBSCRIPTION_KEY): readonly Member[] {
  if (!memberNamed(membersAt(params, "_meta"), key)) return params;
  const meta = without(membersAt(params, "_meta"), key);
  return meta.length === 0 ? without(params, "_meta") : replacing(params, rawMember("_meta", objectText(meta)));
}
