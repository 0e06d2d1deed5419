// Serves agents of MCP 2024-11-05 to 2025-11-25, where a handshake says once what an agent can do.
import { randomUUID } from "node:crypto";
import { Cancellation, Withdrawn } from "../async/cancellation.js";
import { Failure } from "../errors.js";
import { greet } from "../pipeline/methods/instructions.js";
import { uriOf, watchResource } from "../pipeline/methods/resources.js";
import { unknownNotificationHandler, unknownRequestHandler } from "../pipeline/methods/unknown.js";
import type { Agent, AgentRequest, Ending } from "../pipeline/request.js";
import { inSession } from "../pipeline/resolve.js";
import { HANDLERS, serve } from "../pipeline/serve.js";
import type { Handler, Services } from "../pipeline/services.js";
import type { Member } from "../protocol/json.js";
import { isRecord, member, memberNamed, objectText, stringAt, valueAt, without } from "../protocol/members.js";
import {
  errorOf,
  INVALID_PARAMS,
  METHOD_NOT_FOUND,
  type Notification,
  notificationText,
  type Outcome,
  type Request,
  requestText,
  responseText,
  resultOf,
  RpcError,
} from "../protocol/message.js";
import { type Params, readParams } from "../protocol/params.js";
import type { Capabilities, Question } from "../protocol/questions.js";
import { forLegacyAgent } from "../protocol/translate.js";
import { LEGACY_VERSIONS, LOG_LEVELS, NEWEST_LEGACY_VERSION } from "../protocol/versions.js";
import type { ConnectionState, Origin } from "../session/origin.js";
import { IDENTITY } from "../version.js";
import { capabilitiesOf } from "./capabilities.js";
import { cancellationFor } from "./in-flight.js";
import { MAX_SUBSCRIPTIONS } from "./listen.js";
import { presented } from "./presenting.js";
import { questionParams, relayedNotification } from "./relaying.js";
import type { Reply } from "./reply.js";

const MAX_INITIALIZE_LENGTH = 64 << 10;
const NO_REPLY: Reply = { send: () => false, finish() {}, watch: () => () => {} };
const EMPTY = resultOf({});
const NO_CAPABILITIES: Capabilities = {};

/** What a legacy agent has told its connection. */
export interface LegacySettings {
  /** Set once `initialize` has been answered. */
  readonly version?: string | undefined;
  readonly capabilities: Capabilities;
  readonly clientInfo?: string | undefined;
  readonly logLevel?: string | undefined;
}

/** What the parameters of `initialize` come to. */
export function settingsOf(hello: readonly Member[]): LegacySettings {
  const [wanted, capabilities, clientInfo] = ["protocolVersion", "capabilities", "clientInfo"].map((key) =>
    valueAt(hello, key),
  );
  return {
    version: LEGACY_VERSIONS.find((version) => version === wanted) ?? NEWEST_LEGACY_VERSION,
    capabilities: isRecord(capabilities) ? capabilities : NO_CAPABILITIES,
    clientInfo: isRecord(clientInfo) ? JSON.stringify(clientInfo) : undefined,
  };
}

/** The legacy side of a connection: its settings, its subscriptions, and the gateway's own requests to the agent. */
export class LegacyState {
  #settings: LegacySettings = { capabilities: NO_CAPABILITIES };
  private subscriptions: Map<string, () => void> | undefined;
  private awaited: Map<string, (answer: Outcome) => void> | undefined;

  constructor(
    private readonly services: Services,
    readonly connection: ConnectionState,
    /** Sends on the connection's own stream, and says whether there is one. */
    private readonly push: (text: string, droppable?: boolean) => boolean,
  ) {}

  get settings(): LegacySettings {
    return this.#settings;
  }

  /** For a connection that was opened in another process. */
  restore({ version, capabilities, clientInfo, logLevel }: LegacySettings): void {
    this.#settings = { version, capabilities, clientInfo, logLevel };
  }

  serve({ id, method }: Request, given: Params, origin: Origin, reply: Reply): void {
    const handler = HANDLERS.get(method) ?? this.ownHandler(method) ?? unknownRequestHandler(this.services, method);
    if (method === "ping") return reply.finish(responseText(id, EMPTY));
    if (!handler) {
      const message = `There is no method ${method.slice(0, 100)} here.`;
      return reply.finish(responseText(id, errorOf({ code: METHOD_NOT_FOUND, message })));
    }
    // Only a sealed `requestState` may reach a server, and a legacy agent is never given one.
    const hasRound = memberNamed(given.members, "requestState") ?? memberNamed(given.members, "inputResponses");
    const params = hasRound ? { ...given, members: without(given.members, "requestState", "inputResponses") } : given;
    const cancellation = cancellationFor(this.services, origin, id);
    const stopWatching = reply.watch(cancellation);
    const agent = new LegacyAgent(this, params, origin, reply);
    const request = { method, params, agent, cancellation, id, version: this.settings.version };
    void serve(this.services, request, handler).then((response) => {
      stopWatching();
      reply.finish(
        cancellation.reason instanceof Withdrawn
          ? undefined
          : responseText(id, forLegacyAgent(method, presented(request, response))),
        response.status,
      );
    });
  }

  /** A notification that the gateway does not know goes the way of a request, and nobody hears how that ends. */
  relay({ method, params: given }: Notification, origin: Origin): void {
    const handler = unknownNotificationHandler(this.services, method);
    if (!handler) return;
    try {
      const params = readParams(given);
      const agent = new LegacyAgent(this, params, origin, NO_REPLY);
      // Without an id it would pass for a host's request, and the server would not be told what this agent can do.
      void serve(this.services, { id: "null", method, params, agent, cancellation: new Cancellation() }, handler);
    } catch (error) {
      if (!(error instanceof RpcError)) throw error;
    }
  }

  /** Asks on the stream of the call that needs the answer, since the connection's own may open late or never. */
  async ask(method: string, params: readonly Member[], reply: Reply, until: Cancellation): Promise<Outcome> {
    const id = JSON.stringify(randomUUID());
    const send = (text: string): boolean => reply.send(text) || this.push(text);
    until.check();
    if (!send(requestText(id, method, objectText(params))))
      throw new Failure("server_unavailable", "The agent has no open stream to be asked on.");
    let stopWatching = (): void => {};
    const answered = new Promise<Outcome>((resolve, reject) => {
      (this.awaited ??= new Map()).set(id, resolve);
      stopWatching = this.connection.whenClosed(() => reject(new Withdrawn("The agent has gone.")));
    });
    try {
      return await until.race(answered);
    } finally {
      stopWatching();
      if (this.awaited?.delete(id)) send(notificationText("notifications/cancelled", `{"requestId":${id}}`));
    }
  }

  answered(id: string, answer: Outcome): void {
    this.awaited?.get(id)?.(answer);
    this.awaited?.delete(id);
  }

  close(): void {
    for (const stop of this.subscriptions?.values() ?? []) stop();
  }

  private ownHandler(method: string): Handler | undefined {
    if (method === "initialize") return (_services, request) => this.initialize(request);
    if (method === "logging/setLevel") return async (_services, request) => ({ outcome: this.setLevel(request) });
    if (method === "resources/subscribe") return (_services, request) => this.subscribe(request);
    if (method === "resources/unsubscribe")
      return async (_services, request) => ({ outcome: this.unsubscribe(uriOf(request)) });
    return undefined;
  }

  private async initialize(request: AgentRequest): Promise<Ending> {
    const { members } = request.params;
    if (stringAt(members, "protocolVersion") === undefined || objectText(members).length > MAX_INITIALIZE_LENGTH) {
      throw new RpcError(
        INVALID_PARAMS,
        `initialize needs a protocolVersion, and at most ${MAX_INITIALIZE_LENGTH} characters of parameters.`,
      );
    }
    const { version, ...agent } = settingsOf(members);
    this.#settings = { ...this.settings, ...agent };
    this.connection.forgetRoots();
    return greet(this.services, request, (instructions, servers) => {
      this.#settings = { ...this.settings, version };
      return resultOf({
        protocolVersion: version,
        capabilities: capabilitiesOf(this.services, request.agent.capabilities, servers),
        serverInfo: IDENTITY,
        instructions,
      });
    });
  }

  private setLevel({ params }: AgentRequest): Outcome {
    const level = stringAt(params.members, "level") ?? "";
    if (!LOG_LEVELS.includes(level))
      throw new RpcError(INVALID_PARAMS, `level must be one of ${LOG_LEVELS.join(", ")}.`);
    this.#settings = { ...this.settings, logLevel: level };
    return EMPTY;
  }

  private async subscribe(request: AgentRequest): Promise<Ending> {
    const uri = uriOf(request);
    const subscriptions = (this.subscriptions ??= new Map<string, () => void>());
    if (subscriptions.size >= MAX_SUBSCRIPTIONS)
      throw new RpcError(INVALID_PARAMS, `A connection can have ${MAX_SUBSCRIPTIONS} subscriptions. End some.`);
    return inSession(
      this.services,
      request,
      () => true,
      async (context, session) => {
        const stop = await watchResource(this.services, context, session, uri, (params) =>
          this.push(notificationText("notifications/resources/updated", objectText(params)), true),
        );
        this.unsubscribe(uri);
        subscriptions.set(uri, stop);
        return this.connection.closed ? this.unsubscribe(uri) : EMPTY;
      },
    );
  }

  private unsubscribe(uri: string): Outcome {
    this.subscriptions?.get(uri)?.();
    this.subscriptions?.delete(uri);
    return EMPTY;
  }
}

class LegacyAgent implements Agent {
  readonly modern = false;
  readonly retries = false;

  constructor(
    private readonly state: LegacyState,
    private readonly params: Params,
    readonly origin: Origin,
    private readonly reply: Reply,
  ) {}

  get connection(): ConnectionState {
    return this.state.connection;
  }

  get capabilities(): Capabilities {
    return this.state.settings.capabilities;
  }

  get clientInfo(): string | undefined {
    return this.state.settings.clientInfo;
  }

  get logLevel(): string | undefined {
    return this.state.settings.logLevel;
  }

  get hasGone(): boolean {
    return this.reply.isClosed?.() ?? false;
  }

  get wantsProgress(): boolean {
    return this.params.progressToken !== undefined;
  }

  notify(method: string, params: readonly Member[]): void {
    const text = relayedNotification(method, params, this.params.progressToken, this.logLevel);
    if (text !== undefined) this.reply.send(text, true);
  }

  ask(questions: readonly Question[], until: Cancellation): Promise<Outcome[]> {
    return Promise.all(
      questions.map((question) =>
        this.state.ask(question.method, withElicitationId(questionParams(question, this.params)), this.reply, until),
      ),
    );
  }
}

/** The legacy era requires one of an elicitation by URL, and the modern era has none. */
function withElicitationId(params: readonly Member[]): readonly Member[] {
  return stringAt(params, "mode") === "url" && !memberNamed(params, "elicitationId")
    ? [...params, member("elicitationId", randomUUID())]
    : params;
}
