import { EventEmitter } from "node:events";
import { Failure, messageOf } from "../errors.js";
import type { EventMap } from "./event-types.js";
import type { Log } from "./log.js";

export type EventName = keyof EventMap;
export const EVENT_NAMES = ["callStart", "call", "approval", "session", "authRequired"] as const;
const MAX_LISTENERS = 1000;

type Listeners = { [Name in EventName]: readonly ((event: EventMap[Name]) => unknown)[] };

/** Tells a host's code and `/v1/events` what happens. A listener's fault is logged, and never reaches a call. */
export class Events {
  readonly #listeners: Listeners = { callStart: [], call: [], approval: [], session: [], authRequired: [] };

  /** In a cluster, the calls of other nodes. `on` leaves them out, so that a host on every node counts each call once. */
  readonly elsewhere = new EventEmitter();
  readonly #ended = new AbortController();

  constructor(private readonly log: Log) {}

  /** Aborts after the gateway's last event. */
  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  end(): void {
    this.#ended.abort();
  }

  /** Gives a function that stops listening. */
  on<Name extends EventName>(name: Name, listener: (event: EventMap[Name]) => unknown): () => void {
    const all: { [Each in Name]: readonly ((event: EventMap[Each]) => unknown)[] } = this.#listeners;
    if (all[name].length >= MAX_LISTENERS)
      throw new Failure("too_large", `'${name}' has ${MAX_LISTENERS} listeners already.`);
    const own = (event: EventMap[Name]): unknown => listener(event);
    all[name] = [...all[name], own];
    return () => void (all[name] = all[name].filter((each) => each !== own));
  }

  /** For an event that would cost something to put together. */
  isWanted(name: EventName): boolean {
    return this.#listeners[name].length > 0;
  }

  emit<Name extends EventName>(name: Name, event: EventMap[Name]): void {
    for (const listener of this.#listeners[name]) {
      try {
        const result = listener(event);
        if (result instanceof Promise) result.catch((error: unknown) => this.#report(name, error));
      } catch (error) {
        this.#report(name, error);
      }
    }
  }

  #report(event: EventName, error: unknown): void {
    this.log.error("A listener failed", { event, reason: messageOf(error) });
  }
}
