// A legacy connection lives on one node, its home, and may name a session that another node owns. That node then serves
// the request on a *guest*: a copy of the connection, which it checks against the home before each request.
import type { Connection } from "../frontend/connection.js";
import { type Connections, holderOf, isIdle } from "../frontend/http/connections.js";
import type { Exchange } from "../frontend/http/exchange.js";
import type { Posted } from "../frontend/http/router.js";
import type { Outlet } from "../frontend/reply.js";
import type { Gateway } from "../gateway/gateway.js";
import { readMessage } from "../protocol/message.js";
import type { Capabilities } from "../protocol/questions.js";
import type { Origin } from "../session/origin.js";
import type { Home } from "./destination.js";
import type { Membership } from "./membership.js";
import type { Peers } from "./peers.js";

const LONGEST_BETWEEN_VISITS_MS = 60_000;
const MOST_PUSHES_WAITING = 256;
const NOWHERE: Outlet = { send: () => false, finish() {} };

/** What a home tells a node that visits. */
interface Particulars {
  readonly origin: Pick<Origin, "dir" | "profile" | "session">;
  readonly version: string | undefined;
  readonly capabilities: Capabilities;
  readonly clientInfo: string | undefined;
  readonly logLevel: string | undefined;
  readonly resolutions: [string, string][];
  readonly rootChanges: number;
  readonly hasStream: boolean;
}

interface Guest {
  readonly connection: Connection;
  readonly home: Home;
  readonly holder: string | undefined;
  rootChanges: number;
}

interface Visited {
  readonly connection: Connection;
  readonly visitors: Set<string>;
  rootChanges: number;
}

export class Guests {
  private readonly guests = new Map<string, Guest>();
  /** This node's own connections that have guests elsewhere. */
  private readonly visited = new Map<string, Visited>();
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly gateway: Gateway,
    private readonly connections: Connections,
    private readonly membership: Membership,
    private readonly peers: Peers,
  ) {}

  /** Whether the home has such a connection for this token. If so, it is now found here too. Nothing means no answer. */
  async admit(home: Home, origin: Origin): Promise<boolean | undefined> {
    const holder = holderOf(origin);
    const particulars = await this.visit(home, holder);
    if (!particulars) return particulars;
    if (!this.guests.has(home.id)) {
      const connection = this.connections.open({ ...particulars.origin, pinned: origin.pinned }, home.id);
      for (const [value, real] of particulars.resolutions) connection.line.resolutions.set(value, real);
      this.guests.set(home.id, { connection, home, holder, rootChanges: particulars.rootChanges });
      connection.line.whenClosed(() => this.guests.delete(home.id));
      this.timer ??= this.nextRound();
    }
    this.follow(this.guests.get(home.id) as Guest, particulars);
    return true;
  }

  /** The home passes on the agent's answers and notifications, and says when the agent opens its stream. */
  share({ id }: Home, holder: string | undefined, posted: Posted | undefined): void {
    const visited = this.visited.get(id);
    if (!visited || !this.connections.find(id, holder)) return;
    const messages = posted?.message.kind === "batch" ? posted.message.messages : posted ? [posted.message] : [];
    if (messages.some((each) => each.kind === "notification" && each.method === "notifications/roots/list_changed"))
      visited.rootChanges++;
    if (!posted || messages.some(({ kind }) => kind !== "request")) void this.tell(visited, posted?.text);
  }

  /** Serves another node's errand. */
  serve(errand: string, exchange: Exchange, text: string): void {
    const id = exchange.header("mcp-session-id") ?? "";
    if (errand === "visit") return this.receiveVisit(exchange, id, text);
    if (errand === "push") this.visited.get(id)?.connection.legacy.push(text, true);
    else if (errand === "tell") this.hear(this.guests.get(id), text);
    exchange.respond(202);
  }

  nodeGone(term: string): void {
    for (const { connection, home } of this.guests.values()) {
      if (home.term !== term) continue;
      // Its calls in flight have their own ways back, so they may finish.
      connection.stream = undefined;
      if (isIdle(connection)) connection.close();
    }
    for (const { visitors } of this.visited.values()) visitors.delete(term);
  }

  close(): void {
    clearTimeout(this.timer);
  }

  private receiveVisit(exchange: Exchange, id: string, text: string): void {
    const { term, holder } = JSON.parse(text) as { term: string; holder?: string };
    const connection = this.connections.find(id, holder);
    if (!connection) return exchange.respond(this.gateway.closing.aborted ? 503 : 404);
    const visited = this.visited.get(id) ?? { connection, visitors: new Set<string>(), rootChanges: 0 };
    if (!this.visited.has(id))
      connection.line.whenClosed(() => {
        this.visited.delete(id);
        if (this.membership.term !== undefined && !this.gateway.closing.aborted) void this.tell(visited, undefined);
      });
    this.visited.set(id, visited);
    visited.visitors.add(term);
    const { dir, profile, session } = connection.origin;
    const { version, capabilities, clientInfo, logLevel } = connection.legacy;
    const particulars: Particulars = {
      origin: { dir, profile, session },
      version,
      capabilities,
      clientInfo,
      logLevel,
      resolutions: [...connection.line.resolutions],
      rootChanges: visited.rootChanges,
      hasStream: connection.stream !== undefined,
    };
    exchange.respond(200, JSON.stringify(particulars));
  }

  /** Without `text`, the guests are to visit. */
  private async tell({ connection, visitors }: Visited, text: string | undefined): Promise<void> {
    await Promise.allSettled(
      [...visitors].map(async (term) => (await this.peers.of(term))?.ask("tell", connection.line.id, text)),
    );
  }

  private hear(guest: Guest | undefined, text: string): void {
    if (!guest) return;
    if (text === "") return void this.refresh(guest);
    const message = readMessage(text);
    for (const each of message.kind === "batch" ? message.messages : [message])
      if (each.kind !== "request") guest.connection.receive(each, NOWHERE);
  }

  /** False if the home is gone, or has no such connection; the second also closes the guest. */
  private async visit({ id, term }: Home, holder: string | undefined): Promise<Particulars | false | undefined> {
    const peer = await this.peers.of(term);
    if (!peer) return false;
    const answer = await peer.ask("visit", id, JSON.stringify({ term: this.membership.term, holder }));
    if (answer?.status === 200) return JSON.parse(answer.text) as Particulars;
    if (answer?.status !== 404) return undefined;
    this.connections.find(id, holder)?.close();
    return false;
  }

  private async refresh(guest: Guest): Promise<void> {
    const particulars = await this.visit(guest.home, guest.holder).catch(() => undefined);
    if (particulars && !guest.connection.line.closed) this.follow(guest, particulars);
  }

  private follow(
    guest: Guest,
    { version, capabilities, clientInfo, logLevel, rootChanges, hasStream }: Particulars,
  ): void {
    const { connection } = guest;
    Object.assign(connection.legacy, { version, capabilities, clientInfo, logLevel });
    if (rootChanges > guest.rootChanges) connection.line.forgetRoot();
    guest.rootChanges = Math.max(guest.rootChanges, rootChanges);
    if (!hasStream) connection.stream = undefined;
    else if (!connection.stream) connection.attach({ send: this.pusherTo(guest.home), end() {} });
  }

  /** What the guest sends on its own stream goes out on the home's, in order. */
  private pusherTo({ id, term }: Home): (text: string) => boolean {
    let last: Promise<unknown> = Promise.resolve();
    let waiting = 0;
    return (text) => {
      if (waiting >= MOST_PUSHES_WAITING) return false;
      waiting++;
      last = last
        .then(async () => (await this.peers.of(term))?.ask("push", id, text))
        .catch(() => {})
        .finally(() => waiting--);
      return true;
    };
  }

  /** A visit also keeps the home from closing the connection as idle while a guest has a call in flight. */
  private nextRound(): NodeJS.Timeout {
    const round = (): void => {
      for (const guest of this.guests.values()) if (!isIdle(guest.connection)) void this.refresh(guest);
      this.timer = this.guests.size > 0 ? this.nextRound() : undefined;
    };
    const idleMs = this.gateway.config.limits.idleSessionSeconds * 1000;
    return setTimeout(round, Math.min(LONGEST_BETWEEN_VISITS_MS, idleMs / 4)).unref();
  }
}
