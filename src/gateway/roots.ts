import { Cancellation, Withdrawn } from "../cancellation.js";
import { isRecord, NO_MEMBERS, valueAt } from "../protocol/members.js";
import type { Outcome } from "../protocol/message.js";
import { LIST_ROOTS } from "../protocol/questions.js";
import type { Line } from "../session/origin.js";
import type { Agent, Call } from "./call.js";

const LEGACY_PATIENCE_MS = 2000;
const QUESTION = [{ key: "roots", method: LIST_ROOTS, params: NO_MEMBERS }];

/** A legacy client is believed until it announces a change. A modern one is asked each time. */
export function knownRoot({ modern, line }: Agent): string | null | undefined {
  return modern || line?.root instanceof Promise ? undefined : line?.root;
}

/** The client's first `file:` root, or `null` if it has none. */
export async function askForRoot({ agent, cancellation }: Call): Promise<string | null> {
  const { line } = agent;
  if (agent.modern || !line) return firstFileRoot(await agent.ask(QUESTION, cancellation));
  // If the roots change while the answer is on its way, it is already stale, and the client is asked again.
  while (line.root === undefined || line.root instanceof Promise)
    await cancellation.race(line.root ?? askOnce(agent, line));
  return line.root;
}

function askOnce(agent: Agent, line: Line): Promise<void> {
  const patience = new Cancellation();
  const timer = setTimeout(() => patience.cancel(new Withdrawn("No answer came in time.")), LEGACY_PATIENCE_MS);
  const asking = agent
    .ask(QUESTION, patience)
    .then(firstFileRoot, () => null)
    .then((root) => {
      clearTimeout(timer);
      if (line.root === asking) line.root = root;
    });
  line.root = asking;
  return asking;
}

function firstFileRoot([answer]: Outcome[]): string | null {
  const roots = answer?.kind === "result" ? valueAt(answer.members, "roots") : undefined;
  const uris = Array.isArray(roots) ? roots.map((root) => (isRecord(root) ? root.uri : undefined)) : [];
  return uris.find((uri): uri is string => typeof uri === "string" && /^file:/i.test(uri)) ?? null;
}
