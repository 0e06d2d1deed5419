import { once } from "node:events";
import type { Cancellation } from "../async/cancellation.js";
import { delayOf } from "../async/time.js";
import type { HostLaunch, RemoteLaunch, ServerConfig, StdioLaunch } from "../config/config.js";
import { Failure, messageOf } from "../errors.js";
import { hasHeadroom, loadModule, OUT_OF_DESCRIPTORS } from "../platform/headroom.js";
import type { CallContext } from "../policy/context.js";
import { type Offer, otherEra } from "../protocol/offer.js";
import type { Era } from "../protocol/versions.js";
import { type Channel, Rejected, unavailable, Unreached } from "./channel.js";
import type { Driver } from "./driver.js";
import { greet } from "./handshake.js";
import { Inbox } from "./inbox.js";
import type { Hello, Link, LinkEvents } from "./link.js";
import type { Peer } from "./peer.js";
import { RpcLink } from "./rpc-link.js";
import type { InstanceSpec, RemoteSpec, ServerDeps } from "./server-deps.js";
import { StdioChannel } from "./stdio-channel.js";

interface Opening {
  readonly era: Era;
  /** Whether the other era must not be tried on the same connection. */
  readonly isFixed: boolean;
  readonly isOnSse: boolean;
}

/** Starts instances of a program, a remote server or a host's own server, and remembers its era and transport. */
export class Launcher implements Driver {
  readonly pathArguments;
  readonly commandArguments;
  readonly enforcesPolicy = false;
  readonly answersInOurFormat = false;
  readonly hasFixedLists = false;
  /** The era that the server spoke when it was last asked for each of them. */
  private readonly eras: Record<Era, Era> = { legacy: "legacy", modern: "modern" };
  private isOnSse: boolean;

  constructor(
    private readonly server: ServerConfig,
    private readonly launch: StdioLaunch | RemoteLaunch | HostLaunch,
    private readonly deps: ServerDeps,
  ) {
    this.pathArguments = server.pathArguments;
    this.commandArguments = server.commandArguments;
    this.isOnSse = launch.kind === "sse";
  }

  keepsReadOnly(): boolean {
    return false;
  }

  expect({ era, isOnSse }: Hello, offer: Offer): void {
    this.eras[offer.era] = era;
    if (this.server.findsTransport) this.isOnSse = isOnSse === true;
  }

  async start(context: CallContext | undefined, events: LinkEvents, until: Cancellation, offer: Offer): Promise<Link> {
    const { server, deps } = this;
    const spec = { server, context, offer, deps };
    const deadline = Date.now() + delayOf(server.startTimeoutSeconds);
    if (!hasHeadroom()) throw unavailable(server.name, `was not started: ${OUT_OF_DESCRIPTORS}.`);
    const openings = this.openingsFor(offer);
    const errors: unknown[] = [];
    let refusal: Unreached | undefined;
    for (const [index, opening] of openings.entries()) {
      if (refusal && !opening.isOnSse) continue;
      try {
        const link = await this.attempt(spec, opening, events, until, deadline);
        this.expect(link.hello, offer);
        return link;
      } catch (error) {
        if (refusal || until.reason) throw refusal ?? error;
        if (error instanceof Unreached) {
          if (!error.mayBeOnSse) throw error;
          refusal = error;
          continue;
        }
        errors.push(error);
        if (Date.now() < deadline) continue;
        // It may hang on this opening, so the next start begins with the one that there was no time for.
        const next = openings[index + 1];
        if (next && !next.isOnSse) this.eras[offer.era] = next.era;
        if (next && server.findsTransport) this.isOnSse = next.isOnSse;
        break;
      }
    }
    if (refusal) throw refusal;
    // What the usual transport said is the likelier explanation.
    throw errors[openings.findLastIndex(({ isOnSse }, index) => !isOnSse && index < errors.length)] ?? errors[0];
  }

  /** The ways to open a connection, in the order to try them. */
  private openingsFor(offer: Offer): Opening[] {
    const { protocol, findsTransport } = this.server;
    const sse: Opening = { era: "legacy", isFixed: true, isOnSse: true };
    if (this.launch.kind === "sse") return [sse];
    const fixed = this.launch.kind === "host" ? "legacy" : protocol === "auto" ? undefined : protocol;
    const first: Opening = { era: fixed ?? this.eras[offer.era], isFixed: fixed !== undefined, isOnSse: false };
    // Some servers exit or hang on an opening that they do not know, so a new instance gets the other one first.
    const second: Opening[] = fixed ? [] : [{ ...first, era: otherEra(first.era) }];
    if (!findsTransport || fixed === "modern") return [first, ...second];
    return this.isOnSse ? [sse, first, ...second] : [first, ...second, sse];
  }

  private async attempt(
    spec: InstanceSpec,
    { era, isFixed, isOnSse }: Opening,
    events: LinkEvents,
    until: Cancellation,
    deadline: number,
  ): Promise<Link> {
    const { server, deps } = spec;
    const inbox = new Inbox(spec, events);
    const { peer } = inbox;
    const givenUp = new AbortController();
    const giveUp = (reason: string): void => {
      peer.closed(reason);
      givenUp.abort();
    };
    const slow = `did not answer within ${server.startTimeoutSeconds} s (startTimeoutSeconds)`;
    const timer = setTimeout(giveUp, Math.max(0, deadline - Date.now()), slow);
    const stopListening = until.onCancel(() => giveUp("was stopped"));
    try {
      const opened = this.openChannel(spec, isOnSse, peer, givenUp.signal).then((channel) => peer.open(channel));
      // A host's function may never return, and nothing can stop it.
      await (server.launch.kind === "host" ? Promise.race([opened, once(givenUp.signal, "abort")]) : opened);
      const hello = await greet(peer, spec, era, isFixed);
      const link = new RpcLink(spec, inbox, isOnSse ? { ...hello, isOnSse } : hello);
      inbox.hello = link.hello;
      await link.listenForChanges();
      if (peer.closedBecause !== undefined) throw new Rejected(peer.closedBecause);
      peer.channel?.confirmStart?.();
      return link;
    } catch (error) {
      const reason = peer.closedBecause ?? (error instanceof Failure ? undefined : messageOf(error));
      await peer.close("was stopped");
      if (reason === undefined) throw error;
      const diagnosis = peer.channel?.diagnosis?.() ?? "";
      throw unavailable(server.name, `did not start: it ${deps.redactor.redact(reason)}.${diagnosis}`);
    } finally {
      clearTimeout(timer);
      stopListening();
    }
  }

  private async openChannel(spec: InstanceSpec, isOnSse: boolean, peer: Peer, signal: AbortSignal): Promise<Channel> {
    const { launch } = this;
    if (launch.kind === "host")
      return (await loadModule(() => import("./host-channel.js"))).openHostChannel(spec, launch.create, peer);
    if (launch.kind === "stdio")
      return new StdioChannel(
        spec,
        await (await loadModule(() => import("./start-process.js"))).startServer(spec, launch, signal),
        peer,
      );
    const remote: RemoteSpec = { ...spec, launch: { ...launch, kind: isOnSse ? "sse" : "http" } };
    if (isOnSse) return new (await loadModule(() => import("./remote/sse-channel.js"))).SseChannel(remote, peer);
    return new (await loadModule(() => import("./remote/streamable-channel.js"))).StreamableChannel(remote, peer);
  }
}
