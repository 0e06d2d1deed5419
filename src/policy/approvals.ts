import { randomUUID } from "node:crypto";
import type { Cancellation } from "../cancellation.js";
import { Failure } from "../errors.js";

/** A call that waits for a person. */
export interface Approval {
  readonly id: string;
  readonly session: string;
  readonly tool: string;
  /** JSON text, exact, with nothing in it invisible. */
  readonly argumentsText: string;
  readonly workingDir: string | null;
  readonly rule: string;
  readonly createdAt: number;
}

export interface ApprovalQueue {
  /** Resolves with the person's answer. The call leaves the queue then, or when `until` is cancelled. */
  hold(call: Omit<Approval, "id" | "createdAt">, until: Cancellation): Promise<boolean>;
  /** Oldest first. */
  list(): Promise<Approval[]>;
  /** False if no such call is waiting. */
  decide(id: string, approve: boolean): Promise<boolean>;
}

const MOST_WAITING = 10_000;

export function checkRoom(waiting: number): void {
  if (waiting >= MOST_WAITING) throw new Failure("busy", "Too many calls are waiting for approval. Try again later.");
}

export class LocalApprovals implements ApprovalQueue {
  private readonly waiting = new Map<string, { approval: Approval; answer: (approve: boolean) => void }>();

  async hold(call: Omit<Approval, "id" | "createdAt">, until: Cancellation): Promise<boolean> {
    checkRoom(this.waiting.size);
    const approval = { id: randomUUID(), ...call, createdAt: Date.now() };
    const answered = new Promise<boolean>((answer) => this.waiting.set(approval.id, { approval, answer }));
    return until.race(answered).finally(() => this.waiting.delete(approval.id));
  }

  async list(): Promise<Approval[]> {
    return [...this.waiting.values()].map(({ approval }) => approval);
  }

  async decide(id: string, approve: boolean): Promise<boolean> {
    this.waiting.get(id)?.answer(approve);
    return this.waiting.delete(id);
  }
}
