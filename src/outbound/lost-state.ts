// A session's own instance holds state, such as a browser's pages. When it goes unasked, the model should hear why.
import { FifoMap } from "toad-cache";
import { Failure } from "../errors.js";
import type { CallContext } from "../policy/context.js";
import { member, memberNamed, replacing, stringAt } from "../protocol/members.js";
import { type Outcome, outcomeFrom } from "../protocol/message.js";
import { withTextBlock } from "../protocol/text-block.js";

const MAX_NOTES = 10_000;

/** For one server, the notes that wait for a session's next failing result in the directory where the instance ran. */
export class LostState {
  private readonly notes = new FifoMap<string>(MAX_NOTES);

  get isEmpty(): boolean {
    return this.notes.size === 0;
  }

  add(context: CallContext, note: string): void {
    this.notes.set(keyOf(context), note);
  }

  /** A result that succeeded is passed on untouched, and leaves the note waiting. */
  explain(context: CallContext, outcome: Outcome): Outcome {
    const { kind, members } = outcome;
    const content = memberNamed(members, "content")?.text ?? "[]";
    const hasFailed = kind === "error" || (memberNamed(members, "isError")?.text === "true" && content.startsWith("["));
    const note = hasFailed ? this.take(context) : undefined;
    if (note === undefined) return outcome;
    if (kind === "error")
      return outcomeFrom(kind, replacing(members, member("message", `${stringAt(members, "message") ?? ""}\n${note}`)));
    return withTextBlock(outcome, note);
  }

  /** The same for a call that the server did not answer in time. */
  explainError(context: CallContext, error: unknown): unknown {
    if (!(error instanceof Failure) || error.code !== "timeout") return error;
    const note = this.take(context);
    return note === undefined ? error : new Failure(error.code, `${error.message}\n${note}`, error.details);
  }

  private take(context: CallContext): string | undefined {
    const note = this.notes.get(keyOf(context));
    this.notes.delete(keyOf(context));
    return note;
  }
}

/** By the session's id, since its key changes when it has been idle for long. */
function keyOf({ pinned, sessionId, workingDir }: CallContext): string {
  return `${pinned}\0${sessionId}\0${workingDir}`;
}
