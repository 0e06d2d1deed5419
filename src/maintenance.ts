// What a gateway does by the clock: it frees idle sessions, and deletes stored things that have had their time.
import { runAwakeClock } from "./async/time.js";
import { messageOf } from "./errors.js";
import { LISTS } from "./outbound/list-cache.js";
import { LOGINS } from "./outbound/remote/oauth/logins.js";
import type { Services } from "./pipeline/services.js";
import { Remembered } from "./platform/remembered.js";
import { LAST_MOVES, PROJECTS, stillExists } from "./session/notes.js";
import { hasExpired, UNUSED_MS } from "./session/record.js";
import { STATELESS_TERMINALS } from "./session/terminals.js";
import type { Store } from "./store/store.js";
import { sweep } from "./store/sweep.js";

const USUAL_TICK_MS = 1000;
const FIRST_SWEEP_MS = 60_000;
const RECHECKS_PER_TICK = 100;
const SWEEP_MS = 3600_000;
/** Looking through the sessions takes about one part in this many of the gateway's time, at most. */
const DUTY = 500;

type MaintenanceServices = Pick<Services, "config" | "sessions" | "listeners" | "log" | "closing">;

/** `files` is this machine's own store, which is also that of the sessions, except in a cluster. */
export function startMaintenance(services: MaintenanceServices, files: Store): void {
  runAwakeClock(services.closing);
  let sweepAt = Date.now() + FIRST_SWEEP_MS;
  let forgotAt = Date.now();
  const tick = (): void => {
    const began = performance.now();
    freeIdleSessions(services);
    if (Date.now() - forgotAt >= (services.config.limits.idleSessionSeconds * 1000) / 2) {
      forgotAt = Date.now();
      Remembered.forgetUnused();
    }
    if (Date.now() >= sweepAt) {
      sweepAt = Date.now() + SWEEP_MS;
      void sweepStores(services, files);
    }
    timer = setTimeout(tick, tickMs(services, performance.now() - began)).unref();
    // A cluster's nodes tell each other of changes. Processes that share files do not.
    if (services.sessions.store === files) services.sessions.recheck(RECHECKS_PER_TICK);
  };
  let timer = setTimeout(tick, tickMs(services)).unref();
  services.closing.addEventListener("abort", () => clearTimeout(timer));
}

/** The time until the next look for idle things, after one that took `tookMs`. */
export function tickMs({ config }: Pick<Services, "config">, tookMs = 0): number {
  return Math.min(Math.max(USUAL_TICK_MS, tookMs * DUTY), (config.limits.idleSessionSeconds * 1000) / 4);
}

function freeIdleSessions({ sessions, listeners, config }: MaintenanceServices): void {
  const attended = new Set<string | undefined>();
  for (const listener of listeners) for (const key of listener.attended()) attended.add(key);
  for (const session of sessions.live.values()) {
    if (session.calls.size > 0 || session.subscriptions?.size || attended.has(session.key)) session.touch();
    // Another process may have given it more time, so the store decides.
    if (session.saved && hasExpired(session.saved)) sessions.current(session.address).catch(() => {});
    // A connection's own session goes when the connection does.
    else if (session.kind !== "connection" && session.hasBeenIdleFor(config.limits.idleSessionSeconds))
      void sessions.free(session, false);
  }
}

export async function sweepStores({ sessions, closing, log }: MaintenanceServices, files: Store): Promise<void> {
  const { store } = sessions;
  const isUnused = ({ usedAt }: { usedAt: number }): boolean => Date.now() - usedAt > UNUSED_MS;
  try {
    await sessions.quota.sweep();
    await sweep(store, LAST_MOVES, isUnused, closing);
    await sweep(store, STATELESS_TERMINALS, isUnused, closing);
    await sweep(
      store,
      PROJECTS,
      ({ projects, usedAt }) => isUnused({ usedAt }) && !projects.some(stillExists),
      closing,
    );
    await sweep(files, LISTS, isUnused, closing);
    // Logins stay, but not what damage or a crash has left beside them.
    await sweep(files, LOGINS, () => false, closing);
  } catch (error) {
    if (!closing.aborted) log.warn("Old state could not be cleared away", { reason: messageOf(error) });
  }
}
