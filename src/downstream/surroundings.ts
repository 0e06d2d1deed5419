import type { ListKind } from "../protocol/versions.js";
import type { Member } from "../protocol/json.js";
import type { Store } from "../store/store.js";
import type { Log } from "../telemetry/log.js";
import type { Redactor } from "../telemetry/redact.js";
import type { Placement } from "./placement.js";

/** What servers need of the gateway around them. */
export interface Surroundings {
  readonly log: Log;
  readonly stateDir: string;
  readonly configFile: string | undefined;
  /** This machine's own store, also in a cluster. */
  readonly files: Store;
  readonly messageBytes: () => number;
  readonly redactor: Redactor;
  readonly redact: (text: string) => string;
  /** A placement in an empty directory, for an instance that is started only to be asked for its lists. */
  scratchPlacement(directory: string | undefined): Placement;
  /** Without `sessions`, it concerns everybody. */
  listChanged(kind: ListKind, sessions?: ReadonlySet<string>): void;
  /** A session's own instance said something between calls. */
  notify(session: string, method: string, params: readonly Member[]): void;
}
