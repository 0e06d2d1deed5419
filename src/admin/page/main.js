// Hands what the event stream says to the panels, and redraws what changes with the time.
import { drawActivity, noteDropped, noteHorizon, noteTiming, resetActivity } from "./activity.js";
import { get } from "./api.js";
import { drawApprovals, loadApprovals, noteOutcome } from "./approvals.js";
import { noteEnded } from "./call-details.js";
import { drawCalls, listCall, resetCalls } from "./calls.js";
import { loadConfig } from "./config.js";
import { drawConnection, noteLost, noteOpened, refresher } from "./connection.js";
import { closeDetails, drawDetails } from "./details.js";
import { find, setText } from "./dom.js";
import { number, setClock } from "./format.js";
import { loadSessions, noteUse } from "./known-sessions.js";
import { loadServers } from "./servers.js";
import { addToHistory } from "./session-details.js";
import { drawSessions } from "./sessions.js";
import { whenSignedIn } from "./sign-in.js";
import { follow } from "./stream.js";

const DRAW_MS = 500;
/** A stream can die without a word, so the page also asks what is waiting this often. */
const ASK_MS = 5000;
const PAST_CALLS = 2000;

let earlier;
const loadEarlier = refresher("earlier calls", async () => {
  const asked = earlier;
  const { entries } = await get(`v1/audit?count=${PAST_CALLS}`);
  if (asked !== earlier || asked.isLoaded) return;
  asked.isLoaded = true;
  if (entries.length === PAST_CALLS) noteHorizon(entries[0].time);
  // Later calls come on the stream.
  for (const entry of entries.filter(({ time }) => time < asked.before).reverse()) {
    listCall(entry, true);
    noteTiming(entry);
  }
});

const refreshApprovals = refresher("approvals", loadApprovals);
const refreshSessions = refresher("sessions", loadSessions);

const handlers = {
  hello({ version, time }) {
    setClock(time);
    setText(find("#version"), version);
    noteOpened();
    resetCalls();
    resetActivity();
    earlier = { before: time, isLoaded: false };
    void loadEarlier();
  },
  lost(why) {
    noteLost(why);
    drawApprovals();
  },
  call(entry) {
    for (const note of [listCall, noteTiming, noteUse, noteEnded, addToHistory]) note(entry);
  },
  approval(event) {
    noteOutcome(event);
    // The gateway's word that the list has changed can come seconds later.
    void handlers.approvals();
  },
  dropped: ({ calls }) => noteDropped(calls),
  load: ({ callsInFlight }) => setText(find("#figure-load"), number(callsInFlight)),
  approvals: () => refreshApprovals().then(draw),
  sessions: () => refreshSessions().then(draw),
  config: refresher("configuration", loadConfig),
  servers: refresher("servers", loadServers),
};

const isShown = () => !document.hidden && !find("#board").hidden;

function draw() {
  if (!isShown()) return;
  for (const each of [drawConnection, drawApprovals, drawActivity, drawSessions, drawCalls, drawDetails]) each();
}

function ask() {
  if (isShown()) void handlers.approvals();
}

setInterval(draw, DRAW_MS);
setInterval(ask, ASK_MS);
for (const listener of [ask, draw]) document.addEventListener("visibilitychange", listener);

whenSignedIn(() => follow((name, data) => handlers[name]?.(data)).finally(closeDetails));
