// One call in a list. A call that is still running has `startedAt`, and one that has ended has the audit's `time`.
import { element, openingRow } from "./dom.js";
import { duration, kindOf, plural, since, timeOfDay } from "./format.js";
import { nameOf, sessionOf } from "./known-sessions.js";

const MAX_CHARACTERS = 200;
const TONES = { succeeded: "good", failed: "warn", refused: "bad" };

export const isRunning = (call) => call.time === undefined;

export const keyOf = (call) => [call.callId, call.time, call.session, call.tool, call.durationMs].join(" ");

export function outcomeOf(call) {
  if (isRunning(call)) return call.held ? element("span.pill.warn", "held") : element("span.pill.busy", "running");
  return element(`span.pill.${TONES[kindOf(call)]}`, call.code ?? "ok");
}

export const timeTaken = (call) => (isRunning(call) ? since(call.startedAt) : duration(call.durationMs));

/** However long a command is, its row shows one line. */
export function callRow(call, open) {
  const [first = "", ...rest] = call.command?.trim().split("\n") ?? call.paths ?? [];
  return openingRow(
    keyOf(call),
    () => open(call),
    element("td.when.faint", timeOfDay(call.time ?? call.startedAt)),
    element("td.who.clipped", nameOf(sessionOf(call))),
    element("td.tool", element("button.mono.clipped", call.tool)),
    element(
      "td.what.faint",
      element(
        "div",
        element("span.mono.clipped", first.slice(0, MAX_CHARACTERS)),
        rest.length > 0 && element("span.more", `+${plural(rest.length, call.command ? "line" : "path")}`),
      ),
    ),
    element("td.outcome", outcomeOf(call)),
    element("td.took.end", timeTaken(call)),
  );
}
