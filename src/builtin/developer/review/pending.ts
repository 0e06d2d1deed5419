import { randomBytes } from "node:crypto";
import { Failure } from "../../../errors.js";
import type { InputOf } from "../../tool.js";
import { editInput } from "../files/change.js";
import type { Edit } from "../files/edit-job.js";

export const LIFETIME_MINUTES = 5;
const MAX_PER_SESSION = 100;
const MAX_SESSION_BYTES = 16 << 20;
const MAX_TOTAL_BYTES = 128 << 20;

interface PreparedEdit extends InputOf<typeof editInput> {
  readonly leaseId: string;
  readonly path: string;
  /** The version token pins the file, so applying these again gives what the diff showed. */
  readonly edits: readonly Edit[];
}

export interface PendingEdit extends PreparedEdit {
  readonly approvalToken: string;
  readonly expiresAt: number;
  readonly bytes: number;
}

/** Edits that wait for approval. Those that have expired are dropped whenever it is used. */
export class PendingEdits {
  readonly #edits = new Map<string, PendingEdit>();

  add(edit: PreparedEdit): PendingEdit {
    const bytes = JSON.stringify(edit).length;
    if (bytes > MAX_SESSION_BYTES) throw new Failure("too_large", "An edit for review holds at most 16 MiB. Split it.");
    const own = this.of(edit.leaseId);
    const fits = (others: readonly PendingEdit[], limit: number): boolean =>
      others.reduce((sum, other) => sum + other.bytes, bytes) <= limit;
    if (
      own.length >= MAX_PER_SESSION ||
      !fits(own, MAX_SESSION_BYTES) ||
      !fits([...this.#edits.values()], MAX_TOTAL_BYTES)
    ) {
      throw new Failure("busy", "Too many edits are waiting. Approve or cancel some first.");
    }
    const approvalToken = `edit_${randomBytes(12).toString("hex")}`;
    const pending = { ...edit, approvalToken, bytes, expiresAt: Date.now() + LIFETIME_MINUTES * 60_000 };
    this.#edits.set(approvalToken, pending);
    return pending;
  }

  of(leaseId: string): PendingEdit[] {
    const now = Date.now();
    for (const [token, { expiresAt }] of this.#edits) if (expiresAt <= now) this.#edits.delete(token);
    return [...this.#edits.values()].filter((edit) => edit.leaseId === leaseId);
  }

  /** Gives an edit out, once, to the session that prepared it. */
  take(leaseId: string, approvalToken: string): PendingEdit {
    const edit = this.of(leaseId).find((candidate) => candidate.approvalToken === approvalToken);
    if (!edit)
      throw new Failure(
        "not_found",
        "No such edit is waiting: it was used, cancelled or has expired. Prepare it again.",
      );
    this.#edits.delete(approvalToken);
    return edit;
  }

  release(leaseId: string): void {
    for (const { approvalToken } of this.of(leaseId)) this.#edits.delete(approvalToken);
  }
}
