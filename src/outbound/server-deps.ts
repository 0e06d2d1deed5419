import type { RemoteLaunch, ServerConfig } from "../config/config.js";
import type { CallContext } from "../policy/context.js";
import type { Member } from "../protocol/json.js";
import type { Offer } from "../protocol/offer.js";
import type { ListKind } from "../protocol/versions.js";
import type { Store } from "../store/store.js";
import type { Log } from "../telemetry/log.js";
import type { Redactor } from "../telemetry/redact.js";

/** What servers need of the gateway around them. */
export interface ServerDeps {
  readonly log: Log;
  /** The gateway stands in for its one server, and relays what it does not know. */
  readonly passthrough: boolean;
  readonly stateDir: string;
  readonly configFile: string | undefined;
  /** This machine's own store, also in a cluster. */
  readonly files: Store;
  readonly messageBytes: () => number;
  readonly redactor: Redactor;
  /** The context of an instance that is started only to be asked for its lists. */
  listingContext(directory: string | undefined): CallContext;
  /** Without `sessions`, it concerns everybody. */
  listChanged(kind: ListKind, sessions?: ReadonlySet<string>): void;
  /** A session's own instance said something between calls. */
  notify(session: string, method: string, params: readonly Member[]): void;
}

/** The instance that a link and its channel belong to. */
export interface InstanceSpec {
  readonly server: ServerConfig;
  /** Absent for a shared instance. */
  readonly context: CallContext | undefined;
  readonly offer: Offer;
  readonly deps: ServerDeps;
}

export interface RemoteSpec extends InstanceSpec {
  /** Its `kind` is the transport in use. */
  readonly launch: RemoteLaunch;
}
