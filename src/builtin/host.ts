import type { Catalogue } from "../catalogue/catalogue.js";
import type { Listeners } from "../catalogue/listeners.js";
import type { Config } from "../config/config.js";
import type { Leases } from "../session/leases.js";
import type { Policies } from "../session/policies.js";
import type { Registry } from "../session/registry.js";
import type { TerminalRecords } from "../session/terminal-records.js";
import type { Audit } from "../store/audit.js";
import type { Log } from "../telemetry/log.js";
import type { Redactor } from "../telemetry/redact.js";

/** What built-in servers may use of the gateway that they run in. */
export interface BuiltinHost {
  readonly config: Config;
  readonly sessions: Registry;
  readonly policies: Policies;
  readonly leases: Leases;
  readonly terminals: TerminalRecords;
  readonly catalogue: Catalogue;
  readonly listeners: Listeners;
  readonly audit: Audit;
  readonly redactor: Redactor;
  readonly log: Log;
}
