import { randomUUID } from "node:crypto";
import type { Cancellation } from "../async/cancellation.js";
import { Failure } from "../errors.js";
import { isRecord } from "../protocol/members.js";
import type { ApprovalEvent } from "../telemetry/event-types.js";

/** A call that waits for a person. */
export interface Approval {
  readonly id: string;
  readonly callId: string;
  /** The agent's own id for the call, if it gave one. */
  readonly toolCallId: string | null;
  readonly session: string;
  readonly agent: string | null;
  readonly tool: string;
  /** JSON text, exact, with nothing in it invisible. */
  readonly argumentsText: string;
  readonly workingDir: string | null;
  readonly rule: string;
  readonly canRemember: boolean;
  readonly agentGone: boolean;
  readonly createdAt: number;
  readonly expiresAt: number;
}

export interface Answer {
  readonly approve: boolean;
  readonly by: string;
  /** It is told to the model. */
  readonly reason?: string | undefined;
  /** The call's rules then hold no more of its session's calls. */
  readonly remember?: boolean | undefined;
}

export type HeldCall = Omit<Approval, "id" | "createdAt">;

export interface ApprovalQueue {
  /**
   * Resolves with the person's answer. The call leaves the queue then, or when `until` is cancelled.
   * `onQueued` runs as soon as the call can be decided.
   */
  hold(call: HeldCall, until: Cancellation, onQueued?: (approval: Approval) => void): Promise<Answer>;
  /** Shows a call as one whose agent has gone, if it still waits. */
  noteAgentGone(approval: Approval): Promise<void>;
  /** Oldest first. */
  list(): Promise<Approval[]>;
  /** False if no such call is waiting. */
  decide(id: string, answer: Answer): Promise<boolean>;
}

/** As a host's code is given it. */
export function shownApproval(approval: Approval): Omit<ApprovalEvent, "state" | "by" | "reason"> {
  const parsed: unknown = JSON.parse(approval.argumentsText);
  return {
    ...approval,
    arguments: isRecord(parsed) ? parsed : {},
    createdAt: new Date(approval.createdAt).toISOString(),
    expiresAt: new Date(approval.expiresAt).toISOString(),
  };
}

const MAX_WAITING = 10_000;

export function checkRoom(waiting: number): void {
  if (waiting >= MAX_WAITING) throw new Failure("busy", "Too many calls are waiting for approval. Try again later.");
}

export class LocalApprovals implements ApprovalQueue {
  private readonly waiting = new Map<string, { approval: Approval; answer: (answer: Answer) => void }>();

  async hold(call: HeldCall, until: Cancellation, onQueued?: (approval: Approval) => void): Promise<Answer> {
    checkRoom(this.waiting.size);
    const approval = { id: randomUUID(), ...call, createdAt: Date.now() };
    const answered = new Promise<Answer>((answer) => this.waiting.set(approval.id, { approval, answer }));
    onQueued?.(approval);
    return until.race(answered).finally(() => this.waiting.delete(approval.id));
  }

  async noteAgentGone(approval: Approval): Promise<void> {
    const held = this.waiting.get(approval.id);
    if (held) held.approval = { ...approval, agentGone: true };
  }

  async list(): Promise<Approval[]> {
    return [...this.waiting.values()].map(({ approval }) => approval);
  }

  async decide(id: string, answer: Answer): Promise<boolean> {
    this.waiting.get(id)?.answer(answer);
    return this.waiting.delete(id);
  }
}
