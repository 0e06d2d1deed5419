import { randomBytes } from "node:crypto";
import type { Config } from "../config/config.js";
import type { Placement } from "../downstream/placement.js";
import { Failure, messageOf } from "../errors.js";
import type { ApprovalQueue } from "../policy/approvals.js";
import { LIST_KINDS } from "../protocol/versions.js";
import { Hosting } from "../session/hosting.js";
import type { SessionRecord } from "../session/record.js";
import { Registry } from "../session/registry.js";
import type { Session } from "../session/session.js";
import { FileStore } from "../store/file-store.js";
import { prepareStateDirectory } from "../store/files.js";
import type { Store } from "../store/store.js";
import { Audit, type AuditEntry } from "../telemetry/audit.js";
import { createLog, type Log, type LogOptions } from "../telemetry/log.js";
import { Metrics } from "../telemetry/metrics.js";
import { Redactor } from "../telemetry/redact.js";
import type { Tracer } from "../telemetry/span.js";
import { loadTracer } from "../telemetry/tracing.js";
import { within } from "../time.js";
import { Catalogue } from "./catalogue.js";
import type { Leases } from "./leases.js";
import { Listeners } from "./listeners.js";
import { Policies } from "./policies.js";
import { Tenures } from "./tenures.js";
import { startUpkeep } from "./upkeep.js";

export interface GatewayOptions {
  /** It stands in for its one server, whose names and instructions pass unchanged. */
  readonly standsIn?: boolean;
  readonly logLevel?: LogOptions["level"];
  /** In place of the files in the state directory. */
  readonly store?: Store;
  /** Where calls wait for a person whom their agent cannot ask. Without one they are refused. */
  readonly approvals?: ApprovalQueue;
}

/** Hears of every tool call. It runs in the call's path, so it must be quick and must not throw. */
export interface Observer {
  ended(entry: AuditEntry): void;
  close?(): Promise<void>;
}

/** All that one gateway holds. The phases of a call are functions over this, and frontends call those. */
export class Gateway {
  readonly redactor = new Redactor();
  readonly listeners = new Listeners();
  readonly observers: Observer[] = [];
  readonly metrics = new Metrics();
  /** Absent unless the environment asks for traces. */
  readonly tracer: Promise<Tracer | undefined> | undefined;
  readonly log: Log;
  /** This machine's files. `store` is the same, except in a cluster. */
  readonly files: Store;
  readonly store: Store;
  readonly audit: Audit;
  readonly policies: Policies;
  readonly sessions: Registry;
  readonly hosting: Hosting;
  readonly catalogue: Catalogue;
  readonly tenures: Tenures;
  readonly approvals: ApprovalQueue | undefined;
  readonly standsIn: boolean;
  /** Seals each `requestState`. Gateways that should open each other's must share it. */
  sealingKey: Buffer = randomBytes(32);
  leases: Leases | undefined;
  callsInFlight = 0;
  draining = false;
  private readonly lifetime = new AbortController();
  private readonly freeing = new Set<Promise<unknown>>();
  private onDrained: (() => void) | undefined;
  private closed: Promise<void> | undefined;

  constructor(
    public config: Config,
    { standsIn = false, logLevel = "info", store, approvals }: GatewayOptions = {},
  ) {
    const { stateDir } = config;
    const { redact } = this.redactor;
    this.log = createLog({ level: logLevel, redact });
    prepareStateDirectory(stateDir);
    this.standsIn = standsIn;
    this.approvals = approvals;
    this.files = new FileStore(stateDir, this.log);
    this.store = store ?? this.files;
    this.audit = new Audit(stateDir, this.log);
    this.tracer = loadTracer(this.log);
    this.policies = new Policies(config);
    this.tenures = new Tenures((owner) => this.releaseOwner(owner));
    this.sessions = new Registry(
      this.store,
      {
        limit: () => this.config.limits.sessions,
        freed: (session, ended) => this.freeSession(session, ended),
        changed: (session, before) => this.sessionChanged(session, before),
      },
      this.closing,
    );
    this.hosting = new Hosting(this.sessions, () => this.config);
    const configFile = (): string | undefined => this.config.file;
    this.catalogue = new Catalogue(
      {
        log: this.log,
        stateDir,
        get configFile() {
          return configFile();
        },
        files: this.files,
        redactor: this.redactor,
        redact,
        messageBytes: () => this.config.limits.messageBytes,
        scratchPlacement: (directory) => this.scratchPlacement(directory),
        listChanged: (kind, sessions) => this.listeners.listChanged(kind, sessions),
        notify: (session, method, params) => {
          for (const listener of this.listeners.of(session)) listener.notify?.(method, params);
        },
      },
      standsIn,
      this.closing,
    );
    this.configure(config);
    startUpkeep(this);
  }

  /** Aborts when the gateway closes. */
  get closing(): AbortSignal {
    return this.lifetime.signal;
  }

  /** Takes a new configuration. Sessions and unchanged servers carry on. */
  configure(config: Config): void {
    this.config = config;
    this.redactor.configure([...config.secrets, process.env.WORKGATE_TOKEN ?? ""]);
    this.policies.configure(config);
    this.catalogue.configure(config);
    for (const warning of config.warnings) this.log.warn(warning);
    for (const { name, unavailable } of config.servers)
      if (unavailable !== undefined) this.log.warn(`Server '${name}' is unavailable: ${unavailable}`);
    for (const [session, { root }] of this.tenures.sessions) this.reviewTenure(session, root);
    for (const kind of LIST_KINDS) this.listeners.listChanged(kind);
  }

  /** Closes the session's terminals if its root or policy is no longer the one they were opened under. */
  reviewTenure(session: Session, root: string | undefined): void {
    const { profile } = session.state;
    if (profile === undefined || this.config.profiles.has(profile))
      this.tenures.endUnless(session, root, this.policies.of(session));
    else this.tenures.end(session);
  }

  /** Tells a session's agents that its lists may be different now. */
  announceTo({ key }: Session): void {
    for (const kind of LIST_KINDS) this.listeners.listChanged(kind, new Set([key]));
  }

  callEnded(): void {
    if (--this.callsInFlight === 0) this.onDrained?.();
  }

  /** Takes no more calls, and waits for those in flight, but no longer than `ms`. */
  async drain(ms: number): Promise<void> {
    this.draining = true;
    const earlier = this.onDrained;
    const drained = new Promise<void>((resolve) => {
      this.onDrained = () => {
        earlier?.();
        resolve();
      };
    });
    if (this.callsInFlight > 0) await within(ms, drained);
  }

  /** Cancels what is still running, and leaves no process, handle or timer behind. */
  close(): Promise<void> {
    this.closed ??= this.shutDown();
    return this.closed;
  }

  private async shutDown(): Promise<void> {
    this.draining = true;
    this.lifetime.abort();
    const freed = [...this.sessions.live.values()].map((session) => this.sessions.free(session, false));
    await this.drain(1000);
    for (const listener of this.listeners) listener.close();
    await Promise.all([...freed, ...this.freeing, this.tenures.settled(), this.catalogue.close()]);
    this.audit.flush();
    await Promise.all([
      this.store.close(),
      this.tracer?.then((tracer) => tracer?.close()),
      ...this.observers.map(async (observer) => observer.close?.()),
    ]);
  }

  private async freeSession(session: Session, ended: boolean): Promise<void> {
    if (session.calls.size > 0) {
      const reason = ended
        ? new Failure(
            "session_required",
            "The session was ended while this call ran. It may or may not have taken effect.",
          )
        : new Failure(
            "server_unavailable",
            "The gateway stopped serving this session while the call ran. It may or may not have taken effect.",
          );
      for (const call of session.calls) call.cancel(reason);
    }
    if (ended && session.isStored)
      for (const listener of this.listeners.of(session.key)) listener.sessionEnded(session.key);
    const released = this.catalogue.servers.map(({ pool }) => pool.release(session.key));
    const freeing = Promise.all([...released, this.tenures.free(session)]).catch((error: unknown) =>
      this.reportLeak(error),
    );
    this.freeing.add(freeing);
    await freeing;
    this.freeing.delete(freeing);
  }

  private sessionChanged(session: Session, { host: before }: SessionRecord): void {
    const { host } = session.state;
    if (!host || JSON.stringify(host) === JSON.stringify(before)) return;
    this.reviewTenure(session, host.root);
    for (const { pool } of this.catalogue.servers) pool.varsChanged(session.key, host.vars);
    this.announceTo(session);
  }

  private async releaseOwner(owner: string): Promise<void> {
    await Promise.all(this.catalogue.servers.map(({ pool }) => pool.releaseOwner(owner))).catch((error: unknown) =>
      this.reportLeak(error),
    );
  }

  private reportLeak(error: unknown): void {
    this.log.error("Part of a session could not be freed", { reason: messageOf(error) });
  }

  private scratchPlacement(directory: string | undefined): Placement {
    const { stateDir, file, workspace } = this.config;
    const where = { root: directory, workingDir: directory, pinned: false };
    const confinement = {
      ...where,
      notSetRemedy: "",
      allowedPaths: workspace.allowedPaths,
      tempDir: directory ?? "",
      stateDir,
      configFile: file,
    };
    return {
      ...where,
      sessionKey: "listing",
      sessionId: "workgate-listing",
      vars: undefined,
      environment: undefined,
      identity: () => "",
      checkAfterWait: () => {},
      sandbox: () => ({
        owner: `listing ${directory}`,
        confinement: { ...confinement, policy: this.policies.ofProfile(undefined) },
      }),
    };
  }
}
