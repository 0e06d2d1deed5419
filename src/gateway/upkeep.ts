// What a gateway does by the clock: it frees idle sessions, and deletes stored things that have had their time.
import { LISTS } from "../downstream/list-cache.js";
import { LOGINS } from "../downstream/remote/oauth/logins.js";
import { messageOf } from "../errors.js";
import { LAST_MOVES, PROJECTS, stillExists } from "../session/notes.js";
import { hasExpired, UNUSED_MS } from "../session/record.js";
import { sweep } from "../store/sweep.js";
import type { Gateway } from "./gateway.js";

const USUAL_TICK_MS = 1000;
const FIRST_SWEEP_MS = 60_000;
const RECHECKS_PER_TICK = 100;
const SWEEP_MS = 3600_000;
/** Looking through the sessions takes about one part in this many of the gateway's time, at most. */
const DUTY = 500;

export function startUpkeep(gateway: Gateway): void {
  let sweepAt = Date.now() + FIRST_SWEEP_MS;
  const tick = (): void => {
    const began = performance.now();
    freeIdleSessions(gateway);
    if (Date.now() >= sweepAt) {
      sweepAt = Date.now() + SWEEP_MS;
      void sweepStores(gateway);
    }
    timer = setTimeout(tick, tickMs(gateway, performance.now() - began)).unref();
    // A cluster's nodes tell each other of changes. Processes that share files do not.
    if (gateway.store === gateway.files) gateway.sessions.recheck(RECHECKS_PER_TICK);
  };
  let timer = setTimeout(tick, tickMs(gateway)).unref();
  gateway.closing.addEventListener("abort", () => clearTimeout(timer));
}

/** The time until the next look for idle things, after one that took `tookMs`. */
export function tickMs({ config }: Gateway, tookMs = 0): number {
  return Math.min(Math.max(USUAL_TICK_MS, tookMs * DUTY), (config.limits.idleSessionSeconds * 1000) / 4);
}

function freeIdleSessions({ sessions, listeners, config }: Gateway): void {
  const now = Date.now();
  const attended = new Set<string | undefined>();
  for (const listener of listeners) for (const key of listener.attended()) attended.add(key);
  for (const session of sessions.live.values()) {
    if (session.calls.size > 0 || attended.has(session.key)) session.usedAt = now;
    // Another process may have given it more time, so the store decides.
    if (session.saved && hasExpired(session.saved)) sessions.current(session.address).catch(() => {});
    // A connection's own session goes when the connection does.
    else if (session.kind !== "connection" && now - session.usedAt > config.limits.idleSessionSeconds * 1000)
      void sessions.free(session, false);
  }
}

export async function sweepStores({ sessions, store, files, closing, log }: Gateway): Promise<void> {
  const isUnused = ({ usedAt }: { usedAt: number }): boolean => Date.now() - usedAt > UNUSED_MS;
  try {
    await sessions.census.recount();
    await sweep(store, LAST_MOVES, isUnused, closing);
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
