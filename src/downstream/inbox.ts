import { Cancellation, Withdrawn } from "../cancellation.js";
import { messageOf } from "../errors.js";
import type { Member } from "../protocol/json.js";
import { memberNamed, membersAt, objectText, rawMember, replacing, without } from "../protocol/members.js";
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
import { ELICIT, LIST_ROOTS, MOST_QUESTIONS, missingCapability, SAMPLE } from "../protocol/questions.js";
import { LIST_KINDS, SUBSCRIPTION_KEY } from "../protocol/versions.js";
import type { Caller, LinkEvents } from "./link.js";
import { ourIdOf, type Peer, type Pending } from "./peer.js";

/** How long a server is taken to be still working on a call that it was told to cancel. */
const WINDING_DOWN_MS = 30_000;
const MOST_WINDING_DOWN = 4096;
const AMBIGUOUS =
  'Several sessions have calls in flight on this server, so workgate cannot tell whose question this is. Set "scope": "session" for this server.';

/** The answer to `roots/list` for an instance that has a directory. A session's own instance without one asks its agent. */
export type Roots = Outcome | "relayed" | undefined;

/** Takes what a server sends unasked to the one call that caused it, and never guesses which that is. */
export class Inbox {
  /** Callbacks by the id of the `subscriptions/listen` that they wait for. */
  readonly acknowledgements = new Map<number, () => void>();
  private readonly questions = new Map<string, { session: string; withdrawal: Cancellation }>();
  private readonly windingDown = new Map<number, { session: string; until: number }>();

  constructor(
    private readonly peer: Peer,
    private readonly events: LinkEvents,
    private readonly roots: Roots,
  ) {}

  receive(message: Request | Notification, parent: number | undefined): void {
    if (message.kind === "notification") return this.notified(message, parent);
    void this.answer(message, parent)
      .catch((error: unknown) =>
        errorOf(error instanceof RpcError ? error : { code: INTERNAL_ERROR, message: messageOf(error) }),
      )
      .then((answer) => answer && this.peer.post(responseText(message.id, answer)));
  }

  abandoned(id: number, { session }: Caller): void {
    this.windingDown.set(id, { session, until: Date.now() + WINDING_DOWN_MS });
    if (this.windingDown.size > MOST_WINDING_DOWN)
      this.windingDown.delete(this.windingDown.keys().next().value as number);
    if (this.questions.size === 0) return;
    // While the session has another call here, its questions may be that one's.
    if ([...this.peer.pending.values()].filter(({ caller }) => caller?.session === session).length > 1) return;
    for (const question of this.questions.values())
      if (question.session === session)
        question.withdrawal.cancel(new RpcError(INVALID_REQUEST, "The call was cancelled."));
  }

  answeredLate(id: number): void {
    this.windingDown.delete(id);
  }

  close(): void {
    for (const { withdrawal } of this.questions.values()) withdrawal.cancel(new Withdrawn("The server stopped."));
  }

  private notified({ method, params }: Notification, parent: number | undefined): void {
    const changed = LIST_KINDS.find((kind) => method === `notifications/${kind}/list_changed`);
    if (changed) return this.events.listChanged(changed);
    switch (method) {
      case "notifications/progress": {
        const pending = this.peer.pending.get(ourIdOf(memberNamed(params, "progressToken")?.text));
        pending?.silence?.refresh();
        return pending?.caller?.agent.notify(method, params);
      }
      case "notifications/resources/updated":
        return this.events.resourceUpdated(untagged(params));
      case "notifications/subscriptions/acknowledged":
        return this.acknowledgements.get(ourIdOf(memberNamed(membersAt(params, "_meta"), SUBSCRIPTION_KEY)?.text))?.();
      case "notifications/cancelled":
        return this.withdrawn(memberNamed(params, "requestId")?.text ?? "");
      default: {
        const cause = this.causeOf(parent);
        if (cause === undefined) this.events.stray(method, params);
        else if (cause !== "ambiguous") cause.caller?.agent.notify(method, params);
      }
    }
  }

  /** A legacy server takes back a question this way, and a modern one ends a subscription. */
  private withdrawn(id: string): void {
    const reason = new Withdrawn("The server withdrew it.");
    this.questions.get(id)?.withdrawal.cancel(reason);
    if (this.acknowledgements.has(ourIdOf(id))) this.peer.failed(ourIdOf(id), reason);
  }

  /** Gives nothing for a question that the server has withdrawn. */
  private async answer({ id, method, params }: Request, parent: number | undefined): Promise<Outcome | undefined> {
    if (method === "ping") return resultOf({});
    const wantsRoots = method === LIST_ROOTS && this.roots !== undefined;
    if (wantsRoots && typeof this.roots === "object") return this.roots;
    if (!wantsRoots && method !== ELICIT && method !== SAMPLE)
      throw new RpcError(METHOD_NOT_FOUND, `This client does not offer ${method}.`);
    const cause = this.causeOf(parent);
    if (cause === "ambiguous") throw new RpcError(INVALID_REQUEST, AMBIGUOUS);
    if (wantsRoots && !cause?.caller?.agent.capabilities.roots) return resultOf({ roots: [] });
    if (!cause?.caller) throw new RpcError(INVALID_REQUEST, "No call is in flight, so there is no agent to ask.");
    const question = { key: "input", method, params };
    const missing = missingCapability(cause.caller.agent.capabilities, question);
    if (missing)
      throw new RpcError(METHOD_NOT_FOUND, `The agent that made this call does not offer ${JSON.stringify(missing)}.`);
    if (this.questions.size >= MOST_QUESTIONS || this.questions.has(id))
      throw new RpcError(INVALID_REQUEST, "Too many questions are open.");

    const withdrawal = new Cancellation();
    this.questions.set(id, { session: cause.caller.session, withdrawal });
    cause.asking++;
    try {
      return (await cause.caller.agent.ask([question], withdrawal))[0];
    } catch (error) {
      if (withdrawal.reason instanceof Withdrawn) return undefined;
      throw error;
    } finally {
      this.questions.delete(id);
      cause.asking--;
      cause.silence?.refresh();
    }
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
    for (const [id, { session, until }] of this.windingDown) {
      if (until < Date.now()) this.windingDown.delete(id);
      else if (cause && cause.caller?.session !== session) return "ambiguous";
    }
    return cause;
  }
}

/** The id of the gateway's own subscription means nothing to an agent. */
function untagged(params: readonly Member[]): readonly Member[] {
  const meta = without(membersAt(params, "_meta"), SUBSCRIPTION_KEY);
  return meta.length === 0 ? without(params, "_meta") : replacing(params, rawMember("_meta", objectText(meta)));
}
