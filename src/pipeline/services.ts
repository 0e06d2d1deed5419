import type { SlotList } from "../async/slot-list.js";
import type { WorkTracker } from "../async/work-tracker.js";
import type { Catalogue } from "../catalogue/catalogue.js";
import type { Listeners } from "../catalogue/listeners.js";
import type { Config } from "../config/config.js";
import type { ApprovalQueue } from "../policy/approvals.js";
import type { CallBudgets } from "../session/call-budgets.js";
import type { SessionOwnership } from "../session/cluster-ownership.js";
import type { Leases } from "../session/leases.js";
import type { Policies } from "../session/policies.js";
import type { Registry } from "../session/registry.js";
import type { Tickets } from "../store/tickets.js";
import type { Audit } from "../store/audit.js";
import type { Events } from "../telemetry/events.js";
import type { Log } from "../telemetry/log.js";
import type { Metrics } from "../telemetry/metrics.js";
import type { Redactor } from "../telemetry/redact.js";
import type { Tracer } from "../telemetry/span.js";
import type { MiddlewareChain } from "./middleware.js";
import type { AgentRequest, Ending, RunningCall } from "./request.js";
import type { Callers } from "./resolve/callers.js";

/** The parts of a gateway that calls pass through. Each phase names the few that it needs, with `Pick`. */
export interface Services {
  /** The configuration in force. It is replaced when its file is saved. */
  readonly config: Config;
  /** Why the latest save of that file was not applied, if it was not. */
  readonly configError: string | undefined;
  /** The gateway stands in for its one server, whose names and instructions pass unchanged. */
  readonly passthrough: boolean;
  readonly sessions: Registry;
  readonly policies: Policies;
  readonly leases: Leases;
  readonly callers: Callers;
  /** Present in a cluster. */
  readonly ownership: SessionOwnership | undefined;
  readonly catalogue: Catalogue;
  readonly listeners: Listeners;
  /** The inbox, where held calls wait for a person. Without one, only the agent can be asked. */
  readonly approvals: ApprovalQueue | undefined;
  readonly budgets: CallBudgets;
  readonly tickets: Tickets;
  readonly middleware: MiddlewareChain;
  readonly events: Events;
  readonly calls: WorkTracker;
  readonly running: SlotList<RunningCall>;
  /** Aborts when the gateway closes. */
  readonly closing: AbortSignal;
  /** Seals each `requestState`. */
  readonly sealingKey: Buffer;
  readonly audit: Audit;
  readonly metrics: Metrics;
  /** Absent unless the environment asks for traces. */
  readonly tracer: Promise<Tracer | undefined> | undefined;
  readonly redactor: Redactor;
  readonly log: Log;
}

/** Serves one method. It may also throw, before it has anything to tell the audit. */
export type Handler = (services: Services, request: AgentRequest) => Promise<Ending>;
