import { setTimeout as sleep } from "node:timers/promises";
import { shuttingDown } from "../admin/sessions.js";
import { backoffMs } from "../async/backoff.js";
import { Cancellation, Withdrawn } from "../async/cancellation.js";
import { sameHash } from "../digest.js";
import { holderOf } from "../inbound/http/connections.js";
import { type Endpoint, refuseWithoutConnection } from "../inbound/http/endpoint.js";
import { type Exchange, respondWithError } from "../inbound/http/exchange.js";
import type { Posted, Router } from "../inbound/http/router.js";
import { type Requester, requestLocally } from "../inbound/local.js";
import type { Services } from "../pipeline/services.js";
import { memberNamed } from "../protocol/members.js";
import type { Outcome } from "../protocol/message.js";
import type { Origin } from "../session/origin.js";
import { ConnectionReplicas } from "./connection-replicas.js";
import { ENDED_RPC, serveEnded } from "./deletions.js";
import { connectionIdOf, type Destination, destinationOf } from "./destination.js";
import { forward } from "./forward.js";
import { HeldCalls } from "./held-calls.js";
import { sendLibraryCall, serveLibraryCall } from "./library-calls.js";
import type { Membership } from "./membership.js";
import {
  CALL_HEADER,
  MISDIRECTED,
  NODE_TOKEN_HEADER,
  type NodeClient,
  NodeClients,
  RPC_HEADER,
} from "./node-clients.js";
import { ACTIVITY_RPC, serveActivity } from "./activity.js";
import type { Redis } from "./redis.js";
import type { Secrets } from "./secrets.js";
import { SessionClaims, sessionIsElsewhere } from "./session-claims.js";

/** Few agents retry a 503, so a request that surely has not run waits until a dead node's membership has expired. */
const RETRY_TIMEOUT_MS = 12_000;
const MAX_RETRY_PAUSE_MS = 400;
const AGENT_GONE = new Withdrawn("The agent closed the request.");

/** Sends each request to the node that must serve it, in one hop. That node serves it, or refuses it untouched. */
export class ClusterRouter implements Router {
  readonly claims: SessionClaims;
  readonly isFromNode = isForwarded;
  readonly nodeClients: NodeClients;
  private readonly replicas: ConnectionReplicas;
  private readonly heldCalls: HeldCalls;
  private ownToken = "";

  constructor(
    private readonly services: Services,
    private readonly endpoint: Endpoint,
    private readonly membership: Membership,
    private readonly secrets: Secrets,
    redis: Redis,
  ) {
    this.claims = new SessionClaims(services, redis, membership);
    this.nodeClients = new NodeClients(membership, secrets);
    this.replicas = new ConnectionReplicas(services, endpoint.connections, membership, this.nodeClients);
    this.heldCalls = new HeldCalls(redis, () => services.config.limits.callSeconds);
  }

  handleIfFromNode(exchange: Exchange): boolean {
    const token = exchange.header(NODE_TOKEN_HEADER);
    if (token === undefined) return false;
    const epoch = this.membership.current();
    if (epoch !== undefined && !this.ownToken.startsWith(epoch)) this.ownToken = this.secrets.nodeTokenFor(epoch);
    if (epoch !== undefined && sameHash(token, this.ownToken)) {
      const rpc = exchange.header(RPC_HEADER);
      if (rpc === undefined) void this.endpoint.handle(exchange);
      else this.serveRpc(rpc, exchange).catch(() => exchange.respond(503));
    } else if (sameHash(token, this.secrets.nodeTokenFor(token.split(".")[0] ?? ""))) exchange.respond(MISDIRECTED);
    else respondWithError(exchange, 403, "forbidden", `Only the cluster's own nodes may send ${NODE_TOKEN_HEADER}.`);
    return true;
  }

  handleIfElsewhere(exchange: Exchange, origin: Origin, posted?: Posted): boolean | Promise<boolean> {
    const request = posted?.message.kind === "request" ? posted.message : undefined;
    const destination = destinationOf(exchange, origin, posted?.message);
    const { home, address, addressOfLink } = destination;
    const epoch = this.membership.current();
    // A request with a `requestState` continues a call in flight, which a shutdown waits for.
    if (this.services.calls.isDraining && request && !memberNamed(request.params, "requestState")) {
      if (refuseIfForwarded(exchange)) return true;
      // The endpoint would refuse it too, but would say that another node's connection is unknown.
      if (home && home.epoch !== epoch) throw shuttingDown();
      return false;
    }
    const isHere =
      epoch !== undefined &&
      addressOfLink === undefined &&
      (home === undefined || home.epoch === epoch) &&
      (address === undefined || this.claims.isHeld(address));
    if (!isHere) return this.route(exchange, origin, posted, destination);
    if (home) this.replicas.relayToReplicas(home, holderOf(origin), posted);
    return false;
  }

  readonly request: Requester = async (pinned, method, params, options = {}) => {
    const { signal, onProgress } = options;
    const call = { proof: pinned.proof, method, params, wantsProgress: onProgress !== undefined };
    const cancellation = new Cancellation();
    const attempt = async (count: number): Promise<Outcome | undefined> => {
      const target = await this.nodeFor({ address: pinned.session.address }, count);
      if (target !== undefined && target === this.membership.epoch)
        return requestLocally(this.services, { pinned }, method, params, options);
      return this.forwardTo(target, true, (node) =>
        sendLibraryCall(node, this.heldCalls, call, onProgress, cancellation),
      );
    };
    return cancellation.following(signal, () => retryUntilServed(attempt, cancellation));
  };

  /** A forwarded call is marked while it is held, so that the forwarding node can tell whether it may have run. */
  originFor(exchange: Exchange, origin: Origin): Origin {
    const callId = isForwarded(exchange) ? exchange.header(CALL_HEADER) : undefined;
    return callId === undefined ? origin : { ...origin, onHeld: this.heldCalls.reporterFor(callId) };
  }

  connectionId(origin: Origin): string {
    return connectionIdOf(this.membership.epoch ?? "", origin);
  }

  close(): void {
    this.replicas.close();
    this.nodeClients.close();
  }

  private async serveRpc(rpc: string, exchange: Exchange): Promise<void> {
    const text = (await exchange.body(Infinity)) as string;
    if (rpc === "call")
      await serveLibraryCall(this.services, this.claims, this.originFor(exchange, {}), exchange, text);
    else if (rpc === ACTIVITY_RPC) await serveActivity(this.services, exchange, text);
    else if (rpc === ENDED_RPC) await serveEnded(this.services, exchange, text);
    else this.replicas.serve(rpc, exchange, text);
  }

  private route(
    exchange: Exchange,
    origin: Origin,
    posted: Posted | undefined,
    destination: Destination,
  ): Promise<boolean> {
    const { membership, replicas } = this;
    const { home } = destination;
    const request = posted?.message.kind === "request" ? posted.message : undefined;
    const noConnection = (): true => {
      refuseWithoutConnection(exchange, request?.id);
      return true;
    };
    const cancellation = new Cancellation();
    exchange.onClose(() => cancellation.cancel(AGENT_GONE));
    return retryUntilServed(async (count) => {
      // A connection ends with its node, and any node can say so.
      if (home && !membership.nodes.has(home.epoch) && !(await membership.nodeOf(home.epoch))) return noConnection();
      const target = await this.nodeFor(destination, isForwarded(exchange) ? 1 : count);
      if (target !== undefined && target === membership.epoch) {
        if (home?.epoch === target) replicas.relayToReplicas(home, holderOf(origin), posted);
        if (!home || home.epoch === target) return false;
        const isReplicated = await replicas.replicate(home, origin);
        return isReplicated === undefined ? undefined : !isReplicated && noConnection();
      }
      if (refuseIfForwarded(exchange)) return true;
      const isCall = request !== undefined && request.method !== "subscriptions/listen";
      return this.forwardTo(target, isCall, (node) => forward(exchange, posted, node, this.heldCalls, cancellation));
    }, cancellation);
  }

  /** The epoch of the node to try: from the cache at first, then from Redis. An unclaimed session is first offered to its connection's home. */
  private async nodeFor({ home, address, addressOfLink }: Destination, count: number): Promise<string | undefined> {
    const { membership, claims } = this;
    const epoch = membership.current() ?? (await membership.require());
    // If a session's directory has been swapped for a link, only the node that has the session can tell.
    const nodeOfLink = addressOfLink === undefined ? undefined : await claims.find(addressOfLink, false);
    if (nodeOfLink !== undefined) return nodeOfLink;
    if (address === undefined) return home?.epoch ?? epoch;
    const claimIfFree = home === undefined || home.epoch === epoch || count > 1;
    const cached = count === 0 ? claims.cachedEpoch(address) : undefined;
    return cached ?? (await claims.find(address, claimIfFree)) ?? home?.epoch;
  }

  /** A node that shuts down waits for the calls that it has forwarded, as it does for its own. */
  private async forwardTo<T>(
    target: string | undefined,
    isCall: boolean,
    send: (node: NodeClient) => Promise<T | undefined>,
  ): Promise<T | undefined> {
    const { closing, calls } = this.services;
    if (closing.aborted || (target === undefined && calls.isDraining)) throw shuttingDown();
    const node = target === undefined ? undefined : await this.nodeClients.of(target);
    if (!node) return undefined;
    if (isCall) calls.begin();
    try {
      return await send(node);
    } finally {
      if (isCall) calls.end();
    }
  }
}

function isForwarded(exchange: Exchange): boolean {
  return exchange.header(NODE_TOKEN_HEADER) !== undefined;
}

/** A request is never forwarded twice. It is refused, and its sender looks again. */
function refuseIfForwarded(exchange: Exchange): boolean {
  if (isForwarded(exchange)) exchange.respond(MISDIRECTED);
  return isForwarded(exchange);
}

/** An attempt gives nothing only if it is certain that the request has not run. */
async function retryUntilServed<T>(
  attempt: (count: number) => Promise<T | undefined>,
  cancellation: Cancellation,
): Promise<T> {
  const deadline = performance.now() + RETRY_TIMEOUT_MS;
  for (let count = 0; performance.now() < deadline; count++) {
    if (count > 2) await sleep(backoffMs(count, 1, MAX_RETRY_PAUSE_MS));
    cancellation.check();
    const result = await attempt(count);
    if (result !== undefined) return result;
  }
  throw sessionIsElsewhere();
}
