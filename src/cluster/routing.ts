import { setTimeout as sleep } from "node:timers/promises";
import { shuttingDown } from "../admin/sessions.js";
import { Cancellation, Withdrawn } from "../cancellation.js";
import { sameHash } from "../digest.js";
import { holderOf } from "../frontend/http/connections.js";
import { type Endpoint, refuseWithoutConnection } from "../frontend/http/endpoint.js";
import { type Exchange, respondWithError } from "../frontend/http/exchange.js";
import type { Posted } from "../frontend/http/router.js";
import { type Requester, requestLocally } from "../frontend/local.js";
import type { Gateway } from "../gateway/gateway.js";
import { memberNamed } from "../protocol/members.js";
import type { Origin } from "../session/origin.js";
import { type Destination, destinationOf } from "./destination.js";
import { forward, MISDIRECTED } from "./forward.js";
import type { Guests } from "./guests.js";
import { sendHostCall, serveHostCall } from "./host-calls.js";
import type { Membership } from "./membership.js";
import { movedAway, type Ownership } from "./ownership.js";
import { ERRAND_HEADER, PASS_HEADER, type Peer, type Peers } from "./peers.js";
import type { Secrets } from "./secrets.js";

/** Few agents retry a 503, so a request that surely has not run waits out a dead node's lease, or a node's shutdown. */
const PATIENCE_MS = 12_000;
const LONGEST_PAUSE_MS = 400;

export interface Parts {
  readonly gateway: Gateway;
  readonly endpoint: Endpoint;
  readonly secrets: Secrets;
  readonly membership: Membership;
  readonly ownership: Ownership;
  readonly peers: Peers;
  readonly guests: Guests;
}

/** Sends each request to the node that must serve it, in one hop. A node that is sent one serves it or refuses it untouched. */
export class Routing {
  private ownPass = "";

  constructor(private readonly parts: Parts) {}

  takes(exchange: Exchange): boolean {
    const pass = exchange.header(PASS_HEADER);
    if (pass === undefined) return false;
    const { membership, secrets, endpoint } = this.parts;
    const term = membership.current();
    if (term !== undefined && !this.ownPass.startsWith(term)) this.ownPass = secrets.passFor(term);
    if (term !== undefined && sameHash(pass, this.ownPass)) {
      const errand = exchange.header(ERRAND_HEADER);
      if (errand === undefined) void endpoint.handle(exchange);
      else this.serveErrand(errand, exchange).catch(() => exchange.respond(503));
    } else if (sameHash(pass, secrets.passFor(pass.split(".")[0] as string))) exchange.respond(MISDIRECTED);
    else respondWithError(exchange, 403, "forbidden", `Only the cluster's own nodes may send ${PASS_HEADER}.`);
    return true;
  }

  diverts(exchange: Exchange, origin: Origin, posted?: Posted): boolean | Promise<boolean> {
    const { gateway, membership, ownership, guests } = this.parts;
    const request = posted?.message.kind === "request" ? posted.message : undefined;
    const destination = destinationOf(exchange, origin, posted?.message);
    const { home, address, unresolved } = destination;
    const term = membership.current();
    // A call in flight may still be waiting for its next round.
    if (gateway.draining && request && !memberNamed(request.params, "requestState")) {
      if (turnsBack(exchange)) return true;
      // The endpoint refuses it too, but would call another node's connection unknown.
      if (home && home.term !== term) throw shuttingDown();
      return false;
    }
    const isHere =
      term !== undefined &&
      unresolved === undefined &&
      (home === undefined || home.term === term) &&
      (address === undefined || ownership.isHeld(address));
    if (!isHere) return this.route(exchange, origin, posted, destination);
    if (home) guests.share(home, holderOf(origin), posted);
    return false;
  }

  readonly request: Requester = async (pinned, method, params, options = {}) => {
    const { gateway } = this.parts;
    const { signal, onProgress } = options;
    const call = { token: pinned.token, method, params, wantsProgress: onProgress !== undefined };
    const cancellation = new Cancellation();
    const cancel = (): void => cancellation.cancel(signal?.reason as Error);
    signal?.throwIfAborted();
    signal?.addEventListener("abort", cancel);
    const attempt = async (count: number): ReturnType<typeof sendHostCall> => {
      const owner = await this.ownerFor({ address: pinned.session.address }, count);
      if (owner !== undefined && owner === this.parts.membership.term)
        return requestLocally(gateway, { pinned }, method, params, options);
      return this.passOn(owner, true, (peer) => sendHostCall(peer, call, onProgress, cancellation));
    };
    return persist(attempt, cancellation).finally(() => signal?.removeEventListener("abort", cancel));
  };

  private async serveErrand(errand: string, exchange: Exchange): Promise<void> {
    const { gateway, ownership, guests } = this.parts;
    const text = (await exchange.body(Number.POSITIVE_INFINITY)) as string;
    if (errand === "call") await serveHostCall(gateway, ownership, exchange, text);
    else guests.serve(errand, exchange, text);
  }

  private route(
    exchange: Exchange,
    origin: Origin,
    posted: Posted | undefined,
    destination: Destination,
  ): Promise<boolean> {
    const { membership, guests } = this.parts;
    const { home } = destination;
    const request = posted?.message.kind === "request" ? posted.message : undefined;
    const noConnection = (): true => {
      refuseWithoutConnection(exchange, request?.id);
      return true;
    };
    const cancellation = new Cancellation();
    exchange.onClose(() => cancellation.cancel(AGENT_GONE));
    const isForwarded = exchange.header(PASS_HEADER) !== undefined;
    return persist(async (count) => {
      // A connection ends with its node, and any node can say so.
      if (home && !membership.nodes.has(home.term) && !(await membership.nodeOf(home.term))) return noConnection();
      const owner = await this.ownerFor(destination, isForwarded ? 1 : count);
      if (owner !== undefined && owner === membership.term) {
        if (home?.term === owner) guests.share(home, holderOf(origin), posted);
        if (!home || home.term === owner) return false;
        const isAdmitted = await guests.admit(home, origin);
        return isAdmitted === undefined ? undefined : !isAdmitted && noConnection();
      }
      if (turnsBack(exchange)) return true;
      const isCall = request !== undefined && request.method !== "subscriptions/listen";
      return this.passOn(owner, isCall, (peer) => forward(exchange, posted, peer, cancellation));
    }, cancellation);
  }

  /** First what is remembered, then what Redis says. A session with no owner is placed with its connection, if that node will have it. */
  private async ownerFor({ home, address, unresolved }: Destination, count: number): Promise<string | undefined> {
    const { membership, ownership } = this.parts;
    const term = membership.current() ?? (await membership.require());
    // If a session's directory has been swapped for a link, only the node that has the session can tell.
    const wary = unresolved === undefined ? undefined : await ownership.find(unresolved, false);
    if (wary !== undefined) return wary;
    if (address === undefined) return home?.term ?? term;
    const takes = home === undefined || home.term === term || count > 1;
    return (
      (count === 0 ? ownership.remembered(address) : undefined) ?? (await ownership.find(address, takes)) ?? home?.term
    );
  }

  /** A node that shuts down waits for the calls that it is passing on as for its own. */
  private async passOn<T>(
    owner: string | undefined,
    isCall: boolean,
    send: (peer: Peer) => Promise<T | undefined>,
  ): Promise<T | undefined> {
    const { gateway, peers } = this.parts;
    if (gateway.closing.aborted || (owner === undefined && gateway.draining)) throw shuttingDown();
    const peer = owner === undefined ? undefined : await peers.of(owner);
    if (!peer) return undefined;
    if (isCall) gateway.callsInFlight++;
    try {
      return await send(peer);
    } finally {
      if (isCall) gateway.callEnded();
    }
  }
}

const AGENT_GONE = new Withdrawn("The agent closed the request.");

/** Refuses a request that another node has passed on, so that that node looks again. */
function turnsBack(exchange: Exchange): boolean {
  const isForwarded = exchange.header(PASS_HEADER) !== undefined;
  if (isForwarded) exchange.respond(MISDIRECTED);
  return isForwarded;
}

/** An attempt gives nothing only if it is certain that the request has not run. */
async function persist<T>(attempt: (count: number) => Promise<T | undefined>, cancellation: Cancellation): Promise<T> {
  const deadline = performance.now() + PATIENCE_MS;
  for (let count = 0; performance.now() < deadline; count++) {
    if (count > 2) await sleep(Math.min(2 ** count, LONGEST_PAUSE_MS));
    cancellation.check();
    const result = await attempt(count);
    if (result !== undefined) return result;
  }
  throw movedAway();
}
