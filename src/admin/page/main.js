// Signs in, follows the event stream, and hands what it hears to the panels.
import { drawActivity, noteDropped, noteHorizon, noteTiming, resetActivity } from "./activity.js";
import { Api } from "./api.js";
import { loadApprovals } from "./approvals.js";
import { drawCalls, listCall, resetCalls } from "./calls.js";
import { find, setText } from "./dom.js";
import { number, setClock } from "./format.js";
import { loadServers } from "./servers.js";
import { drawSessions, loadSessions, noteUse } from "./sessions.js";

const TOKEN_KEY = "workgate-token";
const RETRY_MS = 2000;
const DRAW_MS = 500;
const PAST_CALLS = 2000;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
/** What is wrong now, by where it was noticed. */
const problems = new Map();

function report(source, problem) {
  if (problem) problems.set(source, problem);
  else problems.delete(source);
  const text = problems.get("stream") ?? [...problems.values()][0] ?? "";
  setText(find("#problem"), text);
  find("#problem").hidden = text === "";
}

/** A browser can be set to refuse storage. The token then lasts until the page is reloaded. */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

function show(view) {
  find("#sign-in").hidden = view !== "sign-in";
  for (const id of ["#board", "#sign-out", "#connection"]) find(id).hidden = view !== "board";
}

function askForToken(why = "") {
  withStorage((storage) => storage.removeItem(TOKEN_KEY));
  report("stream");
  show("sign-in");
  setText(find("#sign-in-error"), why);
  find("#token").focus();
}

function setLive(isLive) {
  setText(find("#connection"), isLive ? "Live" : "Reconnecting");
  find("#connection").className = `pill ${isLive ? "good" : "bad"}`;
  find("#board").classList.toggle("stale", !isLive);
}

/** Gives a function that asks for `load` to run. Runs never overlap, and one that fails is tried again. */
function refresher(what, load) {
  let [wanted, busy] = [false, false];
  return async () => {
    wanted = true;
    if (busy) return;
    for (busy = true; wanted; ) {
      wanted = false;
      try {
        await load();
        report(what);
      } catch (error) {
        report(what, error.status === 401 ? "" : `The ${what} could not be loaded. ${error.message}`);
        wanted ||= error.status !== 401;
        await sleep(RETRY_MS);
      }
    }
    busy = false;
  };
}

function handlersFor(api) {
  let earlier;
  const loadEarlier = refresher("earlier calls", async () => {
    const asked = earlier;
    const { entries } = await api.json(`v1/audit?count=${PAST_CALLS}`);
    if (asked !== earlier || asked.isLoaded) return;
    asked.isLoaded = true;
    if (entries.length === PAST_CALLS) noteHorizon(entries[0].time);
    // Later calls come on the stream.
    for (const entry of entries.filter(({ time }) => time < asked.before).reverse()) {
      listCall(entry, true);
      noteTiming(entry);
    }
  });
  return {
    hello({ version, time }) {
      withStorage((storage) => storage.setItem(TOKEN_KEY, api.token));
      setClock(time);
      setText(find("#version"), version);
      report("stream");
      setLive(true);
      show("board");
      resetCalls();
      resetActivity();
      earlier = { before: time, isLoaded: false };
      void loadEarlier();
    },
    call(entry) {
      listCall(entry);
      noteTiming(entry);
      noteUse(entry);
    },
    dropped: ({ calls }) => noteDropped(calls),
    load: ({ callsInFlight }) => setText(find("#figure-load"), number(callsInFlight)),
    approvals: refresher("approvals", () => loadApprovals(api)),
    sessions: refresher("sessions", () => loadSessions(api)),
    servers: refresher("servers", () => loadServers(api)),
  };
}

let signIns = 0;

async function signIn(token) {
  const own = ++signIns;
  if (!/^[!-~]+$/.test(token)) return askForToken("That is not a token. Paste it without spaces or quotes.");
  const api = new Api(token);
  const handlers = handlersFor(api);
  while (own === signIns) {
    const error = await api.follow((name, data) => handlers[name]?.(data)).catch((failure) => failure);
    if (own !== signIns) return;
    if (error?.status === 401) return askForToken("The gateway did not accept that token.");
    if (error?.status === 403) return askForToken(error.message);
    setLive(false);
    report("stream", `${error?.message ?? "The gateway closed the connection."} Trying again…`);
    await sleep(RETRY_MS);
  }
}

/** Takes the token out of the address, where it could be seen or bookmarked. */
function takeLinkedToken() {
  const given = /^#token=(.*)$/s.exec(location.hash)?.[1];
  if (given === undefined) return undefined;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    return decodeURIComponent(given);
  } catch {
    return given;
  }
}

find("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  void signIn(find("#token").value.trim());
  find("#token").value = "";
});
find("#sign-out").addEventListener("click", () => {
  withStorage((storage) => storage.removeItem(TOKEN_KEY));
  location.reload();
});
addEventListener("hashchange", () => {
  const token = takeLinkedToken();
  if (token === undefined) return;
  if (find("#board").hidden) return void signIn(token);
  withStorage((storage) => storage.setItem(TOKEN_KEY, token));
  location.reload();
});
setInterval(() => {
  if (!document.hidden && !find("#board").hidden) for (const draw of [drawActivity, drawCalls, drawSessions]) draw();
}, DRAW_MS);

const token = takeLinkedToken() ?? withStorage((storage) => storage.getItem(TOKEN_KEY));
if (token) void signIn(token);
else askForToken();
