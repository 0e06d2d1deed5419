// A resource subscription belongs to an instance, so it moves when its session's calls go to another.
import type { Instance } from "../outbound/instance.js";
import type { CallContext } from "../policy/context.js";
import { identityOf } from "../session/directory.js";
import type { Session, Subscription } from "../session/session.js";

/** A resource that could not be watched is tried again with the session's requests, but no more often than this. */
const RETRY_MS = 1000;

/** A subscription at one instance. */
export interface Watch {
  readonly instance: Instance;
  /** What it may tell does not depend on where the session is. */
  readonly isPlaceless: boolean;
  end(): void;
}

export interface Subject {
  /** Rejects if the resource cannot be watched from there. */
  watchAt(context: CallContext): Promise<Watch>;
  /** Tells the agent to read the resource again. That read also brings the subscription up to date. */
  announce(): void;
}

/** Gives a function that ends the subscription. */
export async function subscribe(session: Session, context: CallContext, subject: Subject): Promise<() => void> {
  const subscription = new MovingSubscription(subject, context, await subject.watchAt(context));
  (session.subscriptions ??= new Set()).add(subscription);
  return () => {
    session.subscriptions?.delete(subscription);
    subscription.end();
  };
}

/** A subagent's call, or one whose directory is not settled, is no move of the session. */
export function moveSubscriptions({ subscriptions }: Session, context: CallContext): void {
  if (!subscriptions?.size || context.tentative || context.isBorrowed) return;
  const place = placeOf(context);
  for (const subscription of subscriptions) subscription.follow(context, place);
}

function placeOf({ root, workingDir, broken }: CallContext): string {
  return `${root}\0${workingDir}\0${workingDir !== undefined && !broken && identityOf(workingDir)}`;
}

class MovingSubscription implements Subscription {
  private place: string;
  private isMoving = false;
  private hasEnded = false;
  private retryAt = 0;

  constructor(
    private readonly subject: Subject,
    /** Where it should be, which is where it is once it has stopped moving. */
    private context: CallContext,
    private watch: Watch | undefined,
  ) {
    this.place = placeOf(context);
  }

  follow(context: CallContext, place: string): void {
    const isSettled = this.watch ? !this.watch.instance.isRetired : Date.now() < this.retryAt;
    if (place === this.place && context.policy === this.context.policy && (isSettled || this.isMoving)) return;
    // The request may be a host's or another agent's, whose calls go to other instances than the subscriber's.
    const { offer, offerScopes, environment } = this.context;
    this.context = { ...context, offer, offerScopes, environment };
    this.place = place;
    if (!this.isMoving) void this.move();
  }

  interrupt(): void {
    if (!this.watch || this.watch.isPlaceless) return;
    this.watch.end();
    this.watch = undefined;
    this.retryAt = 0;
    this.subject.announce();
  }

  end(): void {
    this.hasEnded = true;
    this.watch?.end();
  }

  private async move(): Promise<void> {
    this.isMoving = true;
    for (let reached; reached !== this.context && !this.hasEnded; ) {
      reached = this.context;
      const next = await this.subject.watchAt(reached).catch(() => undefined);
      const before = this.watch;
      before?.end();
      this.watch = next;
      this.retryAt = Date.now() + RETRY_MS;
      if (this.hasEnded) next?.end();
      // The same URI now means another instance's resource, which is a change too.
      else if (next?.instance !== before?.instance) this.subject.announce();
    }
    this.isMoving = false;
  }
}
