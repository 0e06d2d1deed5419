import { Withdrawn } from "../cancellation.js";
import type { Gateway } from "../gateway/gateway.js";
import type { Listener } from "../gateway/listeners.js";
import type { Member } from "../protocol/json.js";
import { memberNamed } from "../protocol/members.js";
import {
  type Batch,
  errorOf,
  type Message,
  type Notification,
  notificationText,
  type Request,
  RpcError,
  responseText,
} from "../protocol/message.js";
import { type Params, readParams } from "../protocol/params.js";
import type { ListKind } from "../protocol/versions.js";
import { Line, type Origin } from "../session/origin.js";
import { InFlight } from "./in-flight.js";
import { LegacyState } from "./legacy.js";
import { isModern, serveModern } from "./modern.js";
import { relayedNotification } from "./relaying.js";
import { gather, type Outlet, type Reply } from "./reply.js";

/** A connection's own stream, for what belongs to no request. */
interface Stream {
  send(text: string, droppable?: boolean): boolean;
  end(): void;
}

/** One agent's pipe, or one legacy `Mcp-Session-Id`. Each request on it may be of either era. */
export class Connection implements Listener {
  readonly line: Line;
  readonly legacy: LegacyState;
  readonly inFlight = new InFlight();
  stream: Stream | undefined;
  /** The session of a call that names none. */
  home: string | undefined;
  private missed: Set<ListKind> | undefined;

  constructor(
    private readonly gateway: Gateway,
    readonly origin: Origin,
    id?: string,
  ) {
    this.line = new Line(id);
    this.legacy = new LegacyState(gateway, this.line, (text, droppable) => this.stream?.send(text, droppable) ?? false);
    gateway.listeners.add(this);
    this.line.onServed = (key) => gateway.listeners.review(this, key);
  }

  get sessions(): ReadonlySet<string> {
    return this.line.served;
  }

  /** `outlet.finish` is called once for each message or batch, with no text if there is nothing to answer. */
  receive(message: Message | Batch, outlet: Outlet, origin = this.origin, params?: Params): void {
    switch (message.kind) {
      case "request":
        return this.serve(message, outlet, origin, params);
      case "batch": {
        const gathered = gather(outlet, message.messages.length, this.gateway.config.limits.messageBytes);
        for (const each of message.messages) this.receive(each, gathered, origin);
        return;
      }
      case "notification":
        this.notified(message);
        return outlet.finish(undefined);
      case "response":
        this.legacy.answered(message.id, message.outcome);
        return outlet.finish(undefined);
      case "unreadable": {
        const error = errorOf(message.error);
        if (message.isResponse && message.id !== undefined) this.legacy.answered(message.id, error);
        return outlet.finish(
          responseText(message.isResponse ? undefined : message.id, error),
          message.tooLarge ? 413 : 400,
        );
      }
    }
  }

  /** It replaces any earlier one, and is told what changed while there was none. */
  attach(stream: Stream): void {
    this.stream?.end();
    this.stream = stream;
    const { missed } = this;
    this.missed = undefined;
    for (const kind of missed ?? []) this.listChanged(kind);
  }

  attended(): (string | undefined)[] {
    return this.stream ? [this.home, this.line.latest] : [];
  }

  listChanged(kind: ListKind): void {
    if (this.legacy.version === undefined) return;
    if (!this.legacy.push(notificationText(`notifications/${kind}/list_changed`)))
      (this.missed ??= new Set()).add(kind);
  }

  notify(method: string, params: readonly Member[]): void {
    const text =
      this.legacy.version === undefined
        ? undefined
        : relayedNotification(method, params, undefined, this.legacy.logLevel);
    if (text !== undefined) this.legacy.push(text, true);
  }

  sessionEnded(): void {
    // Its calls in flight are first told why they failed.
    if (this.origin.pinned) setImmediate(() => this.close());
  }

  close(): void {
    if (this.line.closed) return;
    this.line.close();
    this.gateway.listeners.delete(this);
    if (this.inFlight.size > 0) this.inFlight.cancelAll(new Withdrawn("The agent has gone."));
    this.legacy.close();
    this.stream?.end();
    this.stream = undefined;
    if (this.line.session) void this.gateway.sessions.free(this.line.session, true);
  }

  private serve(request: Request, outlet: Outlet, origin: Origin, alreadyRead: Params | undefined): void {
    let params: Params;
    try {
      params = alreadyRead ?? readParams(request.params);
    } catch (error) {
      if (!(error instanceof RpcError)) throw error;
      return outlet.finish(responseText(request.id, errorOf(error)));
    }
    const reply: Reply = {
      send: (text, droppable) => outlet.send(text, droppable),
      finish: (text, status) => {
        if (request.method === "initialize") this.home = this.line.latest;
        outlet.finish(text, status);
      },
      watch: (cancellation) => this.inFlight.add(request.id, cancellation),
    };
    if (isModern(request, params)) serveModern(this.gateway, request, params, { origin, line: this.line, reply });
    else this.legacy.serve(request, params, origin, reply);
  }

  private notified({ method, params }: Notification): void {
    if (method === "notifications/roots/list_changed") this.line.forgetRoot();
    if (method !== "notifications/cancelled") return;
    const named = memberNamed(params, "requestId")?.text;
    if (named !== undefined) this.inFlight.cancel(named, new Withdrawn("The agent cancelled it."));
  }
}
