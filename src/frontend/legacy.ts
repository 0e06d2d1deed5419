// The edge for MCP 2024-11-05 to 2025-11-25, where a handshake says once what an agent can do.
import { randomUUID } from "node:crypto";
import { Cancellation, Withdrawn } from "../cancellation.js";
import { Failure } from "../errors.js";
import { type Agent, Call } from "../gateway/call.js";
import type { Gateway } from "../gateway/gateway.js";
import { instructionsFor } from "../gateway/instructions.js";
import { HANDLERS, type Handler, serve } from "../gateway/requests.js";
import { uriOf, watchResource } from "../gateway/resources.js";
import { seatCall } from "../gateway/seating.js";
import type { Member } from "../protocol/json.js";
import { isRecord, member, memberNamed, objectText, stringAt, valueAt, without } from "../protocol/members.js";
import {
  errorOf,
  INVALID_PARAMS,
  METHOD_NOT_FOUND,
  notificationText,
  type Outcome,
  type Request,
  RpcError,
  requestText,
  responseText,
  resultOf,
} from "../protocol/message.js";
import type { Params } from "../protocol/params.js";
import type { Capabilities, Question } from "../protocol/questions.js";
import { forLegacyAgent } from "../protocol/translate.js";
import { LEGACY_VERSIONS, LOG_LEVELS, NEWEST_LEGACY_VERSION } from "../protocol/versions.js";
import type { Line, Origin } from "../session/origin.js";
import { IDENTITY } from "../version.js";
import { capabilitiesOf } from "./greeting.js";
import { MOST_SUBSCRIPTIONS } from "./listen.js";
import { questionParams, relayedNotification } from "./relaying.js";
import type { Reply } from "./reply.js";

const LONGEST_HELLO = 64 << 10;
const EMPTY = resultOf({});
const NO_CAPABILITIES: Capabilities = {};

/** What a legacy agent has told its connection, and the gateway's own requests to it. */
export class LegacyState {
  /** Set once `initialize` has been answered. */
  version: string | undefined;
  capabilities = NO_CAPABILITIES;
  clientInfo: string | undefined;
  logLevel: string | undefined;
  private subscriptions: Map<string, () => void> | undefined;
  private awaited: Map<string, (answer: Outcome) => void> | undefined;

  constructor(
    private readonly gateway: Gateway,
    readonly line: Line,
    /** Sends on the connection's own stream, and says whether there is one. */
    readonly push: (text: string, droppable?: boolean) => boolean,
  ) {}

  serve({ id, method }: Request, given: Params, origin: Origin, reply: Reply): void {
    const handler = HANDLERS.get(method) ?? this.ownHandler(method);
    if (method === "ping") return reply.finish(responseText(id, EMPTY));
    if (!handler)
      return reply.finish(
        responseText(
          id,
          errorOf({ code: METHOD_NOT_FOUND, message: `There is no method ${method.slice(0, 100)} here.` }),
        ),
      );
    // Only a sealed `requestState` may reach a server, and a legacy agent is never given one.
    const hasRound = memberNamed(given.members, "requestState") ?? memberNamed(given.members, "inputResponses");
    const params = hasRound ? { ...given, members: without(given.members, "requestState", "inputResponses") } : given;
    const cancellation = new Cancellation();
    const stopWatching = reply.watch(cancellation);
    const call = new Call(method, params, new LegacyAgent(this, params, origin, reply), cancellation, id, this.version);
    void serve(this.gateway, call, handler).then((outcome) => {
      stopWatching();
      reply.finish(
        cancellation.reason instanceof Withdrawn ? undefined : responseText(id, forLegacyAgent(method, outcome)),
        call.status,
      );
    });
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
      stopWatching = this.line.whenClosed(() => reject(new Withdrawn("The agent has gone.")));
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
    if (method === "initialize") return (_gateway, call) => this.initialize(call);
    if (method === "logging/setLevel") return async (_gateway, call) => this.setLevel(call);
    if (method === "resources/subscribe") return (_gateway, call) => this.subscribe(call);
    if (method === "resources/unsubscribe") return async (_gateway, call) => this.unsubscribe(uriOf(call));
    return undefined;
  }

  private async initialize(call: Call): Promise<Outcome> {
    const { members } = call.params;
    const wanted = stringAt(members, "protocolVersion");
    if (wanted === undefined || objectText(members).length > LONGEST_HELLO) {
      throw new RpcError(
        INVALID_PARAMS,
        `initialize needs a protocolVersion, and at most ${LONGEST_HELLO} characters of parameters.`,
      );
    }
    const [capabilities, clientInfo] = [valueAt(members, "capabilities"), valueAt(members, "clientInfo")];
    this.capabilities = isRecord(capabilities) ? capabilities : NO_CAPABILITIES;
    this.clientInfo = isRecord(clientInfo) ? JSON.stringify(clientInfo) : undefined;
    this.line.forgetRoot();
    const instructions = await instructionsFor(this.gateway, call);
    this.version = LEGACY_VERSIONS.find((version) => version === wanted) ?? NEWEST_LEGACY_VERSION;
    return resultOf({
      protocolVersion: this.version,
      capabilities: capabilitiesOf(this.gateway),
      serverInfo: IDENTITY,
      instructions,
    });
  }

  private setLevel({ params }: Call): Outcome {
    const level = stringAt(params.members, "level") ?? "";
    if (!LOG_LEVELS.includes(level))
      throw new RpcError(INVALID_PARAMS, `level must be one of ${LOG_LEVELS.join(", ")}.`);
    this.logLevel = level;
    return EMPTY;
  }

  private async subscribe(call: Call): Promise<Outcome> {
    const uri = uriOf(call);
    const subscriptions = (this.subscriptions ??= new Map<string, () => void>());
    if (subscriptions.size >= MOST_SUBSCRIPTIONS)
      throw new RpcError(INVALID_PARAMS, `A connection can have ${MOST_SUBSCRIPTIONS} subscriptions. End some.`);
    await seatCall(this.gateway, call);
    const stop = await watchResource(this.gateway, call, uri, (params) =>
      this.push(notificationText("notifications/resources/updated", objectText(params)), true),
    );
    this.unsubscribe(uri);
    subscriptions.set(uri, stop);
    return this.line.closed ? this.unsubscribe(uri) : EMPTY;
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

  get line(): Line {
    return this.state.line;
  }

  get capabilities(): Capabilities {
    return this.state.capabilities;
  }

  get clientInfo(): string | undefined {
    return this.state.clientInfo;
  }

  get logLevel(): string | undefined {
    return this.state.logLevel;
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
