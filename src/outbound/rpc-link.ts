import { setTimeout as sleep } from "node:timers/promises";
import { backoffMs } from "../async/backoff.js";
import type { Cancellation } from "../async/cancellation.js";
import { KeyedMutex } from "../async/keyed-mutex.js";
import { within } from "../async/time.js";
import type { Member } from "../protocol/json.js";
import { isRecord, member, memberNamed, NO_MEMBERS, objectText, valueAt, without } from "../protocol/members.js";
import {
  errorCodeOf,
  METHOD_NOT_FOUND,
  notificationText,
  type Outcome,
  RpcError,
  rpcErrorOf,
} from "../protocol/message.js";
import { offerOf, TASKS_EXTENSION } from "../protocol/offer.js";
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
import { IDENTITY } from "../version.js";
import { Rejected, retryTimeAfter, unavailable } from "./channel.js";
import type { Inbox } from "./inbox.js";
import type { Hello, Link, Outgoing } from "./link.js";
import { NO_ROOTS, rootsOf } from "./roots.js";
import type { InstanceSpec } from "./server-deps.js";
import { needsLegacyTask, taskIn, type TaskLink, wantsTasks } from "./task.js";

const ACKNOWLEDGEMENT_MS = 2000;
const OUR_INFO = JSON.stringify(IDENTITY);
const STEADY_MS = 5000;

/** A server that speaks JSON-RPC, in either era. */
export class RpcLink implements Link {
  private readonly offers = new WeakMap<Capabilities, string>();
  private readonly hasModernTasks: boolean;
  private readonly subscribing = new KeyedMutex();
  private logLevel = LOG_LEVELS.length;

  constructor(
    private readonly spec: InstanceSpec,
    private readonly inbox: Inbox,
    readonly hello: Hello,
  ) {
    const { tasks, extensions } = hello.capabilities;
    const isModern = hello.era === "modern";
    this.hasModernTasks = isModern && isRecord(extensions) && TASKS_EXTENSION in extensions;
    const link: TaskLink = {
      server: spec.server.name,
      isModern,
      send: (outgoing) => this.sendInTime(outgoing, true),
      ask: (id, question, parent) => inbox.answer({ ...question, id }, parent),
    };
    if (isModern || tasks) inbox.peer.taskIn = (pending, answer) => taskIn(link, pending, answer);
  }

  /** A modern server tells of changes to its lists only when it is asked to. */
  async listenForChanges(): Promise<void> {
    const changing = LIST_KINDS.filter((kind) => {
      const capability = this.hello.capabilities[kind];
      return isRecord(capability) && capability.listChanged;
    });
    if (this.hello.era === "legacy" || changing.length === 0) return;
    await this.listen(Object.fromEntries(changing.map((kind) => [`${kind}ListChanged`, true]))).catch(() => {});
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
    if (this.hello.era === "legacy" && needsLegacyTask(this.hello, outgoing.definition))
      return this.sendInTime({ ...outgoing, params: [...outgoing.params, member("task", {})] });
    const answer = this.sendInTime(outgoing);
    if (!this.hasModernTasks) return answer;
    // Tasks are declared only on demand, since a server that may choose gives a plain call's result sooner.
    return answer.then((first) => (wantsTasks(first) ? this.sendInTime(outgoing, true) : first));
  }

  notify(method: string, params: readonly Member[]): void {
    this.inbox.peer.post(notificationText(method, objectText(params)));
  }

  /** A server that reads its roots together with a call may begin the call first, so a round trip goes between them. */
  async confirmRoots(): Promise<void> {
    if (this.inbox.hasGivenRoots) await this.request({ method: "ping", params: [] }).catch(() => {});
  }

  async subscribe(uri: string, until: Cancellation): Promise<void> {
    if (this.hello.era === "modern") return this.listen({ resourceSubscriptions: [uri] }, until, uri);
    const { resources } = this.hello.capabilities;
    if (!isRecord(resources) || !resources.subscribe) throw this.noSubscription();
    const stopListening = until.onCancel(() => void this.inTurn("resources/unsubscribe", uri).catch(() => {}));
    const answer = await this.inTurn("resources/subscribe", uri);
    if (answer.kind === "result") return;
    stopListening();
    throw rpcErrorOf(answer);
  }

  close(graceful = false): Promise<void> {
    return this.inbox.peer.close("was stopped", graceful);
  }

  /** Servers work on requests side by side, so an unsubscribe that is still under way could undo the next subscribe. */
  private inTurn(method: string, uri: string): Promise<Outcome> {
    return this.subscribing.run(uri, () => this.request({ method, params: [member("uri", uri)] }));
  }

  private noSubscription(): RpcError {
    return new RpcError(METHOD_NOT_FOUND, `Server '${this.spec.server.name}' offers no subscription to this resource.`);
  }

  private sendInTime(outgoing: Outgoing, takesTask = false): Promise<Outcome> {
    const { name, launch, timeoutSeconds } = this.spec.server;
    // A legacy task's result is awaited for as long as the task takes.
    const answer = this.send(outgoing, outgoing.method === "tasks/result" ? undefined : timeoutSeconds, takesTask);
    if (launch.kind === "stdio") return answer;
    return answer.catch((error: unknown) => {
      throw error instanceof Rejected ? unavailable(name, `refused the request: ${error.message}`) : error;
    });
  }

  private send(
    outgoing: Outgoing,
    timeoutSeconds?: number,
    takesTask = false,
    onSent?: (id: number) => void,
  ): Promise<Outcome> {
    const { caller, meta = NO_MEMBERS } = outgoing;
    const modern = this.hello.era === "modern";
    const params =
      modern || !memberNamed(outgoing.params, "inputResponses")
        ? outgoing.params
        : without(outgoing.params, "inputResponses");
    const paramsText = (id: number): string => {
      onSent?.(id);
      const metaText =
        meta.reduce((text, { whole }) => `${text},${whole}`, "") +
        (caller?.agent.wantsProgress ? `,"progressToken":${id}` : "") +
        (modern ? this.envelope(outgoing, takesTask) : "");
      const given = params.map(({ whole }) => whole).join(",");
      return metaText === "" ? `{${given}}` : `{${given}${given === "" ? "" : ","}"_meta":{${metaText.slice(1)}}}`;
    };
    return this.inbox.peer.request(outgoing, modern, paramsText, timeoutSeconds);
  }

  private envelope({ caller }: Outgoing, takesTask: boolean): string {
    const { capabilities = this.spec.offer.capabilities, clientInfo = OUR_INFO, logLevel } = caller?.agent ?? {};
    const offer = takesTask
      ? this.offerText(capabilities, true)
      : (this.offers.get(capabilities) ?? this.offerText(capabilities));
    const level = logLevel === undefined ? "" : `,"${LOG_LEVEL_KEY}":"${logLevel}"`;
    return `,"${VERSION_KEY}":"${MODERN_VERSION}","${CAPABILITIES_KEY}":${offer},"${CLIENT_INFO_KEY}":${clientInfo}${level}`;
  }

  /** The agent's capabilities, with roots as the scope has them, and tasks only if the gateway is to run one. */
  private offerText(declared: Capabilities, takesTask = false): string {
    const { extensions, ...rest } = offerOf(declared, "modern").capabilities;
    const own = rootsOf(this.spec.server, this.spec.context, this.hello);
    const text = JSON.stringify({
      ...rest,
      roots: own === NO_ROOTS ? undefined : own ? {} : declared.roots,
      extensions: takesTask ? { ...(isRecord(extensions) && extensions), [TASKS_EXTENSION]: {} } : extensions,
    });
    if (!takesTask) this.offers.set(declared, text);
    return text;
  }

  /** Keeps a `subscriptions/listen` open, and resolves once the server has first acknowledged it. */
  private async listen(notifications: object, until?: Cancellation, uri?: string): Promise<void> {
    const outgoing = {
      method: "subscriptions/listen",
      params: [member("notifications", notifications)],
      cancellation: until,
    };
    const keepOpen = async (acknowledged: () => void, declined: (error: Error) => void): Promise<void> => {
      let failures = 0;
      for (let first = true; !until?.reason && !this.inbox.peer.closedBecause; first = false) {
        const onAcknowledged = (granted: readonly Member[]): void => {
          if (!first) this.inbox.resumed(uri);
          const uris = valueAt(granted, "resourceSubscriptions");
          // A server leaves out of its acknowledgement whatever it will not tell of.
          if (uri === undefined || (Array.isArray(uris) && uris.length > 0)) acknowledged();
          else declined(this.noSubscription());
        };
        const openedAt = Date.now();
        let sent = 0;
        const onSent = (id: number): unknown => this.inbox.subscriptions.set((sent = id), { uri, onAcknowledged });
        const ended = await this.send(outgoing, undefined, false, onSent).catch((error: Error) => error);
        this.inbox.subscriptions.delete(sent);
        const isRefused = !(ended instanceof Error) && ended.kind === "error";
        if (isRefused && (first || errorCodeOf(ended) === METHOD_NOT_FOUND)) throw rpcErrorOf(ended);
        if (Date.now() - openedAt > STEADY_MS) failures = 0;
        const retryAt = retryTimeAfter(ended, backoffMs(failures++, 500, 30_000));
        await sleep(retryAt - Date.now(), undefined, { ref: false });
      }
    };
    await within(
      ACKNOWLEDGEMENT_MS,
      new Promise<void>((resolve, reject) => void keepOpen(resolve, reject).catch(reject)),
    );
  }
}
