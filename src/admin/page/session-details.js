// One session: what it is running, what it has done, and the button that stops it.
import { attempt, get, waitToRetry } from "./api.js";
import { openCall } from "./call-details.js";
import { callRow, keyOf } from "./call-row.js";
import { drawDetails, isShowing, openDetails } from "./details.js";
import { button, element, facts, keyed } from "./dom.js";
import { ago, dateAndTime } from "./format.js";
import { isOfAnother, nameOf, runningCalls, sessionOf } from "./known-sessions.js";

const MAX_HISTORY = 100;

/** The session that was opened last. `session` is null once it is known to have ended. */
let shown;

export function openSession(id) {
  const state = (shown = { id, route: `v1/sessions/${encodeURIComponent(id)}`, history: [] });
  const view = () => describe(state);
  openDetails(view);
  void keepLoaded(state, view);
}

export function addToHistory(entry) {
  if (entry.session === shown?.id) merge(shown, [entry]);
}

function merge(state, entries) {
  const byKey = new Map([...entries, ...state.history].map((entry) => [keyOf(entry), entry]));
  state.history = [...byKey.values()].sort((a, b) => Date.parse(b.time) - Date.parse(a.time)).slice(0, MAX_HISTORY);
}

async function keepLoaded(state, view) {
  while (isShowing(view)) {
    try {
      state.session = await get(state.route).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
      state.lastSeen = state.session ?? state.lastSeen;
      if (!state.hasHistory)
        merge(state, (await get(`v1/audit?count=${MAX_HISTORY}&session=${encodeURIComponent(state.id)}`)).entries);
      Object.assign(state, { hasHistory: true, loadError: undefined });
    } catch (error) {
      state.loadError = error.message;
    }
    drawDetails();
    await waitToRetry();
  }
}

function describe(state) {
  const { id, session, history, hasHistory, loadError } = state;
  const others = history.filter((call) => state.lastSeen && isOfAnother(call, state.lastSeen));
  const calls = [...runningCalls(session ? [session] : []), ...history.filter((call) => !others.includes(call))];
  return {
    title: nameOf(state.lastSeen ?? sessionOf(history[0] ?? { session: id })),
    nodes: [
      loadError && element("p.error", loadError),
      session === null && element("p.faint", "This session has ended."),
      ...(session ? [summaryOf(session), stopControl(state), processesOf(session), portsOf(session)] : []),
      section(
        history.length - others.length < MAX_HISTORY ? "History" : `The latest ${MAX_HISTORY} calls`,
        tableOf(calls),
        hasHistory ? "This gateway's audit has no call of it." : "Loading…",
      ),
      others.length > 0 && section("Other sessions with this id", tableOf(others)),
    ],
  };
}

function tableOf(calls) {
  const rows = calls.map((call) => callRow(call, (chosen) => openCall(chosen, openSession)));
  return rows.length > 0 && keyed("table", element("table.calls", keyed("rows", element("tbody", ...rows))));
}

function section(heading, content, otherwise) {
  return keyed(heading, element("section", element("h3", heading), content || element("p.faint", otherwise)));
}

function summaryOf({ id, connected, pinned, profile, parent, branch, root, workingDir, createdAt, usedAt, expiresAt }) {
  return facts("dl.sheet", {
    State: element(connected ? "span.pill.good" : "span.pill.quiet", connected ? "connected" : "not connected"),
    Directory: element("span.mono", workingDir ?? "not set"),
    Root: root !== workingDir && element("span.mono", root),
    Branch: branch && element("span.mono", branch),
    Id: element("span", element("span.mono", id), " ", pinned && element("span.tag", "pinned")),
    Profile: profile,
    Parent: parent && button("button.link", parent, () => openSession(parent)),
    Started: dateAndTime(createdAt),
    "Last used": ago(usedAt),
    Expires: expiresAt && dateAndTime(expiresAt),
  });
}

function processesOf({ processes }) {
  const items = processes.map(({ pid, command }) => element("li.mono", element("span.faint", `${pid}  `), command));
  return section("Processes", items.length > 0 && element("ul.block", ...items), "None.");
}

function portsOf({ ports }) {
  const items = ports.map(({ port, url }) => {
    const link = Object.assign(element("a", url), { href: url, target: "_blank", rel: "noreferrer" });
    return element("li.mono", `${port} → `, link);
  });
  return section("Ports", items.length > 0 && element("ul.block", ...items), "None.");
}

/** Stopping cannot be undone, so it takes a second press, in another place. */
function stopControl(state) {
  const change = (fields) => {
    Object.assign(state, fields);
    drawDetails();
  };
  async function stop() {
    const error = await attempt("DELETE", state.route);
    change(error && error.status !== 404 ? { stopError: error.message } : { session: null });
  }
  const { isConfirming, stopError, session } = state;
  const toggle = button("button", "Stop session…", () => change({ isConfirming: !state.isConfirming }));
  const effect = `This ends its calls and processes${session.pinned ? ", and its token stops working" : ""}.`;
  const question = element("div.confirm", element("p", effect), button("button.danger", "Stop it", stop));
  return keyed(
    "stop",
    element("section", toggle, isConfirming && question, stopError && element("p.error", stopError)),
  );
}
