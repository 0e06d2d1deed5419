import type { Cancellation } from "../cancellation.js";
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
import { NumberedRoster } from "../roster.js";
import { delayOf } from "../time.js";
import type { Channel, ChannelEvents, OpenChannel, SentRequest } from "./channel.js";
import type { Caller } from "./link.js";

/** A request that the server has not answered yet. */
export interface Pending {
  readonly method: string;
  readonly caller: Caller | undefined;
  /** Questions of the server's that are waiting for this call's agent. Its silence does not count meanwhile. */
  asking: number;
  readonly silence: NodeJS.Timeout | undefined;
  settle(ending: Outcome | Error): void;
}

interface Dispatch extends Omit<SentRequest, "id"> {
  /** Gives the whole of `params`, which may mention the id. */
  readonly paramsText: (id: number) => string;
  readonly caller?: Caller | undefined;
  readonly cancellation?: Cancellation | undefined;
  readonly timeoutSeconds?: number | undefined;
}

interface PeerEvents {
  incoming(message: Request | Notification, parent: number | undefined): void;
  /** A call was given up, and the server may still be working on it. */
  abandoned(id: number, caller: Caller): void;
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
  readonly pending = new NumberedRoster<Pending>();
  closedBecause: string | undefined;
  channel: Channel | undefined;
  private lastId = 0;
  private closing: Promise<void> | undefined;
  private onAllAnswered: (() => void) | undefined;

  constructor(
    private readonly name: string,
    private readonly messageBytes: () => number,
    private readonly events: PeerEvents,
  ) {}

  async open(openChannel: OpenChannel): Promise<void> {
    this.channel = await openChannel(this);
    if (this.closedBecause !== undefined) await this.channel.close();
  }

  request(dispatch: Dispatch): Promise<Outcome> {
    const { method, caller, cancellation, timeoutSeconds } = dispatch;
    return new Promise((resolve, reject) => {
      cancellation?.check();
      if (this.closedBecause !== undefined) throw this.gone();
      const id = ++this.lastId;
      const stopListening = cancellation?.onCancel((reason) => this.abandon(id, reason));
      const pending: Pending = {
        method,
        caller,
        asking: 0,
        silence:
          timeoutSeconds === undefined
            ? undefined
            : setTimeout(this.timedOut, delayOf(timeoutSeconds), id, timeoutSeconds),
        settle: (ending) => {
          this.pending.delete(id);
          clearTimeout(pending.silence);
          stopListening?.();
          if (ending instanceof Error) reject(ending);
          else resolve(ending);
          if (this.onAllAnswered && !this.isWorking()) this.onAllAnswered();
        },
      };
      this.pending.set(id, pending);
      try {
        const { modern, params, definition } = dispatch;
        this.channel?.send(requestText(String(id), method, dispatch.paramsText(id)), {
          id,
          method,
          modern,
          params,
          definition,
        });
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
    const message = typeof frame === "string" ? readMessage(frame) : tooLarge(frame, this.messageBytes());
    if (message.kind === "batch") for (const each of message.messages) this.receive(each, parent);
    else if (message.kind === "unreadable" && message.id === undefined && typeof frame === "string")
      this.events.noise(frame);
    else this.receive(message, parent);
  }

  awaits(id: number): boolean {
    return this.pending.has(id);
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
    for (const pending of this.pending.values()) pending.settle(this.gone());
  }

  async close(reason: string, graceful = false): Promise<void> {
    if (graceful && this.isWorking()) await new Promise<void>((resolve) => (this.onAllAnswered = resolve));
    this.closed(reason);
    await this.closing;
  }

  /** A subscription is never answered, so nothing waits for one. */
  private isWorking(): boolean {
    for (const { method } of this.pending.values()) if (method !== "subscriptions/listen") return true;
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
    if (pending) pending.settle(message.kind === "response" ? message.outcome : this.unusable(message));
    else if (id !== undefined) this.events.answeredLate(id);
  }

  private unusable(message: Unreadable): Failure {
    if (!message.tooLarge)
      return new Failure(
        "server_unavailable",
        `Server '${this.name}' sent a malformed answer. ${message.error.message}`,
      );
    return new Failure(
      "too_large",
      `The result from server '${this.name}' is larger than limits.messageBytes (${this.messageBytes()}). Ask for less at a time.`,
    );
  }

  private readonly timedOut = (id: number, seconds: number): void => {
    const pending = this.pending.get(id);
    if (pending?.asking) return void pending.silence?.refresh();
    const advice = "It was told to cancel, but the work may have been done: check before you try again.";
    this.abandon(
      id,
      new Failure(
        "timeout",
        `Server '${this.name}' gave no reply or progress for ${seconds} s (timeoutSeconds). ${advice}`,
      ),
    );
  };

  private abandon(id: number, reason: Error): void {
    const pending = this.pending.get(id);
    if (!pending) return;
    if (pending.caller) this.events.abandoned(id, pending.caller);
    if (!this.channel?.abandon?.(id)) {
      this.post(notificationText("notifications/cancelled", JSON.stringify({ requestId: id, reason: reason.message })));
    }
    pending.settle(reason);
  }

  private gone(): Failure {
    const advice = "The call may or may not have run. The next call starts the server again.";
    const text = `Server '${this.name}' ${this.closedBecause}. ${advice}${this.channel?.diagnosis?.() ?? ""}`;
    return new Failure("server_unavailable", text);
  }
}
