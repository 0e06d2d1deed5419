// All that is known of one call.
import { isRunning, outcomeOf, timeTaken } from "./call-row.js";
import { openDetails } from "./details.js";
import { button, element, facts, linesOf } from "./dom.js";
import { dateAndTime } from "./format.js";
import { nameOf, sessionOf } from "./known-sessions.js";

/** The audit's lists, by their headings. */
const LISTS = {
  Paths: "paths",
  "Hosts reached": "hosts",
  "Hosts refused": "refusedHosts",
  "Settings changed": "changedSettings",
  "Files set aside": "setAside",
};

/** The running call that is shown, so that it can give way to its line of the audit. */
let awaited;

export function openCall(call, openSession) {
  const shown = { call };
  awaited = isRunning(call) ? shown : undefined;
  openDetails(() => ({ title: shown.call.tool, nodes: describe(shown.call, openSession) }));
}

export function noteEnded(entry) {
  if (awaited && awaited.call.callId === entry.callId) awaited.call = entry;
}

function describe(call, openSession) {
  const name = nameOf(sessionOf(call));
  const block = (heading, text) =>
    text && element("section", element("h3", heading), element("div.block.mono", ...linesOf(text)));
  return [
    facts("dl.sheet", {
      Outcome: outcomeOf(call),
      Reason: call.reason && element("div", ...linesOf(call.reason)),
      "Approved by": call.approvedBy,
      Session: call.session === null ? name : button("button.link", name, () => openSession(call.session)),
      Directory: element("span.mono", call.workingDir ?? "not set"),
      Sandbox: call.outsideSandbox && "It asked to run outside the sandbox.",
      [isRunning(call) ? "Started" : "Ended"]: dateAndTime(call.time ?? call.startedAt),
      [isRunning(call) ? "Running for" : "Took"]: timeTaken(call),
    }),
    block("Command", call.command),
    ...Object.entries(LISTS).map(([heading, field]) => block(heading, call[field]?.join("\n"))),
  ];
}
