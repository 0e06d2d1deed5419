import { hkdfSync, randomBytes } from "node:crypto";
import { SlotList } from "./async/slot-list.js";
import { WorkTracker } from "./async/work-tracker.js";
import { BuiltinDriver } from "./builtin/driver.js";
import { gatewayServers } from "./builtin/gateway/index.js";
import { Catalogue } from "./catalogue/catalogue.js";
import { Listeners } from "./catalogue/listeners.js";
import type { Config, ServerConfig } from "./config/config.js";
import { valuesGivenTo } from "./config/session-config.js";
import { Failure, messageOf, NotRun } from "./errors.js";
import { startMaintenance } from "./maintenance.js";
import { Downstream } from "./outbound/downstream.js";
import type { Driver } from "./outbound/driver.js";
import { Launcher } from "./outbound/launch.js";
import type { ServerDeps } from "./outbound/server-deps.js";
import { MiddlewareChain } from "./pipeline/middleware.js";
import { recordLastHosts } from "./pipeline/record.js";
import type { RunningCall } from "./pipeline/request.js";
import { Callers } from "./pipeline/resolve/callers.js";
import { listingContext } from "./pipeline/resolve/make-context.js";
import type { Services } from "./pipeline/services.js";
import { loadModule } from "./platform/headroom.js";
import type { ApprovalQueue } from "./policy/approvals.js";
import type { ListKind } from "./protocol/versions.js";
import { type CallBudgets, LocalCallBudgets } from "./session/call-budgets.js";
import type { SessionOwnership } from "./session/cluster-ownership.js";
import { Leases } from "./session/leases.js";
import { Policies } from "./session/policies.js";
import type { SessionRecord } from "./session/record.js";
import { Registry } from "./session/registry.js";
import type { Session } from "./session/session.js";
import { TerminalRecords } from "./session/terminal-records.js";
import { FileStore } from "./store/file-store.js";
import { prepareStateDirectory } from "./store/files.js";
import type { Store } from "./store/store.js";
import { LocalTickets, type Tickets } from "./store/tickets.js";
import { Audit } from "./store/audit.js";
import { Events } from "./telemetry/events.js";
import { createLog, type Log, type LogOptions } from "./telemetry/log.js";
import { Metrics } from "./telemetry/metrics.js";
import { Redactor } from "./telemetry/redact.js";
import { loadTracer } from "./telemetry/tracing.js";

export interface GatewayOptions {
  /** It stands in for its one server, whose names and instructions pass unchanged. */
  readonly passthrough?: boolean;
  readonly logLevel?: LogOptions["level"];
  readonly logger?: Log | undefined;
  /** In a cluster: counts calls for all nodes. */
  readonly budgets?: CallBudgets;
  readonly tickets?: Tickets;
  /** In place of the files in the state directory. */
  readonly store?: Store;
  /** The inbox, where held calls wait for a person. Without one, only the agent can be asked. */
  readonly approvals?: ApprovalQueue;
  /** In a cluster: decides which node serves a session. */
  readonly ownership?: SessionOwnership;
  /** Gateways that share an owner token open each other's `requestState`, across restarts too. */
  readonly ownerToken?: string;
}

/** Puts the parts of a gateway together, and starts, reconfigures and stops them. Calls run in `pipeline/`. */
export class Gateway {
  /** What the pipeline and the edges use. */
  readonly services: Services;
  /** Set by whoever follows the configuration's file. */
  configError: string | undefined;
  #config: Config;
  #closed: Promise<void> | undefined;
  readonly #ownerToken: string | undefined;
  readonly #lifetime = new AbortController();

  constructor(config: Config, options: GatewayOptions = {}) {
    const { passthrough = false, logLevel = "info", logger, approvals, ownership, ownerToken } = options;
    this.#config = config;
    this.#ownerToken = ownerToken;
    const current = (): Config => this.#config;
    const configError = (): string | undefined => this.configError;
    const closing = this.#lifetime.signal;
    const redactor = new Redactor();
    const log = createLog({ level: logLevel, logger, redact: redactor.redact });
    const events = new Events(log);
    prepareStateDirectory(config.stateDir);
    const sealingKey = ownerToken
      ? Buffer.from(hkdfSync("sha256", ownerToken, "", "workgate requestState", 32))
      : randomBytes(32);

    const files = new FileStore(config.stateDir, log);
    const sessions = new Registry(
      options.store ?? files,
      {
        limit: () => current().limits.sessions,
        freed: (session, ended) => this.#freeSession(session, ended),
        deletedWhileIdle: (address) => catalogue.eachPool(address, (pool) => pool.forget(address)),
        changed: (session, before) => this.#sessionChanged(session, before),
      },
      events,
      closing,
    );
    const policies = new Policies(config);
    const listeners = new Listeners();
    const open = (server: ServerConfig, sessionKey?: string): Downstream => {
      if (sessionKey === undefined) return new Downstream(server, driverOf(server), serverDeps);
      // What a session's own server offers concerns no other session.
      const listChanged = (kind: ListKind): void => listeners.listChanged(kind, new Set([sessionKey]));
      const deps = { ...serverDeps, listChanged, redactor: redactor.with(valuesGivenTo(server)) };
      return new Downstream(server, driverOf(server, deps), deps);
    };
    const catalogue = new Catalogue(open, redactor, passthrough, closing);
    const leases: Leases = new Leases(
      policies,
      {
        release: (key, leaseId) => catalogue.eachPool(key, (pool) => pool.releaseLease(leaseId)),
        async applyPolicy(key, leaseId, policy) {
          const terms = { policy, allowedPaths: current().workspace.allowedPaths };
          const updating = loadModule(() => import("./sandbox/index.js")).then(({ policyChanged }) =>
            policyChanged(leaseId, policy),
          );
          await Promise.all([catalogue.eachPool(key, (pool) => pool.applyPolicy(leaseId, terms)), updating]);
        },
        moved: (session) => services.terminals.forget(session),
      },
      log,
    );
    const services = {
      get config() {
        return current();
      },
      get configError() {
        return configError();
      },
      passthrough,
      sessions,
      policies,
      leases,
      terminals: new TerminalRecords(sessions, leases, log),
      callers: new Callers(),
      ownership,
      catalogue,
      listeners,
      approvals,
      budgets: options.budgets ?? new LocalCallBudgets(),
      tickets: options.tickets ?? new LocalTickets(),
      middleware: new MiddlewareChain(),
      events,
      sealingKey,
      closing,
      calls: new WorkTracker(),
      running: new SlotList<RunningCall>(),
      audit: new Audit(config.stateDir, log, events),
      metrics: new Metrics(),
      tracer: loadTracer(log),
      redactor,
      log,
    };
    const serverDeps: ServerDeps = {
      log,
      passthrough,
      stateDir: config.stateDir,
      get configFile() {
        return current().file;
      },
      files,
      redactor,
      messageBytes: () => current().limits.messageBytes,
      listingContext: (directory) => listingContext(services, directory),
      listChanged: (kind, keys) => listeners.listChanged(kind, keys),
      notify: (session, method, params) => {
        for (const listener of listeners.of(session)) listener.notify?.(method, params);
      },
    };
    // This is the one place that asks whether a server is built in. Everything else goes by what its driver says.
    const driverOf = (server: ServerConfig, deps = serverDeps): Driver =>
      server.launch.kind === "builtin"
        ? new BuiltinDriver(server, server.launch, services)
        : new Launcher(server, server.launch, deps);

    this.services = services;
    this.configure(config);
    startMaintenance(services, files);
  }

  /** Takes a new configuration. Sessions and unchanged servers carry on. */
  configure(config: Config): void {
    const { redactor, policies, catalogue, leases, listeners, log } = this.services;
    this.#config = config;
    redactor.configure([...config.secrets, process.env.WORKGATE_TOKEN ?? "", this.#ownerToken ?? ""]);
    policies.configure(config);
    catalogue.configure([...gatewayServers(config), ...config.servers]);
    for (const warning of config.warnings) log.warn(warning);
    for (const { name, unavailable } of config.servers)
      if (unavailable !== undefined) log.warn(`Server '${name}' is unavailable: ${unavailable}`);
    leases.reviewAll();
    listeners.allListsChanged();
  }

  /** Cancels what is still running, and leaves no process, handle or timer behind. */
  close(): Promise<void> {
    this.#closed ??= this.#shutDown();
    return this.#closed;
  }

  async #shutDown(): Promise<void> {
    const { calls, sessions, listeners, leases, catalogue, events, tracer, audit } = this.services;
    const drained = calls.drain(1000);
    this.#lifetime.abort();
    const freed = sessions.freeAll();
    await drained;
    for (const listener of listeners) listener.close();
    await Promise.all([freed, leases.settled(), catalogue.close()]);
    events.end();
    await Promise.all([sessions.store.close(), tracer?.then((loaded) => loaded?.close()), audit.written]);
    audit.close();
  }

  async #freeSession(session: Session, ended: boolean): Promise<void> {
    const { calls, listeners, catalogue, leases, log } = this.services;
    for (const call of session.calls) call.cancel(interruption(ended, call.isHeld));
    recordLastHosts(this.services, session);
    if (ended && session.isStored) for (const listener of listeners.of(session.key)) listener.sessionEnded(session.key);
    const wasIdle = !ended && !calls.isDraining && session.hasBeenIdleFor(this.#config.limits.idleSessionSeconds);
    const released = catalogue.eachPool(session.key, async (pool) => {
      // A directory's instance stays warm for the agent's next chat.
      const forgotten = ended && pool.forget(session.address, session.kind === "connection");
      await Promise.all([pool.release(session.key, wasIdle), forgotten]);
    });
    await Promise.all([released, leases.free(session), catalogue.closeOwn(session.key)]).catch((error: unknown) =>
      log.error("Part of a session could not be freed", { reason: messageOf(error) }),
    );
  }

  #sessionChanged(session: Session, before: readonly SessionRecord[]): void {
    const { leases, catalogue, listeners } = this.services;
    const { key, state, ancestors, settings } = session;
    const settingsIn = (lineage: readonly SessionRecord[]): string =>
      JSON.stringify(lineage.map(({ host, profile, blockedCommands }) => [host, profile, blockedCommands]));
    if (!state.host || settingsIn([...ancestors, state]) === settingsIn(before)) return;
    if (state.host.tokenHash !== before.at(-1)?.host?.tokenHash)
      for (const listener of listeners.of(key)) listener.tokenReplaced?.(key);
    leases.review(session, state.host.root);
    if (state.host.root !== before.at(-1)?.host?.root) session.interruptSubscriptions();
    catalogue.openOwn(session);
    void catalogue.eachPool(key, (pool) => pool.varsChanged(key, settings.vars));
    listeners.allListsChanged(key);
  }
}

function interruption(sessionEnded: boolean, wasHeld: boolean): Failure {
  const cause = sessionEnded ? "The session was ended" : "The gateway stopped serving this session";
  const code = sessionEnded ? "session_required" : "server_unavailable";
  return wasHeld
    ? new NotRun(code, `${cause} while this call waited. It did not run.`)
    : new Failure(code, `${cause} while this call ran. It may or may not have taken effect.`);
}
