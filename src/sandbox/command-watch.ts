import type { AuditFacts } from "../telemetry/audit-entry.js";

/** What was noticed while a command ran. */
export interface Observations {
  /** Sentences for the command's result. */
  readonly notes: readonly string[];
  readonly facts: AuditFacts;
}

/** Begins before a command starts. Commands of one session overlap, so a watch may also see another's doing. */
export interface CommandWatch {
  /**
   * Undoes what must not stay, and gives what was noticed since the last time. Call it before each result about the
   * command is returned, and when the command ends.
   */
  collect(): Promise<Observations>;
}

export const NOTHING_OBSERVED: Observations = { notes: [], facts: {} };
