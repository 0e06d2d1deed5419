// A legacy connection lives on one node, its home, and may name a session that another node has. That node then serves
// the request on a *replica*: a copy of the connection, which it refreshes from the home before each request.
import PQueue from "p-queue";
import type { Connection } from "../inbound/connection.js";
import { type Connections, holderOf } from "../inbound/http/connections.js";
import type { Exchange } from "../inbound/http/exchange.js";
import type { Posted } from "../inbound/http/router.js";
import type { LegacySettings } from "../inbound/legacy.js";
import type { ReplySink } from "../inbound/reply.js";
import type { Services } from "../pipeline/services.js";
import { messagesOf, readMessage } from "../protocol/message.js";
import type { Origin } from "../session/origin.js";
import type { ConnectionHome } from "./destination.js";
import type { Membership } from "./membership.js";
import type { NodeClients } from "./node-clients.js";

const MAX_REFRESH_INTERVAL_MS = 60_000;
const MAX_QUEUED_MESSAGES = 256;
const DISCARD: ReplySink = { send: () => false, finish() {} };

// The names of the RPCs. Nodes of different versions share them, so they must not change.
const GET_SNAPSHOT = "visit";
const SEND_TO_AGENT = "push";
const NOTIFY_REPLICA = "tell";

/** What a home tells a replica of its connection. */
interface ConnectionSnapshot extends LegacySettings {
  readonly origin: Pick<Origin, "dir" | "profile" | "session">;
  readonly resolutions: [string, string][];
  readonly rootChanges: number;
  readonly hasStream: boolean;
}

interface Replica {
  readonly connection: Connection;
  readonly home: ConnectionHome;
  readonly holder: string | undefined;
  rootChanges: number;
}

/** One of this node's own connections that has replicas elsewhere. */
interface Original {
  readonly connection: Connection;
  readonly replicaEpochs: Set<string>;
  rootChanges: number;
}

export class ConnectionReplicas {
  private readonly replicas = new Map<string, Replica>();
  private readonly originals = new Map<string, Original>();
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly services: Services,
    private readonly connections: Connections,
    private readonly membership: Membership,
    private readonly nodeClients: NodeClients,
  ) {
    membership.on("nodeLeft", (epoch) => this.nodeLeft(epoch));
  }

  /** Makes or refreshes a replica. Gives false if the home has no such connection for this token, and nothing if it does not answer. */
  async replicate(home: ConnectionHome, origin: Origin): Promise<boolean | undefined> {
    const holder = holderOf(origin);
    const snapshot = await this.fetchSnapshot(home, holder);
    if (!snapshot) return snapshot;
    let replica = this.replicas.get(home.id);
    if (!replica) {
      const connection = this.connections.open({ ...snapshot.origin, pinned: origin.pinned }, home.id);
      connection.state.restore(snapshot);
      replica = { connection, home, holder, rootChanges: snapshot.rootChanges };
      this.replicas.set(home.id, replica);
      connection.state.whenClosed(() => this.replicas.delete(home.id));
      this.timer ??= this.scheduleRefresh();
    }
    this.apply(replica, snapshot);
    return true;
  }

  /** The home sends its replicas the agent's answers and notifications. Without `posted`, the agent is opening its stream. */
  relayToReplicas({ id }: ConnectionHome, holder: string | undefined, posted: Posted | undefined): void {
    const original = this.originals.get(id);
    if (!original || !this.connections.find(id, holder)) return;
    const messages = posted ? messagesOf(posted.message) : [];
    if (messages.some((each) => each.kind === "notification" && each.method === "notifications/roots/list_changed"))
      original.rootChanges++;
    if (!posted || messages.some(({ kind }) => kind !== "request")) void this.notifyReplicas(original, posted?.text);
  }

  /** Serves another node's RPC. */
  serve(rpc: string, exchange: Exchange, text: string): void {
    const id = exchange.header("mcp-session-id") ?? "";
    if (rpc === GET_SNAPSHOT) return this.serveSnapshot(exchange, id, text);
    if (rpc === SEND_TO_AGENT) this.originals.get(id)?.connection.push(text, true);
    else if (rpc === NOTIFY_REPLICA) this.notified(this.replicas.get(id), text);
    exchange.respond(202);
  }

  close(): void {
    clearTimeout(this.timer);
  }

  private nodeLeft(epoch: string): void {
    for (const { connection, home } of this.replicas.values()) {
      if (home.epoch !== epoch) continue;
      // Its calls in flight answer on their own HTTP requests, so they may finish.
      connection.detach();
      if (connection.isIdle) connection.close();
    }
    for (const { replicaEpochs } of this.originals.values()) replicaEpochs.delete(epoch);
  }

  private serveSnapshot(exchange: Exchange, id: string, text: string): void {
    const { term: epoch, holder } = JSON.parse(text) as { term: string; holder?: string };
    const connection = this.connections.find(id, holder);
    if (!connection) return exchange.respond(this.services.closing.aborted ? 503 : 404);
    const original = this.originals.get(id) ?? { connection, replicaEpochs: new Set<string>(), rootChanges: 0 };
    if (!this.originals.has(id))
      connection.state.whenClosed(() => {
        this.originals.delete(id);
        if (this.membership.epoch !== undefined && !this.services.closing.aborted) void this.notifyReplicas(original);
      });
    this.originals.set(id, original);
    original.replicaEpochs.add(epoch);
    const { dir, profile, session } = connection.origin;
    const snapshot: ConnectionSnapshot = {
      ...connection.legacy.settings,
      origin: { dir, profile, session },
      resolutions: [...connection.state.resolutions],
      rootChanges: original.rootChanges,
      hasStream: connection.hasStream,
    };
    exchange.respond(200, JSON.stringify(snapshot));
  }

  /** Without `text`, it tells them to fetch a new snapshot. */
  private async notifyReplicas({ connection, replicaEpochs }: Original, text?: string): Promise<void> {
    const notify = async (epoch: string): Promise<unknown> =>
      (await this.nodeClients.of(epoch))?.rpc(NOTIFY_REPLICA, connection.state.id, text);
    await Promise.allSettled([...replicaEpochs].map(notify));
  }

  private notified(replica: Replica | undefined, text: string): void {
    if (!replica) return;
    if (text === "") return void this.refresh(replica);
    for (const message of messagesOf(readMessage(text)))
      if (message.kind !== "request") replica.connection.receive(message, DISCARD);
  }

  /** Gives false if the home has left. It also does if the home has no such connection, and then closes the replica. */
  private async fetchSnapshot(
    { id, epoch }: ConnectionHome,
    holder: string | undefined,
  ): Promise<ConnectionSnapshot | false | undefined> {
    const node = await this.nodeClients.of(epoch);
    if (!node) return false;
    const answer = await node.rpc(GET_SNAPSHOT, id, JSON.stringify({ term: this.membership.epoch, holder }));
    if (answer?.status === 200) return JSON.parse(answer.text) as ConnectionSnapshot;
    if (answer?.status !== 404) return undefined;
    this.connections.find(id, holder)?.close();
    return false;
  }

  private async refresh(replica: Replica): Promise<void> {
    const snapshot = await this.fetchSnapshot(replica.home, replica.holder).catch(() => undefined);
    if (snapshot && !replica.connection.state.closed) this.apply(replica, snapshot);
  }

  private apply(replica: Replica, snapshot: ConnectionSnapshot): void {
    const { connection } = replica;
    connection.legacy.restore(snapshot);
    if (snapshot.rootChanges > replica.rootChanges) connection.state.forgetRoots();
    replica.rootChanges = Math.max(replica.rootChanges, snapshot.rootChanges);
    if (!snapshot.hasStream) connection.detach();
    else if (!connection.hasStream) connection.attach({ send: this.senderVia(replica.home), end() {} });
  }

  /** What a replica sends on its own stream goes out on the home's, in order. */
  private senderVia({ id, epoch }: ConnectionHome): (text: string) => boolean {
    const queue = new PQueue({ concurrency: 1 });
    return (text) => {
      if (queue.size >= MAX_QUEUED_MESSAGES) return false;
      queue.add(async () => (await this.nodeClients.of(epoch))?.rpc(SEND_TO_AGENT, id, text)).catch(() => {});
      return true;
    };
  }

  /** A refresh also keeps the home from closing the connection as idle while a replica has a call in flight. */
  private scheduleRefresh(): NodeJS.Timeout {
    const refreshBusy = (): void => {
      for (const replica of this.replicas.values()) if (!replica.connection.isIdle) void this.refresh(replica);
      this.timer = this.replicas.size > 0 ? this.scheduleRefresh() : undefined;
    };
    const idleMs = this.services.config.limits.idleSessionSeconds * 1000;
    return setTimeout(refreshBusy, Math.min(MAX_REFRESH_INTERVAL_MS, idleMs / 4)).unref();
  }
}
