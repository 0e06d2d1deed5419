import { closeSync, openSync } from "node:fs";
import type { Cancellation } from "../cancellation.js";
import type { ServerConfig } from "../config/config.js";
import { Failure } from "../errors.js";
import { delayOf, within } from "../time.js";
import { Instance, type Keeper } from "./instance.js";
import { Launcher } from "./launch.js";
import type { Listing } from "./listing.js";
import { instanceKey, isShared, type Placement, valuesKey, variablesOf } from "./placement.js";
import type { Surroundings } from "./surroundings.js";

/** Instances that are not running are kept for their backoff and subscriptions, up to this many. */
const MOST_STOPPED = 1024;

interface PoolEvents {
  listed(instance: Instance, listing: Listing): void;
  joined(instance: Instance, session: string): void;
  retired(instance: Instance): void;
}

/** The instances of one server, no more of them running than `maxInstances`. */
export class Pool implements Keeper {
  readonly launcher: Launcher;
  readonly variables: readonly string[];
  readonly instances = new Map<string, Instance>();
  lastError: string | undefined;
  private readonly admitted = new Set<Instance>();
  private readonly waitingForRoom = new Set<() => void>();
  private readonly stopping = new Set<Instance>();
  /** An open directory keeps its inode number, so one made again in its place is seen to be new. */
  private readonly heldDirectories = new Map<Instance, number>();
  private closed = false;

  constructor(
    readonly server: ServerConfig,
    readonly surroundings: Surroundings,
    private readonly events: PoolEvents,
  ) {
    this.launcher = new Launcher(server, surroundings);
    this.variables = variablesOf(server);
  }

  get isFull(): boolean {
    return this.admitted.size >= this.server.maxInstances;
  }

  find(placement: Placement): Instance | undefined {
    return this.instances.get(instanceKey(this.server, this.variables, placement));
  }

  /** Nothing is started until the instance is used. */
  instanceFor(placement: Placement): Instance {
    const key = instanceKey(this.server, this.variables, placement);
    return this.instances.get(key) ?? this.add(key, isShared(this.server) ? undefined : placement);
  }

  async admit(instance: Instance, until: Cancellation): Promise<void> {
    const { name, maxInstances, startTimeoutSeconds } = this.server;
    const deadline = Date.now() + delayOf(startTimeoutSeconds);
    this.admitted.delete(instance);
    while (this.isFull) {
      const idle = [...this.admitted].filter(({ work }) => work === 0).sort((a, b) => a.usedAt - b.usedAt);
      const longestIdle = idle.find(({ watchers }) => watchers.isEmpty) ?? idle[0];
      if (longestIdle) {
        const stopped = this.retire(longestIdle);
        this.admitted.add(instance);
        return stopped;
      }
      if (Date.now() >= deadline)
        throw new Failure(
          "busy",
          `All ${maxInstances} instances of server '${name}' are busy (maxInstances). Try again later.`,
        );
      let wake = (): void => {};
      const room = new Promise<void>((resolve) => this.waitingForRoom.add((wake = resolve)));
      await within(deadline - Date.now(), until.race(room)).finally(() => this.waitingForRoom.delete(wake));
    }
    this.admitted.add(instance);
  }

  rested(instance: Instance): void {
    if (!instance.link && instance.work === 0) this.admitted.delete(instance);
    if (this.waitingForRoom.size > 0) for (const wake of this.waitingForRoom) wake();
  }

  listed(instance: Instance, listing: Listing): void {
    this.lastError = undefined;
    if (this.instances.get(instance.key) === instance) this.events.listed(instance, listing);
  }

  joined(instance: Instance, session: string): void {
    this.events.joined(instance, session);
  }

  failed(message: string): void {
    this.lastError = this.surroundings.redact(message);
    this.surroundings.log.warn(this.lastError, { server: this.server.name });
  }

  retire(instance: Instance, graceful = false): Promise<void> {
    if (this.instances.get(instance.key) === instance) this.instances.delete(instance.key);
    this.admitted.delete(instance);
    this.events.retired(instance);
    this.letGoOfDirectory(instance);
    const stopped = instance.stop(graceful).finally(() => this.stopping.delete(instance));
    this.stopping.add(instance);
    this.rested(instance);
    return stopped;
  }

  /** Ends the session's own instances, and forgets that it used the others. */
  async release(sessionKey: string): Promise<void> {
    for (const instance of this.instances.values()) instance.users.delete(sessionKey);
    await Promise.all(this.ownedBy(sessionKey).map((instance) => this.retire(instance)));
  }

  /** Ends what was started under a root or policy that the session no longer has: terminals, and its sandboxed instances. */
  async releaseOwner(owner: string): Promise<void> {
    const { launch, sandbox, scope } = this.server;
    if (launch.kind === "builtin") return this.instances.get("")?.link?.release?.(owner);
    if (!sandbox || scope !== "session") return;
    const owned = [...this.instances.values()].filter(({ placement }) => placement?.sandbox().owner === owner);
    await Promise.all(owned.map((instance) => this.retire(instance)));
  }

  /** Ends the session's instances that were given other values, once their calls are done. */
  varsChanged(sessionKey: string, vars: Placement["vars"]): void {
    for (const instance of this.ownedBy(sessionKey)) {
      if (valuesKey(this.variables, instance.placement?.vars) !== valuesKey(this.variables, vars))
        void this.retire(instance, true);
    }
  }

  async close(graceful = false): Promise<void> {
    this.closed = true;
    await Promise.all(
      [...this.instances.values(), ...this.stopping].map((instance) => this.retire(instance, graceful)),
    );
  }

  private ownedBy(sessionKey: string): Instance[] {
    if (this.server.scope !== "session") return [];
    return [...this.instances.values()].filter(({ placement }) => placement?.sessionKey === sessionKey);
  }

  add(key: string, placement: Placement | undefined): Instance {
    if (this.closed)
      throw new Failure(
        "server_unavailable",
        `Server '${this.server.name}' was stopped before the call was sent. Try again.`,
      );
    if (this.instances.size >= this.server.maxInstances + MOST_STOPPED) {
      const oldest = [...this.instances.values()].find(({ link, work }) => !link && work === 0);
      if (oldest) void this.retire(oldest);
    }
    for (const name of this.variables) this.surroundings.redactor.add(placement?.vars?.[name] ?? "");
    const instance = new Instance(this, key, placement);
    this.instances.set(key, instance);
    try {
      if (placement?.workingDir !== undefined) this.heldDirectories.set(instance, openSync(placement.workingDir, "r"));
    } catch {
      // Windows cannot open a directory, and does not reuse its file ids either.
    }
    return instance;
  }

  private letGoOfDirectory(instance: Instance): void {
    const descriptor = this.heldDirectories.get(instance);
    if (this.heldDirectories.delete(instance)) closeSync(descriptor as number);
  }
}
