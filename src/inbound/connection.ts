import { type Cancellation, Withdrawn } from "../async/cancellation.js";
import type { Listener } from "../catalogue/listeners.js";
import { resolveOrigin } from "../pipeline/resolve.js";
import { noteThread } from "../pipeline/resolve/threads.js";
import type { Services } from "../pipeline/services.js";
import type { CallContext } from "../policy/context.js";
import type { Member } from "../protocol/json.js";
import { memberNamed } from "../protocol/members.js";
import {
  type Batch,
  errorOf,
  type Message,
  messagesOf,
  type Notification,
  notificationText,
  type Request,
  responseText,
  RpcError,
} from "../protocol/message.js";
import { type Params, readParams } from "../protocol/params.js";
import type { ListKind } from "../protocol/versions.js";
import { ConnectionState, type Origin } from "../session/origin.js";
import { EarlyCancellations } from "./early-cancellations.js";
import { InFlight } from "./in-flight.js";
import { LegacyState } from "./legacy.js";
import { isModern, serveModern } from "./modern.js";
import { relayedNotification } from "./relaying.js";
import { batchSink, type ReplySink, type Reply } from "./reply.js";

/** A connection's own stream, for what belongs to no request. */
interface Stream {
  send(text: string, droppable?: boolean): boolean;
  end(): void;
}

/** One agent's pipe, or one legacy `Mcp-Session-Id`. Each request on it may be of either era. */
export class Connection implements Listener {
  readonly state: ConnectionState;
  readonly legacy: LegacyState;
  private readonly inFlight = new InFlight();
  private early: EarlyCancellations | undefined;
  private stream: Stream | undefined;
  /** The key of the session of a call that names none. */
  private defaultSession: string | undefined;
  /** The lists that changed while there was no stream. */
  private missed: Set<ListKind> | undefined;

  constructor(
    private readonly services: Services,
    readonly origin: Origin,
    id?: string,
  ) {
    this.state = new ConnectionState(id, (key) => services.listeners.review(this, key));
    this.legacy = new LegacyState(services, this.state, this.push);
    services.listeners.add(this);
  }

  get hasStream(): boolean {
    return this.stream !== undefined;
  }

  get isIdle(): boolean {
    return !this.stream && this.inFlight.size === 0;
  }

  get sessions(): ReadonlySet<string> {
    return this.state.served;
  }

  /** `sink.finish` is called once for each message or batch, with no text if there is nothing to answer. */
  receive(message: Message | Batch, sink: ReplySink, origin = this.origin, params?: Params): void {
    switch (message.kind) {
      case "request":
        return this.serve(message, sink, origin, params);
      case "batch": {
        const batch = batchSink(sink, message.messages.length, this.services.config.limits.messageBytes);
        for (const each of message.messages) this.receive(each, batch, origin);
        return;
      }
      case "notification":
        this.notified(message);
        this.legacy.relay(message, origin);
        return sink.finish(undefined);
      case "response":
        this.legacy.answered(message.id, message.outcome);
        return sink.finish(undefined);
      case "unreadable": {
        const error = errorOf(message.error);
        if (message.isResponse && message.id !== undefined) this.legacy.answered(message.id, error);
        return sink.finish(
          responseText(message.isResponse ? undefined : message.id, error),
          message.tooLarge ? 413 : 400,
        );
      }
    }
  }

  /**
   * Keeps the cancellations that arrive while a large message is being read. It gives a function that applies them to the
   * message once that has been received, or with no message only stops keeping them.
   */
  expectLarge(): (received?: Message | Batch) => void {
    const unread = (this.early ??= new EarlyCancellations()).begin();
    return (received) => {
      for (const each of received ? messagesOf(received) : [])
        if (each.kind === "request" && unread.wasCancelled(each.id)) this.cancel(each.id);
      unread.end();
    };
  }

  /** The stream replaces any earlier one, and is told which lists changed while there was none. */
  attach(stream: Stream): void {
    this.stream?.end();
    this.stream = stream;
    const { missed } = this;
    this.missed = undefined;
    for (const kind of missed ?? []) this.listChanged(kind);
  }

  /** Forgets a stream that has closed, unless another has replaced it. */
  detach(stream = this.stream): void {
    if (this.stream === stream) this.stream = undefined;
  }

  /** Sends on the connection's own stream, and says whether there is one. */
  readonly push = (text: string, droppable?: boolean): boolean => this.stream?.send(text, droppable) ?? false;

  /** Where a call would run if it named no session and no directory. */
  async resolveDefault(): Promise<CallContext> {
    const context = await resolveOrigin(this.services, { origin: this.origin, connection: this.state });
    this.defaultSession = context.sessionKey;
    return context;
  }

  attended(): (string | undefined)[] {
    return this.stream ? [this.defaultSession, this.state.latest] : [];
  }

  listChanged(kind: ListKind): void {
    if (this.legacy.settings.version === undefined) return;
    if (!this.push(notificationText(`notifications/${kind}/list_changed`))) (this.missed ??= new Set()).add(kind);
  }

  notify(method: string, params: readonly Member[]): void {
    const { version, logLevel } = this.legacy.settings;
    const text = version === undefined ? undefined : relayedNotification(method, params, undefined, logLevel);
    if (text !== undefined) this.push(text, true);
  }

  sessionEnded(): void {
    // Its calls in flight are first told why they failed.
    if (this.origin.pinned) setImmediate(() => this.close());
  }

  tokenReplaced(): void {
    if (this.origin.pinned) this.endStream();
  }

  close(): void {
    if (this.state.closed) return;
    this.state.close();
    this.services.listeners.delete(this);
    if (this.inFlight.size > 0) this.inFlight.cancelAll(new Withdrawn("The agent has gone."));
    this.legacy.close();
    this.endStream();
    if (this.state.session) void this.services.sessions.free(this.state.session, true);
  }

  private endStream(): void {
    this.stream?.end();
    this.stream = undefined;
  }

  private serve(request: Request, sink: ReplySink, origin: Origin, alreadyRead: Params | undefined): void {
    let params: Params;
    try {
      params = alreadyRead ?? readParams(request.params);
    } catch (error) {
      if (!(error instanceof RpcError)) throw error;
      return sink.finish(responseText(request.id, errorOf(error)));
    }
    noteThread(this.state, params);
    let work: Cancellation | undefined;
    let isAnswered = false;
    const reply: Reply = {
      // Progress and logs must stop with their request, and a pipe would carry them on.
      send: (text, droppable) =>
        (droppable && (isAnswered || work?.reason instanceof Withdrawn)) || sink.send(text, droppable),
      finish: (text, status) => {
        isAnswered = true;
        if (request.method === "initialize") this.defaultSession = this.state.latest;
        sink.finish(text, status);
      },
      isClosed: () => sink.isClosed?.() ?? false,
      watch: (cancellation) => this.inFlight.add(request.id, (work = cancellation)),
    };
    if (isModern(request, params))
      serveModern(this.services, request, params, { origin, connection: this.state, reply });
    else this.legacy.serve(request, params, origin, reply);
  }

  private notified({ method, params }: Notification): void {
    if (method === "notifications/roots/list_changed") this.state.forgetRoots();
    if (method !== "notifications/cancelled") return;
    const named = memberNamed(params, "requestId")?.text;
    if (named === undefined) return;
    this.early?.note(named);
    this.cancel(named);
  }

  private cancel(id: string): void {
    this.inFlight.cancel(id, new Withdrawn("The agent cancelled it."));
  }
}
