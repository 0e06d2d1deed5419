// Knows whether what the page shows is current, and says so. An open stream is not enough, since it only says what to
// load again.
import { sleep, waitToRetry } from "./api.js";
import { find, setText } from "./dom.js";

/** How long a list may take to load before the page admits that it is behind. */
const GRACE_MS = 1000;

/** What is wrong now, by where it was noticed. */
const problems = new Map();
/** Each list's `loadedAt`, when its last good request began, and `wantedAt`, since when it has needed another. */
const lists = new Map();
let openedAt;

export function report(source, problem) {
  if (problem) problems.set(source, problem);
  else problems.delete(source);
  const text = problems.get("stream") ?? [...problems.values()][0] ?? "";
  setText(find("#problem"), text);
  find("#problem").hidden = text === "";
}

export function noteOpened() {
  openedAt = performance.now();
  report("stream");
}

export function noteLost(why) {
  openedAt = undefined;
  if (why) report("stream", `${why} Trying again…`);
  drawConnection();
}

export function isLive() {
  const { loadedAt, wantedAt } = lists.get("approvals");
  return loadedAt >= openedAt && !(performance.now() - wantedAt > GRACE_MS);
}

export function drawConnection() {
  const isDown = problems.has("stream");
  const [text, tone] = isLive() ? ["Live", "good"] : isDown ? ["Reconnecting", "bad"] : ["Updating", "warn"];
  setText(find("#connection"), text);
  find("#connection").className = `pill ${tone}`;
  find("#board").classList.toggle("stale", isDown);
}

/** Gives a function that asks for `load` to run. Runs never overlap, and one that fails is tried again. */
export function refresher(what, load) {
  const list = {};
  lists.set(what, list);
  let wantedAgainAt;
  return async () => {
    if (list.wantedAt !== undefined) return void (wantedAgainAt ??= performance.now());
    list.wantedAt = performance.now();
    while (list.wantedAt !== undefined) {
      const began = performance.now();
      wantedAgainAt = undefined;
      try {
        await load();
        Object.assign(list, { loadedAt: began, wantedAt: wantedAgainAt });
        report(what);
        // A list that is slow to make and always changing must not take all of the gateway's time.
        if (list.wantedAt !== undefined) await sleep(performance.now() - began);
      } catch (error) {
        // The stream is refused too, and asks for the token.
        if (error.status === 401) return void Object.assign(list, { loadedAt: undefined, wantedAt: undefined });
        report(what, `The ${what} could not be loaded. ${error.message}`);
        await waitToRetry();
      }
    }
  };
}
