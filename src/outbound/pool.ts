import type { Cancellation } from "../async/cancellation.js";
import { delayOf, within } from "../async/time.js";
import type { ServerConfig } from "../config/config.js";
import { Failure } from "../errors.js";
import type { CallContext } from "../policy/context.js";
import { ANY_AGENT, type Offer } from "../protocol/offer.js";
import { type Terms, whySandboxIsForbidden } from "../sandbox/allowance.js";
import { unavailable } from "./channel.js";
import type { Driver } from "./driver.js";
import { Instance, type InstanceEvents, type InstanceOwner, WAS_STOPPED } from "./instance.js";
import { LostState } from "./lost-state.js";
import { instanceKey, isRemote, isShared, offerFor, sharesSandbox, valuesKey, variablesOf } from "./scope.js";
import type { ServerDeps } from "./server-deps.js";

/** Instances that are not running are kept for their backoff and subscriptions, up to this many. */
const MAX_STOPPED = 1024;

/** The instances of one server, no more of them running than `maxInstances`. */
export class Pool implements InstanceOwner {
  readonly variables: readonly string[];
  readonly instances = new Map<string, Instance>();
  readonly lostState = new LostState();
  lastError: string | undefined;
  private readonly admitted = new Set<Instance>();
  private readonly waitingForRoom = new Set<() => void>();
  private readonly stopping = new Set<Instance>();
  private closed = false;

  constructor(
    readonly server: ServerConfig,
    readonly driver: Driver,
    readonly deps: ServerDeps,
    readonly events: InstanceEvents,
  ) {
    this.variables = variablesOf(server);
  }

  get isFull(): boolean {
    return !this.server.maxInstancesIsPerSession && this.admitted.size >= this.server.maxInstances;
  }

  find(context: CallContext): Instance | undefined {
    return this.instances.get(instanceKey(this.server, this.variables, context));
  }

  /** Nothing is started until the instance is used. */
  instanceFor(context: CallContext): Instance {
    const key = instanceKey(this.server, this.variables, context);
    const known = this.instances.get(key);
    if (known && !this.isForAnotherAgent(known, context)) return known;
    if (known) void this.retire(known);
    return this.add(key, isShared(this.server) ? undefined : context, offerFor(this.server, context));
  }

  async admit(instance: Instance, until: Cancellation): Promise<void> {
    const { name, maxInstances, startTimeoutSeconds } = this.server;
    const deadline = Date.now() + delayOf(startTimeoutSeconds);
    this.admitted.delete(instance);
    for (
      let others = this.competitorsOf(instance);
      others.length >= maxInstances;
      others = this.competitorsOf(instance)
    ) {
      const idle = others.filter(({ work }) => work === 0).sort((a, b) => a.usedAt - b.usedAt);
      const longestIdle = idle.find(({ watchers }) => watchers.isEmpty) ?? idle[0];
      if (longestIdle) {
        this.reportLoss(longestIdle, `was stopped to make room for another (maxInstances is ${maxInstances})`);
        this.admitted.delete(longestIdle);
        // One with subscribers is kept, so that they hear from it again after its next call, or once there is room.
        const stopped = longestIdle.watchers.isEmpty ? this.retire(longestIdle) : longestIdle.suspend();
        this.admitted.add(instance);
        return stopped;
      }
      const text = `All ${maxInstances} instances of server '${name}' are busy (maxInstances). Try again later.`;
      if (Date.now() >= deadline) throw new Failure("busy", text);
      let wake = (): void => {};
      const room = new Promise<void>((resolve) => this.waitingForRoom.add((wake = resolve)));
      await within(deadline - Date.now(), until.race(room)).finally(() => this.waitingForRoom.delete(wake));
    }
    this.admitted.add(instance);
  }

  hasRoomFor(instance: Instance): boolean {
    return this.competitorsOf(instance).filter((other) => other !== instance).length < this.server.maxInstances;
  }

  becameIdle(instance: Instance): void {
    if (!instance.link && instance.work === 0) this.admitted.delete(instance);
    if (this.waitingForRoom.size > 0) for (const wake of this.waitingForRoom) wake();
  }

  failed(message: string): void {
    const text = this.deps.redactor.redact(message);
    // A remote server that is down is tried again and again, and once in the log is enough.
    if (text !== this.lastError || !isRemote(this.server.launch))
      this.deps.log.warn(text, { server: this.server.name });
    this.lastError = text;
  }

  /** Call it while the instance still runs. `what` completes "The instance …". Only a local `session` instance counts. */
  reportLoss({ context, link, hasServedCalls }: Instance, what: string): void {
    const { name, scope, launch } = this.server;
    if (scope !== "session" || isRemote(launch) || !context || !link || !hasServedCalls) return;
    const facts = { server: name, session: context.sessionId, workingDir: context.workingDir };
    this.deps.log.warn(`A session's instance of server '${name}' ${what}, and its state is lost`, facts);
    this.lostState.add(
      context,
      `Note from workgate: this session's earlier instance of server '${name}' ${what}. The present one started afresh, so whatever calls had set up before then is gone.`,
    );
  }

  retire(instance: Instance, graceful = false): Promise<void> {
    if (this.instances.get(instance.key) === instance) this.instances.delete(instance.key);
    this.admitted.delete(instance);
    this.events.retired(instance);
    const stopped = instance.stop(graceful).finally(() => this.stopping.delete(instance));
    this.stopping.add(instance);
    this.becameIdle(instance);
    return stopped;
  }

  /** Ends the session's own instances, and forgets that it used the others. */
  async release(sessionKey: string, wasIdle = false): Promise<void> {
    for (const instance of this.instances.values()) instance.users.delete(sessionKey);
    const owned = this.ownedBy(sessionKey, this.unended());
    if (wasIdle)
      for (const instance of owned)
        this.reportLoss(instance, "was stopped because the session was idle (limits.idleSessionSeconds)");
    await Promise.all(owned.map((instance) => this.retire(instance)));
  }

  /** The session has ended for good. Instances that only it used end too, unless they are to wait for another. */
  async forget(sessionAddress: string, keepsInstances = false): Promise<void> {
    const unused = this.unended().filter(({ visitors }) => visitors.delete(sessionAddress) && visitors.size === 0);
    if (!keepsInstances) await Promise.all(unused.map((instance) => this.retire(instance)));
  }

  /** Ends what was started under a root that the session no longer has: terminals, and its sandboxed instances. */
  async releaseLease(leaseId: string): Promise<void> {
    await this.instances.get("")?.link?.release?.(leaseId);
    await Promise.all(this.sandboxedFor(leaseId).map((instance) => this.retire(instance)));
  }

  /** Ends what a session's new policy forbids: its commands' processes, and instances whose sandbox allows too much. */
  async applyPolicy(leaseId: string, terms: Terms): Promise<void> {
    await this.instances.get("")?.link?.applyPolicy?.(leaseId, terms);
    const stopping = this.sandboxedFor(leaseId).map(async (instance) => {
      const why = instance.context && whySandboxIsForbidden(instance.context, terms);
      if (why === undefined) return;
      this.reportLoss(instance, `was stopped because ${why}`);
      await this.retire(instance);
    });
    await Promise.all(stopping);
  }

  /** Ends the session's instances that were given other values, once their calls are done. */
  varsChanged(sessionKey: string, vars: CallContext["vars"]): void {
    for (const instance of this.ownedBy(sessionKey, [...this.instances.values()])) {
      if (valuesKey(this.variables, instance.context?.vars) !== valuesKey(this.variables, vars))
        void this.retire(instance, true);
    }
  }

  async close(graceful = false): Promise<void> {
    this.closed = true;
    await Promise.all(this.unended().map((instance) => this.retire(instance, graceful)));
  }

  /** Whoever waits for instances to end must also wait for those that something else has begun to stop. */
  private unended(): Instance[] {
    return [...this.instances.values(), ...this.stopping];
  }

  /** A session's instance that holds nothing yet makes way for one that is told what the agent now calling can do. */
  private isForAnotherAgent(instance: Instance, context: CallContext): boolean {
    if (instance.hasServedCalls || instance.work > 0 || this.server.scope !== "session") return false;
    const offer = offerFor(this.server, context);
    return offer !== ANY_AGENT && offer.digest !== instance.offer.digest && instance.watchers.isEmpty;
  }

  /** The running instances that count against the same `maxInstances`. */
  private competitorsOf({ context }: Instance): Instance[] {
    const running = [...this.admitted];
    if (!this.server.maxInstancesIsPerSession) return running;
    return running.filter((other) => other.context?.sessionKey === context?.sessionKey);
  }

  private sandboxedFor(leaseId: string): Instance[] {
    if (!this.server.sandbox) return [];
    return this.unended().filter(
      ({ context }) => context && sharesSandbox(this.server, context) && context.leaseId === leaseId,
    );
  }

  private ownedBy(sessionKey: string, among: readonly Instance[]): Instance[] {
    if (this.server.scope !== "session") return [];
    return among.filter(({ context }) => context?.sessionKey === sessionKey);
  }

  add(key: string, context: CallContext | undefined, offer: Offer): Instance {
    if (this.closed) throw unavailable(this.server.name, WAS_STOPPED);
    if (this.instances.size >= this.admitted.size + MAX_STOPPED) {
      const oldest = [...this.instances.values()].find(({ link, work }) => !link && work === 0);
      if (oldest) void this.retire(oldest);
    }
    for (const name of this.variables) this.deps.redactor.add(context?.vars?.[name] ?? "");
    const instance = new Instance(this, key, context, offer);
    this.instances.set(key, instance);
    return instance;
  }
}
