import { removeTempDir, tempDirFor } from "../platform/temp.js";
import type { Policy } from "../policy/policy.js";
import type { Session } from "../session/session.js";

/** A session's time under one root and policy. Its terminals and its sandbox belong to `owner`, and end with it. */
export interface Tenure {
  readonly owner: string;
  readonly root: string | undefined;
  readonly policy: Policy;
  calls: number;
  ended: boolean;
}

export class Tenures {
  private readonly current = new Map<Session, Tenure>();
  private readonly tempDirs = new Map<Session, string>();
  private readonly releasing = new Set<Promise<void>>();
  private lastOwner = 0;

  constructor(private readonly release: (owner: string) => Promise<void>) {}

  get sessions(): Iterable<[Session, Tenure]> {
    return this.current;
  }

  /** Each `enter` is followed by a `leave`. */
  enter(session: Session, root: string | undefined, policy: Policy): Tenure {
    this.endUnless(session, root, policy);
    const tenure = this.current.get(session) ?? {
      owner: `${session.key}.${++this.lastOwner}`,
      root,
      policy,
      calls: 0,
      ended: session.freed,
    };
    if (!session.freed) this.current.set(session, tenure);
    tenure.calls++;
    return tenure;
  }

  leave(tenure: Tenure): void {
    tenure.calls--;
    this.releaseIfDone(tenure);
  }

  endUnless(session: Session, root: string | undefined, policy: Policy): void {
    const tenure = this.current.get(session);
    if (tenure && (tenure.root !== root || tenure.policy !== policy)) this.end(session);
  }

  /** A call in flight keeps what it started with, so the release waits for it. */
  end(session: Session): void {
    const tenure = this.current.get(session);
    if (!tenure) return;
    this.current.delete(session);
    tenure.ended = true;
    this.releaseIfDone(tenure);
  }

  tempDirOf(session: Session): string {
    const directory = this.tempDirs.get(session) ?? tempDirFor(session.key);
    if (!session.freed) this.tempDirs.set(session, directory);
    return directory;
  }

  /** For a session whose calls have all been cancelled. */
  async free(session: Session): Promise<void> {
    const tenure = this.current.get(session);
    const directory = this.tempDirs.get(session);
    this.tempDirs.delete(session);
    this.current.delete(session);
    if (tenure) {
      tenure.ended = true;
      await this.release(tenure.owner);
    }
    if (directory !== undefined) await removeTempDir(directory);
  }

  async settled(): Promise<void> {
    await Promise.all(this.releasing);
  }

  private releaseIfDone({ owner, calls, ended }: Tenure): void {
    if (!ended || calls > 0) return;
    const released = this.release(owner).finally(() => this.releasing.delete(released));
    this.releasing.add(released);
  }
}
