import { setTimeout as sleep } from "node:timers/promises";
import { Cancellation, Withdrawn } from "../cancellation.js";
import type { ServerConfig } from "../config/config.js";
import { Failure, messageOf } from "../errors.js";
import type { Member } from "../protocol/json.js";
import { isRecord, member, memberNamed, NO_MEMBERS, without } from "../protocol/members.js";
import { errorCodeOf, METHOD_NOT_FOUND, type Outcome, rpcErrorOf } from "../protocol/message.js";
import type { Capabilities } from "../protocol/questions.js";
import {
  CAPABILITIES_KEY,
  CLIENT_INFO_KEY,
  LIST_KINDS,
  LOG_LEVEL_KEY,
  LOG_LEVELS,
  MODERN_VERSION,
  VERSION_KEY,
} from "../protocol/versions.js";
import type { Log } from "../telemetry/log.js";
import { within } from "../time.js";
import { IDENTITY } from "../version.js";
import { type OpenChannel, Rejected } from "./channel.js";
import { greet, type Opening } from "./handshake.js";
import { Inbox, type Roots } from "./inbox.js";
import type { Hello, Link, LinkEvents, Outgoing } from "./link.js";
import { Peer } from "./peer.js";

const ACKNOWLEDGEMENT_MS = 2000;
const MOST_NOISE_LOGGED = 20;
const OUR_INFO = JSON.stringify(IDENTITY);
const NO_CAPABILITIES: Capabilities = {};

interface RpcLinkOptions {
  readonly server: ServerConfig;
  readonly log: Log;
  readonly messageBytes: () => number;
  readonly roots: Roots;
  readonly events: LinkEvents;
}

/** A server in another process, of either era. */
export class RpcLink implements Link {
  hello!: Hello;
  readonly peer: Peer;
  private readonly inbox: Inbox;
  private readonly lifetime = new Cancellation();
  private readonly offers = new WeakMap<Capabilities, string>();
  private logLevel = LOG_LEVELS.length;
  private noiseLogged = 0;

  constructor(private readonly options: RpcLinkOptions) {
    const { server, log, events } = options;
    this.peer = new Peer(server.name, options.messageBytes, {
      incoming: (message, parent) => this.inbox.receive(message, parent),
      abandoned: (id, caller) => this.inbox.abandoned(id, caller),
      answeredLate: (id) => this.inbox.answeredLate(id),
      resumed: () => this.everythingChanged(),
      noise: (line) => {
        if (this.noiseLogged++ < MOST_NOISE_LOGGED)
          log.warn("A server wrote something other than MCP", { server: server.name, characters: line.length });
      },
      closed: (reason) => {
        this.lifetime.cancel(new Withdrawn(reason));
        this.inbox.close();
        events.closed(reason);
      },
    });
    this.inbox = new Inbox(this.peer, events, options.roots);
  }

  async open(openChannel: OpenChannel, opening: Opening): Promise<void> {
    await this.peer.open(openChannel);
    this.hello = await greet(this.peer, opening);
    const changing = LIST_KINDS.filter((kind) => {
      const capability = this.hello.capabilities[kind];
      return isRecord(capability) && capability.listChanged;
    });
    if (this.hello.era === "legacy" || changing.length === 0) return;
    await this.listen(Object.fromEntries(changing.map((kind) => [`${kind}ListChanged`, true])), this.lifetime).catch(
      () => {},
    );
  }

  request(outgoing: Outgoing): Promise<Outcome> {
    const level = outgoing.caller?.agent.logLevel;
    if (level !== undefined && this.hello.era === "legacy" && this.hello.capabilities.logging) {
      // One level serves every session, so it only ever goes down. Each agent's own level is applied on the way out.
      if (LOG_LEVELS.indexOf(level) < this.logLevel) {
        this.logLevel = LOG_LEVELS.indexOf(level);
        const set = this.send({ method: "logging/setLevel", params: [member("level", level)] }, 5);
        return set.catch(() => {}).then(() => this.request(outgoing));
      }
    }
    const answer = this.send(outgoing, this.options.server.timeoutSeconds);
    return this.options.server.launch.kind === "stdio" ? answer : answer.catch((error: unknown) => this.rethrow(error));
  }

  async subscribe(uri: string, until: Cancellation): Promise<void> {
    if (this.hello.era === "modern") return this.listen({ resourceSubscriptions: [uri] }, until);
    const params = [member("uri", uri)];
    const answer = await this.request({ method: "resources/subscribe", params });
    if (answer.kind === "error") throw rpcErrorOf(answer);
    const unsubscribe = (): void => void this.request({ method: "resources/unsubscribe", params }).catch(() => {});
    if (until.reason) unsubscribe();
    else until.onCancel(unsubscribe);
  }

  faultOfTool(definition: string): string | undefined {
    return this.hello.era === "modern" ? this.peer.channel?.faultOfTool?.(definition) : undefined;
  }

  close(graceful = false): Promise<void> {
    return this.peer.close("was stopped", graceful);
  }

  private send(outgoing: Outgoing, timeoutSeconds?: number, onSent?: (id: number) => void): Promise<Outcome> {
    const { method, caller, cancellation, definition, meta = NO_MEMBERS } = outgoing;
    const modern = this.hello.era === "modern";
    const params =
      modern || !memberNamed(outgoing.params, "inputResponses")
        ? outgoing.params
        : without(outgoing.params, "inputResponses");
    const paramsText = (id: number): string => {
      onSent?.(id);
      const metaText =
        listed(meta) +
        (caller?.agent.wantsProgress ? `,"progressToken":${id}` : "") +
        (modern ? this.envelope(outgoing) : "");
      const given = params.map(({ whole }) => whole).join(",");
      return metaText === "" ? `{${given}}` : `{${given}${given === "" ? "" : ","}"_meta":{${metaText.slice(1)}}}`;
    };
    return this.peer.request({ method, modern, params, definition, paramsText, caller, cancellation, timeoutSeconds });
  }

  private envelope({ caller }: Outgoing): string {
    const { capabilities = NO_CAPABILITIES, clientInfo = OUR_INFO, logLevel } = caller?.agent ?? {};
    const level = logLevel === undefined ? "" : `,"${LOG_LEVEL_KEY}":"${logLevel}"`;
    return `,"${VERSION_KEY}":"${MODERN_VERSION}","${CAPABILITIES_KEY}":${this.offer(capabilities)},"${CLIENT_INFO_KEY}":${clientInfo}${level}`;
  }

  /** The agent's capabilities, less tasks, which are not relayed, and with roots as the scope has them. */
  private offer(capabilities: Capabilities): string {
    let offer = this.offers.get(capabilities);
    if (offer !== undefined) return offer;
    const { tasks: _tasks, roots, extensions, ...rest } = capabilities;
    offer = JSON.stringify({
      ...rest,
      roots: typeof this.options.roots === "object" ? {} : this.options.server.scope === "shared" ? undefined : roots,
      extensions: isRecord(extensions) ? { ...extensions, "io.modelcontextprotocol/tasks": undefined } : undefined,
    });
    this.offers.set(capabilities, offer);
    return offer;
  }

  /** Keeps a `subscriptions/listen` open, and resolves once the server has first acknowledged it. */
  private async listen(notifications: object, until: Cancellation): Promise<void> {
    const outgoing = {
      method: "subscriptions/listen",
      params: [member("notifications", notifications)],
      cancellation: until,
    };
    const keepOpen = async (acknowledged: () => void): Promise<void> => {
      for (let failures = 0, first = true; !until.reason && !this.lifetime.reason; failures++, first = false) {
        let sent = 0;
        const onAcknowledged = (): void => {
          failures = 0;
          if (!first) this.everythingChanged();
          acknowledged();
        };
        const ended = await this.send(outgoing, undefined, (id) =>
          this.inbox.acknowledgements.set((sent = id), onAcknowledged),
        ).catch(() => {});
        this.inbox.acknowledgements.delete(sent);
        if (ended?.kind === "error" && (first || errorCodeOf(ended) === METHOD_NOT_FOUND)) throw rpcErrorOf(ended);
        await sleep(Math.min(30_000, 500 * 2 ** failures), undefined, { ref: false });
      }
    };
    await within(ACKNOWLEDGEMENT_MS, new Promise<void>((resolve, reject) => void keepOpen(resolve).catch(reject)));
  }

  private everythingChanged(): void {
    for (const kind of LIST_KINDS) this.options.events.listChanged(kind);
  }

  private rethrow(error: unknown): never {
    if (!(error instanceof Rejected)) throw error;
    throw new Failure(
      "server_unavailable",
      `Server '${this.options.server.name}' refused the request: ${messageOf(error)}`,
    );
  }
}

/** Each member with a comma before it. */
function listed(members: readonly Member[]): string {
  let text = "";
  for (const { whole } of members) text += `,${whole}`;
  return text;
}
