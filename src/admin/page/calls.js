// The list of calls: those that are running, and the latest that have ended.
import { openCall } from "./call-details.js";
import { callRow } from "./call-row.js";
import { find, setText, showRows } from "./dom.js";
import { kindOf, number } from "./format.js";
import { runningCalls } from "./known-sessions.js";
import { openSession } from "./session-details.js";

const MAX_KEPT = 100;
const MAX_RUNNING = 20;
const NONE = {
  all: "No calls yet.",
  refused: "No call has been refused lately.",
  failed: "No call has failed lately.",
  running: "No call is running.",
};

/** Newest first, and one list for each filter, so that a flood of good calls does not push out a refusal. */
let lists;
/** What was there when Pause was pressed. */
let paused;

export function resetCalls() {
  lists = { all: [], refused: [], failed: [] };
}

export function listCall(entry, isEarlier = false) {
  for (const list of [lists.all, lists[kindOf(entry)] ?? []]) {
    if (isEarlier) list.push(entry);
    else list.unshift(entry);
    if (list.length > MAX_KEPT) list.pop();
  }
}

function current() {
  // The list of sessions can be a moment older than the stream.
  const ended = new Set(lists.all.map(({ callId }) => callId));
  return { ...lists, running: runningCalls().filter(({ callId }) => !ended.has(callId)) };
}

export function drawCalls() {
  if (!lists) return;
  const filter = find("#call-filter :checked").value;
  const { running, [filter]: chosen } = paused ?? current();
  const calls = filter === "all" ? [...running.slice(0, MAX_RUNNING), ...chosen] : chosen.slice(0, MAX_KEPT);
  const count = paused ? "Paused" : running.length > 0 ? `${number(running.length)} running` : "";
  const rows = calls.map((call) => callRow(call, (opened) => openCall(opened, openSession)));
  showRows("#calls", rows, count, calls.length > 0 ? "" : NONE[filter]);
}

find("#call-filter").addEventListener("change", drawCalls);
find("#pause").addEventListener("click", () => {
  paused = paused || !lists ? undefined : structuredClone(current());
  setText(find("#pause"), paused ? "Resume" : "Pause");
  drawCalls();
});
