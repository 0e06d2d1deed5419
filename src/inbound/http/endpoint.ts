import type { Claim } from "../../async/byte-budget.js";
import { Failure, messageOf, StatusFailure } from "../../errors.js";
import type { Services } from "../../pipeline/services.js";
import { memberNamed, membersAt } from "../../protocol/members.js";
import {
  type Batch,
  errorOf,
  INVALID_REQUEST,
  type Message,
  messagesOf,
  readMessage,
  type Request,
  responseText,
  RpcError,
  tooLarge,
} from "../../protocol/message.js";
import { verifyParamHeaders } from "../../protocol/param-headers.js";
import { checkSessionId, type Params, readParams } from "../../protocol/params.js";
import { LEGACY_VERSIONS, MODERN_VERSION, SUPPORTED_VERSIONS, VERSION_KEY } from "../../protocol/versions.js";
import { unknownProfile } from "../../session/policies.js";
import type { Credential, Origin } from "../../session/origin.js";
import type { Connection } from "../connection.js";
import { isModern, serveModern, unsupportedVersion } from "../modern.js";
import { claimRoom } from "../room.js";
import { type Access, NEEDS_TOKEN, NO_PINNED_SESSIONS } from "./access.js";
import { Connections, holderOf } from "./connections.js";
import { type Exchange, respondWithError } from "./exchange.js";
import { HttpReply, KeepAlive } from "./http-reply.js";
import { checkMirroredHeaders } from "./mirrored.js";
import { resumableId } from "./resumable-id.js";
import type { Router } from "./router.js";

const OWNER: Origin = {};

/** `/mcp`: Streamable HTTP in both eras. */
export class Endpoint {
  readonly router: Router | undefined;
  readonly connections: Connections;
  private readonly keepAlive = new KeepAlive();

  constructor(
    private readonly services: Services,
    private readonly access: Access,
    createRouter: (endpoint: Endpoint) => Router | undefined,
  ) {
    this.connections = new Connections(services);
    this.router = createRouter(this);
  }

  /** Never rejects. */
  async handle(exchange: Exchange): Promise<void> {
    let id: string | undefined;
    let applyCancellations: ReturnType<Connection["expectLarge"]> | undefined;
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
        if (this.router && (await this.router.handleIfElsewhere(exchange, origin))) return;
        return this.handleOther(exchange, origin);
      }
      if (!/^application\/json\s*(;|$)/i.test(exchange.header("content-type") ?? ""))
        return refuse(exchange, 415, undefined, "Send Content-Type: application/json.");

      const { messageBytes, nesting } = this.services.config.limits;
      let room: Claim | undefined;
      const body = await exchange.body(messageBytes, () => {
        applyCancellations = this.connections
          .find(exchange.header("mcp-session-id") ?? "", holderOf({ pinned }))
          ?.expectLarge();
        return (room = this.roomFor(exchange, pinned)).admitted;
      });
      room?.resize(typeof body === "string" ? body.length : 0);
      const message = typeof body === "string" ? readMessage(body, nesting) : tooLarge(body, messageBytes);
      id = message.kind === "request" ? message.id : undefined;
      const origin = this.originOf(exchange, pinned);
      if (
        this.router &&
        typeof body === "string" &&
        (await this.router.handleIfElsewhere(exchange, origin, { text: body, message }))
      )
        return;
      this.handlePost(exchange, message, this.router?.originFor(exchange, origin) ?? origin);
      applyCancellations?.(message);
    } catch (error) {
      if (error instanceof RpcError) return exchange.respond(400, responseText(id, errorOf(error)));
      const status = error instanceof StatusFailure ? error.status : 503;
      respondWithError(exchange, status, error instanceof Failure ? error.code : "io_error", messageOf(error));
    } finally {
      applyCancellations?.();
    }
  }

  close(): void {
    this.connections.close();
    this.keepAlive.stop();
  }

  private roomFor(exchange: Exchange, pinned: Credential | undefined): Claim {
    const lane = this.router?.isFromNode(exchange) ? "forwarded" : "direct";
    const room = claimRoom(this.services, Number(exchange.header("content-length")), pinned?.session.address, lane);
    exchange.onClose(() => room.release());
    return room;
  }

  private handlePost(exchange: Exchange, message: Message | Batch, origin: Origin): void {
    const version = exchange.header("mcp-protocol-version");
    const speaksModern = version !== undefined && !LEGACY_VERSIONS.includes(version);
    const connectionId = exchange.header("mcp-session-id");
    const connection = connectionId === undefined ? undefined : this.connections.findOrResume(connectionId, origin);
    let params: Params | undefined;
    if (message.kind === "request") {
      params = readParams(message.params);
      if (isModern(message, params) || (speaksModern && !connection && message.method !== "initialize")) {
        checkMirroredHeaders(exchange, message, params);
        return serveModern(this.services, message, params, {
          origin,
          connection: undefined,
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
          `This connection speaks MCP ${connection.legacy.settings.version}, and MCP-Protocol-Version says otherwise.`,
        );
      // One set of headers cannot mirror several requests, so these would pass unchecked.
      if (message.kind === "batch" && message.messages.some(isModernRequest))
        throw new RpcError(INVALID_REQUEST, `MCP ${MODERN_VERSION} has no batches. Send each request by itself.`);
      const hasRequest = messagesOf(message).some(({ kind }) => kind === "request");
      return connection.receive(message, this.replyTo(exchange, hasRequest), originOn(connection, origin), params);
    }
    if (message.kind === "unreadable")
      return exchange.respond(message.tooLarge ? 413 : 400, responseText(message.id, errorOf(message.error)));
    // A modern agent's notification needs no connection, and means nothing over HTTP.
    if (message.kind === "notification" && speaksModern) {
      checkVersionHeader(exchange);
      return exchange.respond(202);
    }
    refuseWithoutConnection(exchange, message.kind === "request" ? message.id : undefined);
  }

  private initialize(exchange: Exchange, request: Request, origin: Origin): void {
    const holder = holderOf(origin);
    const id = (holder && resumableId(holder, request.params, origin.dir)) ?? this.router?.connectionId(origin);
    const connection = this.connections.open(origin, id);
    const reply = this.replyTo(exchange);
    connection.receive(request, {
      send: () => false,
      finish(text, status) {
        if (connection.legacy.settings.version === undefined) connection.close();
        else exchange.setHeader("mcp-session-id", connection.state.id);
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
    checkVersionHeader(exchange);
    const connection = this.connections.findOrResume(id, origin);
    if (!connection) return refuseWithoutConnection(exchange, undefined);
    if (exchange.method === "DELETE") {
      this.connections.delete(connection);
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
    exchange.onClose(() => connection.detach(stream));
  }

  private replyTo(exchange: Exchange, hasRequest = true): HttpReply {
    return new HttpReply(exchange, this.keepAlive, this.services.config.stateDir, hasRequest);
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
    if (profile !== undefined && !this.services.config.profiles.has(profile))
      throw new RpcError(INVALID_REQUEST, unknownProfile(profile, this.services.config));
    return { dir, profile, session: session === undefined ? undefined : checkSessionId(session) };
  }
}

function checkVersionHeader(exchange: Exchange): void {
  const version = exchange.header("mcp-protocol-version");
  if (version !== undefined && !SUPPORTED_VERSIONS.includes(version)) throw unsupportedVersion(version);
}

function isModernRequest(message: Message): boolean {
  return message.kind === "request" && memberNamed(membersAt(message.params, "_meta"), VERSION_KEY) !== undefined;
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
    onHeld: now.onHeld,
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
