import { existsSync } from "node:fs";
import { messageOf } from "../errors.js";
import { removeTempDir } from "../platform/temp.js";
import type { Policy } from "../policy/policy.js";
import type { Log } from "../telemetry/log.js";
import type { Policies, Whereabouts } from "./policies.js";
import type { Session } from "./session.js";

/** A session's time in one root. Its terminals, its sandbox and its sandboxed servers belong to the lease, and end with it. */
interface Lease {
  readonly id: string;
  readonly sessionKey: string;
  readonly root: string | undefined;
  /** The roots of its session's ancestors, which decide how much of a repository its sandbox shows and masks. */
  readonly rootsAbove: string;
  /** Where its latest call ran, which decides the profiles that apply by `appliesTo`. */
  where: Whereabouts;
  /** The latest policy that its processes have been held to. */
  policy: Policy;
  calls: number;
  ended: boolean;
}

/** What `Leases` needs of the servers that keep things for a lease. */
export interface LeaseHolders {
  release(sessionKey: string, leaseId: string): Promise<unknown>;
  applyPolicy(sessionKey: string, leaseId: string, policy: Policy): Promise<unknown>;
  /** The session was moved to another root, so nobody expects its old terminals. */
  moved(session: Session): Promise<unknown>;
}

/** Gives each session the lease of its present root, and frees what an ended lease held. */
export class Leases {
  readonly #policies: Policies;
  readonly #holders: LeaseHolders;
  readonly #log: Log;
  readonly #current = new Map<Session, Lease>();
  readonly #unaskedEnds = new WeakMap<Session, { readonly leaseId: string; readonly reason: string }>();
  /** Ended leases whose release waits for a call. */
  readonly #lingering = new Set<Lease>();
  /** By session key: settles once the holders have done all that they were asked for that session. */
  readonly #unfinished = new Map<string, Promise<void>>();
  #lastNumber = 0;

  constructor(policies: Policies, holders: LeaseHolders, log: Log) {
    this.#policies = policies;
    this.#holders = holders;
    this.#log = log;
  }

  /** For a call under `policy`. The lease is not released before `leave` has been called, once. */
  enter(session: Session, where: Whereabouts, policy: Policy): { leaseId: string; leave(): void } {
    const earlier = this.#current.get(session);
    if (earlier) earlier.where = where;
    if (earlier && (earlier.root !== where.root || earlier.policy !== policy)) this.review(session, where.root);
    const lease = this.#current.get(session) ?? this.#begin(session, where, policy);
    lease.calls++;
    const leave = (): void => {
      lease.calls--;
      if (lease.ended) this.#releaseIfDone(lease);
      // A call keeps the policy that it began with, but what it leaves running does not.
      else if (policy !== lease.policy) this.#applyPolicy(lease);
    };
    return { leaseId: lease.id, leave };
  }

  /** Ends all of the session's processes if it has left their root, and otherwise those that its policy now forbids. */
  review(session: Session, root: string | undefined): void {
    const lease = this.#current.get(session);
    if (!lease) return;
    if (lease.rootsAbove !== rootsAbove(session)) return this.#end(session, lease, "the host moved its parent");
    const profile = this.#policies.missingProfileOf(session);
    if (profile !== undefined)
      return this.#end(session, lease, `its profile '${profile}' was taken out of the configuration`);
    if (root !== lease.root)
      return this.#end(session, lease, root === undefined ? "the session lost its working directory" : undefined);
    const { policy } = this.#policies.of(session, lease.where);
    if (policy === lease.policy) return;
    lease.policy = policy;
    this.#applyPolicy(lease);
  }

  currentIdOf(session: Session): string | undefined {
    return this.#current.get(session)?.id;
  }

  reviewAll(): void {
    for (const [session, { root }] of this.#current) this.review(session, root);
  }

  /** A clause that says why a lease ended, if nobody asked for that. */
  whyEnded(session: Session, leaseId: string): string | undefined {
    const end = this.#unaskedEnds.get(session);
    return end?.leaseId === leaseId ? end.reason : undefined;
  }

  /** For a session whose calls have all been cancelled. It also waits for what the session ran under earlier roots. */
  async free(session: Session): Promise<void> {
    const lease = this.#current.get(session);
    this.#current.delete(session);
    if (lease) {
      lease.ended = true;
      this.#release(lease);
    }
    for (const earlier of this.#lingering) if (earlier.sessionKey === session.key) this.#release(earlier);
    await this.#unfinished.get(session.key);
    if (existsSync(session.tempDir)) await removeTempDir(session.tempDir);
  }

  async settled(): Promise<void> {
    await Promise.all(this.#unfinished.values());
  }

  #begin(session: Session, where: Whereabouts, policy: Policy): Lease {
    const id = `${session.key}.${++this.#lastNumber}`;
    const lease = {
      id,
      sessionKey: session.key,
      root: where.root,
      rootsAbove: rootsAbove(session),
      where,
      policy,
      calls: 0,
      ended: session.freed,
    };
    if (!session.freed) this.#current.set(session, lease);
    return lease;
  }

  /** @param reason Absent for a move, which was asked for. */
  #end(session: Session, lease: Lease, reason: string | undefined): void {
    this.#current.delete(session);
    lease.ended = true;
    if (reason === undefined) this.#track(session.key, this.#holders.moved(session));
    else this.#unaskedEnds.set(session, { leaseId: lease.id, reason });
    this.#releaseIfDone(lease);
  }

  /** A call in flight keeps what it started with, so the release waits for it. */
  #releaseIfDone(lease: Lease): void {
    if (lease.calls === 0) this.#release(lease);
    else this.#lingering.add(lease);
  }

  #release(lease: Lease): void {
    this.#lingering.delete(lease);
    this.#track(lease.sessionKey, this.#holders.release(lease.sessionKey, lease.id));
  }

  #applyPolicy({ id, sessionKey, policy }: Lease): void {
    this.#track(sessionKey, this.#holders.applyPolicy(sessionKey, id, policy));
  }

  #track(sessionKey: string, work: Promise<unknown>): void {
    const report = (error: unknown): void =>
      this.#log.error("Part of a session could not be freed", { reason: messageOf(error) });
    const done: Promise<void> = Promise.all([this.#unfinished.get(sessionKey), work.catch(report)]).then(() => {
      if (this.#unfinished.get(sessionKey) === done) this.#unfinished.delete(sessionKey);
    });
    this.#unfinished.set(sessionKey, done);
  }
}

function rootsAbove({ ancestors }: Session): string {
  return ancestors.map(({ host }) => host?.root).join("\0");
}
