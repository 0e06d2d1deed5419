import { randomBytes } from "node:crypto";
import { Failure } from "../../../errors.js";
import type { Splice } from "../files/splices.js";

export const LIFETIME_MINUTES = 5;
const MAX_PER_SESSION = 100;
const MAX_SESSION_BYTES = 16 << 20;
const MAX_TOTAL_BYTES = 128 << 20;
/** What an edit and each of its splices cost beside their text. */
const OVERHEAD_BYTES = 512;

export interface Edit {
  readonly owner: string;
  readonly real: string;
  readonly versionToken: string;
  readonly splices: readonly Splice[];
  readonly createBackup: boolean;
}

export interface PendingEdit extends Edit {
  readonly approvalToken: string;
  readonly expiresAt: number;
  readonly bytes: number;
}

/** Edits that wait for approval. Those that have expired are dropped whenever it is used. */
export class PendingEdits {
  readonly #edits = new Map<string, PendingEdit>();

  add(edit: Edit): PendingEdit {
    const bytes = edit.splices.reduce((sum, { text }) => sum + text.length + OVERHEAD_BYTES, OVERHEAD_BYTES);
    if (bytes > MAX_SESSION_BYTES) throw new Failure("too_large", "An edit for review holds at most 16 MiB. Split it.");
    const own = this.of(edit.owner);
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

  of(owner: string): PendingEdit[] {
    const now = Date.now();
    for (const [token, { expiresAt }] of this.#edits) if (expiresAt <= now) this.#edits.delete(token);
    return [...this.#edits.values()].filter((edit) => edit.owner === owner);
  }

  /** Gives an edit out, once, to the session that prepared it. */
  take(owner: string, approvalToken: string): PendingEdit {
    const edit = this.of(owner).find((candidate) => candidate.approvalToken === approvalToken);
    if (!edit) {
      throw new Failure(
        "not_found",
        "No such edit is waiting: it was used, cancelled or has expired. Call prepare_edit again.",
      );
    }
    this.#edits.delete(approvalToken);
    return edit;
  }

  release(owner: string): void {
    for (const { approvalToken } of this.of(owner)) this.#edits.delete(approvalToken);
  }

  clear(): void {
    this.#edits.clear();
  }
}
