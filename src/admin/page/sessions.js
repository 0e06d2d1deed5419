import { element, find, showRows } from "./dom.js";
import { ago, number } from "./format.js";

const PAGE = 1000;
const MOST_ROWS = 100;

let sessions;
let hasMore = false;
/** The latest call of each session that has made one, the latest last. */
const lastCalls = new Map();

export async function loadSessions(api) {
  const page = await api.json(`v1/sessions?limit=${PAGE}`);
  [sessions, hasMore] = [page.sessions, page.nextCursor !== undefined];
  drawSessions();
}

export function noteUse(entry) {
  if (entry.session === null) return;
  lastCalls.delete(entry.session);
  lastCalls.set(entry.session, entry);
  if (lastCalls.size > PAGE) lastCalls.delete(lastCalls.keys().next().value);
}

export function drawSessions() {
  if (!sessions) return;
  const wanted = find("#session-filter").value.trim().toLowerCase();
  const matching = [...sessions, ...beyondThePage()]
    .filter(({ id, workingDir, profile }) => [id, workingDir, profile].join("\n").toLowerCase().includes(wanted))
    .map((session) => ({ ...session, usedAt: later(session.usedAt, lastCalls.get(session.id)?.time) }))
    // Those in use keep their order, rather than leapfrog with every call.
    .sort((a, b) => (ago(a.usedAt) === ago(b.usedAt) ? a.id.localeCompare(b.id) : b.usedAt.localeCompare(a.usedAt)));
  const count = sessions.length === 0 ? "" : `${number(sessions.length)}${hasMore ? "+" : ""}`;
  showRows("#sessions", matching.slice(0, MOST_ROWS).map(rowOf), count, noteOn(matching));
}

const later = (one, other = "") => (one > other ? one : other);

/** With more sessions than one page holds, the busy ones are known from their calls. */
function beyondThePage() {
  if (!hasMore) return [];
  const listed = new Set(sessions.map(({ id }) => id));
  return [...lastCalls.values()]
    .filter(({ session }) => !listed.has(session))
    .map(({ session, workingDir, time }) => ({ id: session, workingDir, root: workingDir, usedAt: time }));
}

function noteOn(matching) {
  if (sessions.length === 0) return "No sessions yet. One appears when an agent connects, or when a host makes it.";
  if (hasMore)
    return `These are among the first ${number(PAGE)}, or have just made a call. /v1/sessions lists them all.`;
  if (matching.length === 0) return "No session matches the filter.";
  return matching.length > MOST_ROWS ? `And ${number(matching.length - MOST_ROWS)} more. Filter to find them.` : "";
}

function rowOf({ id, pinned, profile, root, workingDir, usedAt }) {
  const tags = [pinned && "pinned", profile].filter(Boolean).map((tag) => element("span.tag", tag));
  return element(
    "tr",
    element("td", element("span.name", id), ...tags),
    element(
      "td",
      workingDir === null ? element("span.pill.warn", "not set") : element("span.mono", workingDir),
      root && root !== workingDir && element("div.faint", "in ", element("span.mono", root)),
    ),
    element("td.end.faint", ago(usedAt)),
  );
}

find("#session-filter").addEventListener("input", drawSessions);
