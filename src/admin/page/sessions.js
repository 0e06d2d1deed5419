// The list of sessions.
import { element, find, isAttended, openingRow, showRows } from "./dom.js";
import { ago, number, plural } from "./format.js";
import { folderOf, knownSessions, MAX_LISTED, nameOf, shortId } from "./known-sessions.js";
import { openSession } from "./session-details.js";

const MAX_ROWS = 100;

export function drawSessions() {
  const known = knownSessions();
  if (!known) return;
  const wanted = find("#session-filter").value.trim().toLowerCase();
  const matching = known.sessions.filter(({ id, agent, branch, workingDir, profile }) =>
    [id, agent, branch, workingDir, profile].join("\n").toLowerCase().includes(wanted),
  );
  const body = find("#sessions tbody");
  // Busy sessions would otherwise change places just as one is being opened.
  if (isAttended(body)) {
    const places = new Map([...body.children].map((row, index) => [row.dataset.key, index]));
    matching.sort((a, b) => (places.get(a.id) ?? MAX_ROWS) - (places.get(b.id) ?? MAX_ROWS));
  }
  const count = known.sessions.length === 0 ? "" : `${number(known.sessions.length)}${known.hasMore ? "+" : ""}`;
  showRows("#sessions", matching.slice(0, MAX_ROWS).map(rowOf), count, noteOn(matching, known));
}

function noteOn(matching, { sessions, hasMore }) {
  if (sessions.length === 0) return "No sessions yet. One appears when an agent connects, or when a host makes it.";
  if (hasMore) return `The filter covers the ${number(MAX_LISTED)} latest used. workgate sessions lists them all.`;
  if (matching.length === 0) return "No session matches the filter.";
  return matching.length > MAX_ROWS ? `And ${number(matching.length - MAX_ROWS)} more. Filter to find them.` : "";
}

function rowOf(session) {
  const {
    id,
    pinned,
    profile,
    branch,
    workingDir,
    usedAt,
    connected,
    calls = [],
    processes = [],
    ports = [],
  } = session;
  const tags = [id !== folderOf(session) && shortId(id), pinned && "pinned", profile];
  const doing = [
    calls.length > 0 && `${plural(calls.length, "call")} running`,
    processes.length > 0 && plural(processes.length, "process", "processes"),
    ports.length > 0 && `${ports.length > 1 ? "ports" : "port"} ${ports.map(({ port }) => port).join(", ")}`,
  ];
  const state = connected
    ? element("div.good", "connected")
    : processes.length > 0 && element("div.warn", "left running");
  return openingRow(
    id,
    () => openSession(id),
    element(
      "td",
      element("button.name", nameOf(session)),
      element("div", ...tags.filter(Boolean).map((tag) => element("span.tag", tag))),
    ),
    element(
      "td",
      workingDir === null ? element("span.pill.warn", "not set") : element("span.mono", workingDir),
      element("div.faint", [branch && `on ${branch}`, ...doing].filter(Boolean).join(" · ")),
    ),
    element("td.end", element("span.faint", ago(usedAt)), state),
  );
}

find("#session-filter").addEventListener("input", drawSessions);
