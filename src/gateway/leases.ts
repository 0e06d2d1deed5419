import type { Session } from "../session/session.js";

/** Begins the address of a stateless session whose requests do not say where they work. */
export const UNREPORTED = "unreported\0";

/** In a cluster, a session's live state is on the one node that holds its lease. */
export interface Leases {
  /** Gives nothing if this node holds it already. Fails with 503 if it cannot be taken. */
  hold(session: Session): Promise<void> | undefined;
  /** If the node's lease has run out unnoticed, as after a pause, cancels every call before it returns. */
  readonly checkClock: () => void;
}
