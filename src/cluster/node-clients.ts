import { Client, type Dispatcher } from "undici";
import type { Cancellation } from "../async/cancellation.js";
import { cameBeforeSending, discard, type Reply } from "../http/client.js";
import type { Membership } from "./membership.js";
import { unavailable } from "./redis.js";
import type { Secrets } from "./secrets.js";

/** Carries the token of the node that a request is sent to. */
export const NODE_TOKEN_HEADER = "workgate-node";
/** Names a request that a node makes for itself, and not for an agent. */
export const RPC_HEADER = "workgate-errand";
/** Names a tool call that is forwarded, for `HeldCalls`. */
export const CALL_HEADER = "workgate-call";

/** The status by which a node tells another that it has not acted on a request, and will not. */
export const MISDIRECTED = 421;

const MAX_IDLE_CONNECTIONS = 256;
const RPC_TIMEOUT_MS = 5000;
/** A node that has just left may still have its last answers on the way. */
const LAST_ANSWERS_MS = 500;
const OPTIONS: Client.Options = {
  // A call may be silent for a day. A node that hangs loses its membership, and then its connections are closed.
  headersTimeout: 0,
  bodyTimeout: 0,
  connectTimeout: 2000,
  // Shorter than the other side's, so that it never closes a connection under a request.
  keepAliveTimeout: 60_000,
  keepAliveMaxTimeout: 60_000,
};

interface NodeRequest extends Omit<Dispatcher.RequestOptions, "path" | "headers"> {
  readonly search?: string;
  readonly headers: Readonly<Record<string, string>>;
}

/** The HTTP connections to one other node, for one epoch. undici's own pool would search every open stream for a free one. */
export class NodeClient {
  private readonly path: string;
  private readonly origin: string;
  private readonly idle: Client[] = [];
  private readonly all = new Set<Client>();

  constructor(
    url: string,
    private readonly token: string,
  ) {
    const { origin, pathname } = new URL(url);
    this.origin = origin;
    this.path = `${pathname.replace(/(\/mcp)?\/?$/, "")}/mcp`;
  }

  /** Gives nothing if it is certain that the other node did nothing. Cancelling closes the connection, which tells that node. */
  async send({ search, ...request }: NodeRequest, until?: Cancellation): Promise<Reply | undefined> {
    until?.check();
    const client = this.idle.pop() ?? new Client(this.origin, OPTIONS);
    this.all.add(client);
    const stopListening = until?.onCancel(() => this.discard(client));
    const release = (isReusable: boolean): void => {
      stopListening?.();
      if (isReusable && this.idle.length < MAX_IDLE_CONNECTIONS && this.all.has(client)) this.idle.push(client);
      else this.discard(client);
    };
    let hasConnected = client.stats.connected;
    if (!hasConnected) client.once("connect", () => (hasConnected = true));
    try {
      const headers = { ...request.headers, [NODE_TOKEN_HEADER]: this.token };
      const path = search ? `${this.path}?${search}` : this.path;
      const reply = await client.request({ ...request, path, headers, idempotent: false });
      // The body closes a turn after its end. By then the agent's exchange is over, which would count as a cancellation.
      reply.body.once("end", () => release(true));
      reply.body.once("close", () => reply.body.readableEnded || release(false));
      if (reply.statusCode !== MISDIRECTED) return reply;
      discard(reply);
    } catch (error) {
      release(false);
      if (hasConnected && !cameBeforeSending(error)) throw error;
    }
    return undefined;
  }

  /** Makes a short request. It gives nothing if there is no whole answer in time. */
  async rpc(name: string, connectionId: string, body = ""): Promise<{ status: number; text: string } | undefined> {
    const headers = { [RPC_HEADER]: name, "mcp-session-id": connectionId };
    try {
      const reply = await this.send({ method: "POST", headers, body, signal: AbortSignal.timeout(RPC_TIMEOUT_MS) });
      return reply && { status: reply.statusCode, text: await reply.body.text() };
    } catch {
      return undefined;
    }
  }

  /** Whatever is in flight fails. */
  close(): void {
    this.idle.length = 0;
    for (const client of this.all) this.discard(client);
  }

  private discard(client: Client): void {
    if (this.all.delete(client)) client.destroy().catch(() => {});
  }
}

export class NodeClients {
  private readonly byEpoch = new Map<string, NodeClient>();
  private closed = false;

  constructor(
    private readonly membership: Membership,
    private readonly secrets: Secrets,
  ) {
    membership.on("nodeLeft", (epoch) => this.drop(epoch));
  }

  /** Gives nothing if that epoch is over. */
  async of(epoch: string): Promise<NodeClient | undefined> {
    const known = this.membership.nodes.get(epoch);
    const node = known?.url ? known : await this.membership.nodeOf(epoch);
    if (!node || this.closed) return undefined;
    if (node.url === "")
      throw unavailable(
        `The session is on node '${node.id}', which has no address. It must listen, or have cluster.nodeUrl.`,
      );
    if (!this.byEpoch.has(epoch)) this.byEpoch.set(epoch, new NodeClient(node.url, this.secrets.nodeTokenFor(epoch)));
    return this.byEpoch.get(epoch);
  }

  private drop(epoch: string): void {
    if (!this.byEpoch.has(epoch)) return;
    setTimeout(() => {
      this.byEpoch.get(epoch)?.close();
      this.byEpoch.delete(epoch);
    }, LAST_ANSWERS_MS).unref();
  }

  close(): void {
    this.closed = true;
    for (const node of this.byEpoch.values()) node.close();
  }
}
