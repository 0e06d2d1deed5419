import { Failure, messageOf, StatusFailure } from "../../errors.js";
import type { Gateway } from "../../gateway/gateway.js";
import {
  type Batch,
  errorOf,
  INVALID_REQUEST,
  type Message,
  type Request,
  RpcError,
  readMessage,
  responseText,
  tooLarge,
} from "../../protocol/message.js";
import { verifyParamHeaders } from "../../protocol/param-headers.js";
import { checkSessionId, type Params, readParams } from "../../protocol/params.js";
import { LEGACY_VERSIONS } from "../../protocol/versions.js";
import { unknownProfile } from "../../session/hosting.js";
import type { Credential, Origin } from "../../session/origin.js";
import type { Connection } from "../connection.js";
import { isModern, serveModern } from "../modern.js";
import { type Access, NEEDS_TOKEN, NO_PINNED_SESSIONS } from "./access.js";
import { Connections, holderOf } from "./connections.js";
import { type Exchange, respondWithError } from "./exchange.js";
import { HttpReply, KeepAlive } from "./http-reply.js";
import { checkMirroredHeaders } from "./mirrored.js";
import type { Router } from "./router.js";

const OWNER: Origin = {};

/** `/mcp`: Streamable HTTP in both eras. */
export class Endpoint {
  router: Router | undefined;
  readonly connections: Connections;
  private readonly keepAlive = new KeepAlive();

  constructor(
    private readonly gateway: Gateway,
    private readonly access: Access,
  ) {
    this.connections = new Connections(gateway);
  }

  /** Never rejects. */
  async handle(exchange: Exchange): Promise<void> {
    let id: string | undefined;
    try {
      const identifying = this.access.identify(exchange.header("authorization"));
      const identity = identifying instanceof Promise ? await identifying : identifying;
      if (identity === "stranger" || (identity === "nobody" && !this.access.noAuth)) {
        exchange.setHeader("www-authenticate", "Bearer");
        return respondWithError(exchange, 401, "unauthorized", NEEDS_TOKEN);
      }
      const pinned = typeof identity === "object" ? identity : undefined;
      if (pinned && this.access.noAuth) return respondWithError(exchange, 403, "forbidden", NO_PINNED_SESSIONS);
      if (exchange.method !== "POST") {
        const origin = this.originOf(exchange, pinned);
        if (this.router && (await this.router.diverts(exchange, origin))) return;
        return this.handleOther(exchange, origin);
      }
      if (!/^application\/json\s*(;|$)/i.test(exchange.header("content-type") ?? ""))
        return refuse(exchange, 415, undefined, "Send Content-Type: application/json.");

      const { messageBytes, nesting } = this.gateway.config.limits;
      const body = await exchange.body(messageBytes);
      const message = typeof body === "string" ? readMessage(body, nesting) : tooLarge(body, messageBytes);
      id = message.kind === "request" ? message.id : undefined;
      const origin = this.originOf(exchange, pinned);
      if (
        this.router &&
        typeof body === "string" &&
        (await this.router.diverts(exchange, origin, { text: body, message }))
      )
        return;
      this.handlePost(exchange, message, origin);
    } catch (error) {
      if (error instanceof RpcError) return exchange.respond(400, responseText(id, errorOf(error)));
      const status = error instanceof StatusFailure ? error.status : 503;
      respondWithError(exchange, status, error instanceof Failure ? error.code : "io_error", messageOf(error));
    }
  }

  close(): void {
    this.connections.close();
    this.keepAlive.stop();
  }

  private handlePost(exchange: Exchange, message: Message | Batch, origin: Origin): void {
    const version = exchange.header("mcp-protocol-version");
    const speaksModern = version !== undefined && !LEGACY_VERSIONS.includes(version);
    const connectionId = exchange.header("mcp-session-id");
    const connection = connectionId === undefined ? undefined : this.connections.find(connectionId, holderOf(origin));
    let params: Params | undefined;
    if (message.kind === "request") {
      params = readParams(message.params);
      if (isModern(message, params) || (speaksModern && !connection && message.method !== "initialize")) {
        checkMirroredHeaders(exchange, message, params);
        return serveModern(this.gateway, message, params, {
          origin,
          line: undefined,
          reply: this.replyTo(exchange),
          verify: (definition, members) => verifyParamHeaders(definition, members, (name) => exchange.header(name)),
        });
      }
      if (message.method === "initialize") return this.initialize(exchange, message, origin);
    }
    if (connection) {
      if (speaksModern)
        throw new RpcError(
          INVALID_REQUEST,
          `This connection speaks MCP ${connection.legacy.version}, and MCP-Protocol-Version says otherwise.`,
        );
      const isAnswer =
        message.kind === "request" ||
        (message.kind === "batch" && message.messages.some(({ kind }) => kind === "request"));
      return connection.receive(message, this.replyTo(exchange, isAnswer), originOn(connection, origin), params);
    }
    if (message.kind === "unreadable")
      return exchange.respond(message.tooLarge ? 413 : 400, responseText(message.id, errorOf(message.error)));
    // A modern agent's notification needs no connection, and means nothing over HTTP.
    if (message.kind === "notification" && speaksModern) return exchange.respond(202);
    refuseWithoutConnection(exchange, message.kind === "request" ? message.id : undefined);
  }

  private initialize(exchange: Exchange, request: Request, origin: Origin): void {
    const connection = this.connections.open(origin, this.router?.connectionId(origin));
    const reply = this.replyTo(exchange);
    connection.receive(request, {
      send: () => false,
      finish(text, status) {
        if (connection.legacy.version === undefined) connection.close();
        else exchange.setHeader("mcp-session-id", connection.line.id);
        reply.finish(text, status);
      },
    });
  }

  private handleOther(exchange: Exchange, origin: Origin): void {
    const id = exchange.header("mcp-session-id");
    if (id === undefined || (exchange.method !== "GET" && exchange.method !== "DELETE")) {
      exchange.setHeader("allow", "POST");
      return refuse(exchange, 405, undefined, "Send MCP messages by POST. GET and DELETE need an Mcp-Session-Id.");
    }
    const connection = this.connections.find(id, holderOf(origin));
    if (!connection) return refuseWithoutConnection(exchange, undefined);
    if (exchange.method === "DELETE") {
      connection.close();
      return exchange.respond(200);
    }
    if (!exchange.header("accept")?.includes("text/event-stream"))
      return refuse(exchange, 406, undefined, "Send Accept: text/event-stream.");
    const reply = this.replyTo(exchange);
    const stream = {
      send: (text: string, droppable?: boolean) => reply.send(text, droppable),
      end: () => reply.finish(undefined),
    };
    reply.ping();
    connection.attach(stream);
    exchange.onClose(() => {
      if (connection.stream === stream) connection.stream = undefined;
    });
  }

  private replyTo(exchange: Exchange, isAnswer = true): HttpReply {
    return new HttpReply(exchange, this.keepAlive, this.gateway.config.stateDir, isAnswer);
  }

  /** A pinned session's claims to be another session, or to have another profile, are ignored. */
  private originOf({ query }: Exchange, pinned: Credential | undefined): Origin {
    if (query === "") return pinned ? { pinned } : OWNER;
    const given = new URLSearchParams(query);
    const [dir, session, profile] = ["dir", "session", "profile"].map((name) => {
      const [value, again] = given.getAll(name);
      if (again !== undefined) throw new RpcError(INVALID_REQUEST, `The URL gives ${name} twice.`);
      return value;
    });
    if (pinned) return { pinned, dir };
    if (profile !== undefined && !this.gateway.config.profiles.has(profile))
      throw new RpcError(INVALID_REQUEST, unknownProfile(profile, this.gateway.config));
    return { dir, profile, session: session === undefined ? undefined : checkSessionId(session) };
  }
}

/** A connection keeps the profile that it was opened with, and its directory and session unless a later URL names others. */
function originOn({ origin }: Connection, now: Origin): Origin {
  if (now === OWNER) return origin;
  if (now.profile !== undefined && now.profile !== origin.profile)
    throw new RpcError(INVALID_REQUEST, "A connection's profile cannot change. Send initialize again.");
  return {
    pinned: now.pinned,
    profile: origin.profile,
    dir: now.dir ?? origin.dir,
    session: now.session ?? origin.session,
  };
}

export function refuseWithoutConnection(exchange: Exchange, id: string | undefined): void {
  if (exchange.header("mcp-session-id") === undefined)
    refuse(exchange, 400, id, "Send initialize first, and then its Mcp-Session-Id with every request.");
  else refuse(exchange, 404, id, "This Mcp-Session-Id is unknown or has ended. Send initialize again.");
}

function refuse(exchange: Exchange, status: number, id: string | undefined, message: string): void {
  exchange.respond(status, responseText(id, errorOf({ code: INVALID_REQUEST, message })));
}
