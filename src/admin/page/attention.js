// Makes a held call noticed: in the bar that never scrolls away, in the tab's title, and by a notification.
import { printable } from "../../telemetry/printable.js";
import { closeDetails } from "./details.js";
import { find, setText } from "./dom.js";
import { number } from "./format.js";
import { nameOf, sessionOf } from "./known-sessions.js";

const MAX_NOTIFICATIONS = 3;

/** The calls that have been announced, each with its notification if it got one. */
const announced = new Map();

export function announce(waiting) {
  document.title = waiting.length > 0 ? `(${waiting.length}) workgate` : "workgate";
  setText(find("#waiting"), `${number(waiting.length)} waiting`);
  find("#waiting").hidden = waiting.length === 0;

  const ids = new Set(waiting.map(({ id }) => id));
  for (const [id, notification] of announced) {
    if (ids.has(id)) continue;
    notification?.close();
    announced.delete(id);
  }
  for (const call of waiting) if (!announced.has(call.id)) announced.set(call.id, notify(call));
}

/** It leaves the arguments out, since a notification can show on a locked screen. */
function notify(call) {
  if (globalThis.Notification?.permission !== "granted" || document.hasFocus()) return undefined;
  if ([...announced.values()].filter(Boolean).length >= MAX_NOTIFICATIONS) return undefined;
  const body = printable(`${nameOf(sessionOf(call))}: ${call.tool}`);
  try {
    // With a tag, the browser shows one notification however many tabs raise it.
    const notification = new Notification("A call is waiting for your approval", { body, tag: call.id });
    notification.addEventListener("click", () => {
      window.focus();
      goToApprovals();
    });
    return notification;
  } catch {
    // Browsers on phones let only a service worker raise one.
    return undefined;
  }
}

function goToApprovals() {
  closeDetails();
  scrollTo(0, 0);
  find("#approvals-title").focus();
}

function offerNotifications() {
  find("#notify").hidden = globalThis.Notification?.permission !== "default";
}

find("#waiting").addEventListener("click", goToApprovals);
find("#notify").addEventListener("click", () => void Notification.requestPermission().then(offerNotifications));
offerNotifications();
