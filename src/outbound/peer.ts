import { Failure } from "../errors.js";
import type { Frame } from "../protocol/framing.js";
import {
  errorOf,
  type Message,
  type Notification,
  notificationText,
  type Outcome,
  type Request,
  readMessage,
  requestText,
  responseText,
  tooLarge,
  type Unreadable,
} from "../protocol/message.js";
import { SlotMap } from "../async/slot-list.js";
import { delayOf } from "../async/time.js";
import { type Channel, type ChannelEvents, unavailable } from "./channel.js";
import type { Caller, Outgoing } from "./link.js";
import type { InstanceSpec } from "./server-deps.js";

/** A request that the server has not answered yet. */
export interface Pending {
  readonly id: number;
  readonly outgoing: Outgoing;
  readonly caller: Caller | undefined;
  /** Set once the server has answered with a task. The request then stays here until the task has ended. */
  task: RunningTask | undefined;
  /** Questions of the server's that are waiting for this call's agent. */
  asking: number;
  /** Open questions that this call may be waiting for. Its silence does not count meanwhile. */
  waiting: number;
  readonly silence: NodeJS.Timeout | undefined;
  settle(ending: Outcome | Error): void;
}

export interface RunningTask {
  readonly id: string;
  /** The server has reported progress of its own. */
  hasProgress: boolean;
  /** Its status may have changed. */
  wake(): void;
  /** The call has ended, in whatever way. */
  end(): void;
}

export interface PeerEvents {
  incoming(message: Request | Notification, parent: number | undefined): void;
  /** A call was given up, and the server may still be working on it. */
  abandoned(id: number, caller: Caller): void;
  /** A call was answered with an error. */
  refused(error: Outcome, caller: Caller): void;
  /** A call that was given up has been answered after all. */
  answeredLate(id: number): void;
  noise(line: string): void;
  resumed(): void;
  closed(reason: string): void;
}

/** The number in an id or progress token that a server echoes, or `NaN`. Some servers turn a number into a string. */
export function ourIdOf(text = ""): number {
  return Number.parseFloat(text.startsWith('"') && /^"\d+"$/.test(text) ? text.slice(1) : text);
}

/** JSON-RPC with one server. It alone owns the pending requests, and fails them all when it closes. */
export class Peer implements ChannelEvents {
  readonly pending = new SlotMap<Pending>();
  closedBecause: string | undefined;
  channel: Channel | undefined;
  /** Gives the task that an answer announces, if it does. */
  taskIn: ((pending: Pending, answer: Outcome) => RunningTask | undefined) | undefined;
  private lastId = 0;
  private closing: Promise<void> | undefined;
  private onAllAnswered: (() => void) | undefined;

  constructor(
    private readonly spec: InstanceSpec,
    private readonly events: PeerEvents,
  ) {}

  async open(channel: Channel): Promise<void> {
    this.channel = channel;
    if (this.closedBecause !== undefined) await channel.close();
  }

  /** `paramsText` gives the whole of `params`, which may mention the request's id. */
  request(
    outgoing: Outgoing,
    modern: boolean,
    paramsText: (id: number) => string,
    timeoutSeconds?: number,
  ): Promise<Outcome> {
    const { method, params, definition, caller, cancellation } = outgoing;
    return new Promise((resolve, reject) => {
      cancellation?.check();
      if (this.closedBecause !== undefined) throw this.gone("The call did not run.");
      const id = ++this.lastId;
      const stopListening = cancellation?.onCancel((reason) => this.abandon(id, reason));
      const pending: Pending = {
        id,
        outgoing,
        caller,
        task: undefined,
        asking: 0,
        waiting: 0,
        silence:
          timeoutSeconds === undefined
            ? undefined
            : setTimeout(this.timedOut, delayOf(timeoutSeconds), id, timeoutSeconds),
        settle: (ending) => {
          this.pending.delete(id);
          clearTimeout(pending.silence);
          stopListening?.();
          pending.task?.end();
          if (ending instanceof Error) reject(ending);
          else resolve(ending);
          if (this.onAllAnswered && !this.isWorking()) this.onAllAnswered();
        },
      };
      this.pending.set(id, pending);
      try {
        this.channel?.send(requestText(String(id), method, paramsText(id)), { id, method, modern, params, definition });
      } catch (error) {
        pending.settle(error as Error);
      }
    });
  }

  /** Sends a notification or a response. Nothing waits for these, so one that cannot be sent is dropped. */
  post(text: string): void {
    try {
      if (this.closedBecause === undefined) this.channel?.send(text);
    } catch {}
  }

  message(frame: Frame, parent?: number): void {
    const message = typeof frame === "string" ? readMessage(frame) : tooLarge(frame, this.spec.deps.messageBytes());
    if (message.kind === "batch") for (const each of message.messages) this.receive(each, parent);
    else if (message.kind === "unreadable" && message.id === undefined && typeof frame === "string")
      this.events.noise(frame);
    else this.receive(message, parent);
  }

  awaits(id: number): boolean {
    const pending = this.pending.get(id);
    return pending !== undefined && !pending.task;
  }

  failed(id: number, failure: Error): void {
    this.pending.get(id)?.settle(failure);
  }

  resumed(): void {
    this.events.resumed();
  }

  closed(reason: string): void {
    if (this.closedBecause !== undefined) return;
    this.closedBecause = reason;
    this.closing = this.channel?.close();
    this.events.closed(reason);
    for (const pending of this.pending.values()) pending.settle(this.gone("The call may or may not have run."));
  }

  async close(reason: string, graceful = false): Promise<void> {
    if (graceful && this.isWorking()) await new Promise<void>((resolve) => (this.onAllAnswered = resolve));
    this.closed(reason);
    await this.closing;
  }

  /** A subscription is never answered, so nothing waits for one. */
  private isWorking(): boolean {
    for (const { outgoing } of this.pending.values()) if (outgoing.method !== "subscriptions/listen") return true;
    return false;
  }

  private receive(message: Message, parent: number | undefined): void {
    if (message.kind === "request" || message.kind === "notification") return this.events.incoming(message, parent);
    if (message.kind === "unreadable" && !message.isResponse) {
      if (message.id !== undefined && message.tooLarge) this.post(responseText(message.id, errorOf(message.error)));
      return;
    }
    const id = message.id === undefined || message.id === "null" ? parent : ourIdOf(message.id);
    const pending = id === undefined ? undefined : this.pending.get(id);
    if (!pending) return id === undefined ? undefined : this.events.answeredLate(id);
    if (message.kind !== "response") return pending.settle(this.unusable(message));
    if (message.outcome.kind === "error" && pending.caller) this.events.refused(message.outcome, pending.caller);
    pending.task ??= this.taskIn?.(pending, message.outcome);
    if (!pending.task) pending.settle(message.outcome);
  }

  private unusable(message: Unreadable): Failure {
    const { server, deps } = this.spec;
    if (!message.tooLarge) return unavailable(server.name, `sent a malformed answer. ${message.error.message}`);
    const text = `The result from server '${server.name}' is larger than limits.messageBytes (${deps.messageBytes()}). Ask for less at a time.`;
    return new Failure("too_large", text);
  }

  private readonly timedOut = (id: number, seconds: number): void => {
    const pending = this.pending.get(id);
    // Each request about a task has a timeout of its own.
    if (pending?.task) return;
    if (pending?.waiting) return void pending.silence?.refresh();
    const text = `Server '${this.spec.server.name}' gave no reply or progress for ${seconds} s (timeoutSeconds). It was told to cancel, but the work may have been done: check before you try again.`;
    this.abandon(id, new Failure("timeout", text));
  };

  private abandon(id: number, reason: Error): void {
    const pending = this.pending.get(id);
    if (!pending) return;
    if (pending.caller) this.events.abandoned(id, pending.caller);
    if (!pending.task && !this.channel?.abandon?.(id)) {
      this.post(notificationText("notifications/cancelled", JSON.stringify({ requestId: id, reason: reason.message })));
    }
    pending.settle(reason);
  }

  private gone(fate: string): Failure {
    const advice = `${fate} The next call starts the server again.${this.channel?.diagnosis?.() ?? ""}`;
    return unavailable(this.spec.server.name, `${this.closedBecause}. ${advice}`);
  }
}
