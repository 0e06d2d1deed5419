import PQueue from "p-queue";
import type { CommandWatch, Observations } from "../../../sandbox/command-watch.js";
import { mergeFacts } from "../../../store/audit.js";
import type { AuditFacts } from "../../../telemetry/audit-entry.js";
import type { ToolCall } from "../../server.js";

const MAX_NOTES = 100;

/** What a note is about: a terminal, which has an id, or a single command. */
export type Subject = object & { readonly id?: string };

/**
 * What a session has yet to be told, and its audit to record. A background command may end between calls, and may never
 * be asked about, so the session's next result carries its news too.
 */
export class Notices {
  /** A note is announced once a result about something else has shown it. */
  #notes: { readonly text: string; readonly subject: Subject; isAnnounced: boolean }[] = [];
  #facts: AuditFacts = {};
  #latestCall: ToolCall | undefined;
  readonly #collections = new PQueue({ concurrency: 1 });

  add(subject: Subject, { notes, facts }: Observations): void {
    const added = notes
      .filter((text) => !this.#notes.some((note) => note.text === text && note.subject === subject))
      .map((text) => ({ text, subject, isAnnounced: false }));
    this.#notes = [...this.#notes, ...added].slice(-MAX_NOTES);
    this.#facts = mergeFacts(this.#facts, facts);
  }

  /** Takes in what a watch has noticed, after any collection that is under way. */
  collect(subject: Subject, watch: CommandWatch | undefined): Promise<void> {
    return this.#collections.add(async () => watch && this.add(subject, await watch.collect()));
  }

  /** Puts the facts into this call's audit line, and gives the sentences for its result. */
  deliver(subject: Subject | undefined, call: ToolCall): string[] {
    this.#latestCall = call;
    call.report(this.#facts);
    this.#facts = {};
    const own = this.#notes.filter((note) => note.subject === subject);
    const others = this.#notes.filter((note) => note.subject !== subject && !note.isAnnounced);
    for (const note of others) note.isAnnounced = true;
    // A terminal's notes stay until its own output is read.
    this.#notes = this.#notes.filter((note) => note.subject !== subject && note.subject.id !== undefined);
    const sourceOf = ({ id }: Subject): string => (id === undefined ? "An earlier command" : `Terminal ${id}`);
    return [...own.map(({ text }) => text), ...others.map((note) => `${sourceOf(note.subject)}: ${note.text}`)];
  }

  /** The session is over, so no call is left to carry its last facts into the audit. */
  async close(): Promise<void> {
    await this.#collections.onIdle();
    if (Object.values(this.#facts).some(Boolean)) this.#latestCall?.report(this.#facts);
  }
}
