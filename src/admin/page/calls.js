import { printable } from "../../telemetry/printable.js";
import { element, find, setText, showRows } from "./dom.js";
import { duration, kindOf, plural, timeOfDay } from "./format.js";

const MOST_KEPT = 100;
const MOST_LINES = 3;
const TONES = { succeeded: "good", failed: "warn", refused: "bad" };
const NONE = {
  all: "No calls yet. They appear here as they end.",
  refused: "No call has been refused lately.",
  failed: "No call has failed lately.",
};

/** Newest first, and one list for each filter, so that a flood of good calls does not push out a refusal. */
let lists;
/** What was there when Pause was pressed. */
let paused;
let isDrawn = false;

export function resetCalls() {
  lists = { all: [], refused: [], failed: [] };
  isDrawn = false;
}

export function listCall(entry, isEarlier = false) {
  for (const list of [lists.all, lists[kindOf(entry)] ?? []]) {
    if (isEarlier) list.push(entry);
    else list.unshift(entry);
    if (list.length > MOST_KEPT) list.pop();
  }
  isDrawn &&= paused !== undefined;
}

export function drawCalls() {
  if (isDrawn) return;
  isDrawn = true;
  const shown = find("#call-filter :checked").value;
  const entries = (paused ?? lists)[shown];
  const count = paused ? "Paused" : entries.length > 0 ? `The latest ${entries.length}` : "";
  showRows("#calls", entries.map(rowOf), count, entries.length > 0 ? "" : NONE[shown]);
}

function rowOf(entry) {
  const { time, session, workingDir, tool, command, paths, code, durationMs } = entry;
  const lines = command?.split("\n") ?? paths ?? [];
  const rest = lines.length > MOST_LINES ? [`… ${plural(lines.length - MOST_LINES, "more line")}`] : [];
  const who = element("td.clipped", session ?? "–");
  who.title = [session ?? "No session", workingDir ?? "No working directory"].map(printable).join("\n");
  return element(
    "tr",
    element("td.faint.time", timeOfDay(time)),
    who,
    element("td.mono", tool),
    element("td.mono.faint", ...[...lines.slice(0, MOST_LINES), ...rest].map((line) => element("div", line))),
    element("td", element(`span.pill.${TONES[kindOf(entry)]}`, code ?? "ok")),
    element("td.end", duration(durationMs)),
  );
}

function redraw() {
  isDrawn = false;
  drawCalls();
}

find("#call-filter").addEventListener("change", redraw);
find("#pause").addEventListener("click", () => {
  paused = paused ? undefined : structuredClone(lists);
  setText(find("#pause"), paused ? "Resume" : "Pause");
  redraw();
});
