import { Client, type Dispatcher } from "undici";
import { Cancellation } from "../cancellation.js";
import { StatusFailure } from "../errors.js";
import type { Membership } from "./membership.js";
import type { Secrets } from "./secrets.js";

/** Carries the pass for the node that a request is sent to. */
export const PASS_HEADER = "workgate-node";
/** Marks a request that a node makes for itself, and not for an agent. */
export const ERRAND_HEADER = "workgate-errand";

const MOST_IDLE = 256;
const ERRAND_MS = 5000;
/** A node that has just left may still have its last answers on the way. */
const LAST_ANSWERS_MS = 500;
const OPTIONS: Client.Options = {
  // A call may be silent for a day. A node that is, loses its lease, and then its connections are cut.
  headersTimeout: 0,
  bodyTimeout: 0,
  connectTimeout: 2000,
  // Shorter than the other side's, so that it never closes a connection under a request.
  keepAliveTimeout: 60_000,
  keepAliveMaxTimeout: 60_000,
};

export type Handler = Required<
  Pick<
    Dispatcher.DispatchHandler,
    "onRequestStart" | "onResponseStart" | "onResponseData" | "onResponseEnd" | "onResponseError"
  >
>;

/** The connections to one other node, for one of its terms. A pool of undici's would look through every open stream for a free one. */
export class Peer {
  readonly path: string;
  private readonly origin: string;
  private readonly idle: Client[] = [];
  private readonly all = new Set<Client>();

  constructor(
    url: string,
    readonly pass: string,
  ) {
    const { origin, pathname } = new URL(url);
    this.origin = origin;
    this.path = `${pathname.replace(/(\/mcp)?\/?$/, "")}/mcp`;
  }

  /** Cancelling closes the connection, which is how the other node learns of it. */
  dispatch(request: Dispatcher.DispatchOptions, until: Cancellation, handler: Handler): void {
    until.check();
    const client = this.idle.pop() ?? new Client(this.origin, OPTIONS);
    this.all.add(client);
    const stopListening = until.onCancel(() => this.discard(client));
    // undici sends a request again only if it is idempotent, and shares its connection with another.
    client.dispatch(request, {
      onRequestStart: (controller) => handler.onRequestStart(controller, undefined),
      onResponseStart: (controller, status, headers) => handler.onResponseStart(controller, status, headers),
      onResponseData: (controller, chunk) => handler.onResponseData(controller, chunk),
      onResponseEnd: (controller, trailers) => {
        stopListening();
        if (this.idle.length < MOST_IDLE && this.all.has(client)) this.idle.push(client);
        else this.discard(client);
        handler.onResponseEnd(controller, trailers);
      },
      onResponseError: (controller, error) => {
        stopListening();
        this.discard(client);
        handler.onResponseError(controller, error);
      },
    });
  }

  errandOf(name: string, headers: Record<string, string> = {}): Dispatcher.DispatchOptions {
    return {
      method: "POST",
      path: this.path,
      headers: { [PASS_HEADER]: this.pass, [ERRAND_HEADER]: name, ...headers },
    };
  }

  /** A short errand about a connection. It gives nothing if there is no whole answer in time. */
  ask(name: string, connectionId: string, body = ""): Promise<{ status: number; text: string } | undefined> {
    const request = this.errandOf(name, { "mcp-session-id": connectionId });
    const chunks: Buffer[] = [];
    let status = 0;
    return new Promise((resolve) =>
      this.dispatch({ ...request, body, headersTimeout: ERRAND_MS, bodyTimeout: ERRAND_MS }, new Cancellation(), {
        onRequestStart() {},
        onResponseStart: (_controller, given) => (status = given),
        onResponseData: (_controller, chunk) => chunks.push(chunk),
        onResponseEnd: () => resolve({ status, text: Buffer.concat(chunks).toString() }),
        onResponseError: () => resolve(undefined),
      }),
    );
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

export class Peers {
  private readonly byTerm = new Map<string, Peer>();
  private closed = false;

  constructor(
    private readonly membership: Membership,
    private readonly secrets: Secrets,
  ) {}

  /** Gives nothing if that term is over. */
  async of(term: string): Promise<Peer | undefined> {
    const known = this.membership.nodes.get(term);
    const node = known?.url ? known : await this.membership.nodeOf(term);
    if (!node || this.closed) return undefined;
    if (node.url === "") {
      const text = `The session is on node '${node.id}', which has no address. It must listen, or have cluster.nodeUrl.`;
      throw new StatusFailure(503, "server_unavailable", text);
    }
    if (!this.byTerm.has(term)) this.byTerm.set(term, new Peer(node.url, this.secrets.passFor(term)));
    return this.byTerm.get(term);
  }

  drop(term: string): void {
    if (!this.byTerm.has(term)) return;
    setTimeout(() => {
      this.byTerm.get(term)?.close();
      this.byTerm.delete(term);
    }, LAST_ANSWERS_MS).unref();
  }

  close(): void {
    this.closed = true;
    for (const peer of this.byTerm.values()) peer.close();
  }
}
