// A press must reach the call that the person read. So new calls join at the end, a finished one keeps its place while
// the pointer or the keyboard is in the list, and buttons that have just appeared or moved wait a moment.
import { element, find, setText } from "./dom.js";
import { plural } from "./format.js";
import { describeCall, heldCallsIn } from "./held-call.js";

const MOST_CARDS = 50;
const SETTLE_MS = 700;
const LINGER_MS = 2000;
const TIDY_MS = 250;

const list = find("#approval-list");
const cards = new Map();
let waiting = [];
let api;

class Card {
  /** When it was decided, or found to be gone. */
  finishedAt;
  isSending = false;
  isSettled = false;

  constructor(call) {
    this.id = call.id;
    this.status = element("p.status");
    this.status.setAttribute("role", "status");
    this.buttons = [this.button("button", "Deny", false), this.button("button.primary", "Approve", true)];
    this.node = element("li", describeCall(call), element("div.actions", element("div", ...this.buttons), this.status));
    this.node.setAttribute("aria-label", this.node.querySelector("h3").textContent);
  }

  get isReady() {
    return this.isSettled && !this.isSending && this.finishedAt === undefined;
  }

  button(name, label, approve) {
    const button = element(name, label);
    button.addEventListener("click", () => void this.decide(approve));
    return button;
  }

  async decide(approve) {
    this.measure();
    if (!this.isReady) return;
    this.isSending = true;
    this.show("");
    const error = await api.request(`v1/approvals/${encodeURIComponent(this.id)}`, { approve }).then(
      () => undefined,
      (failure) => failure,
    );
    this.isSending = false;
    if (!error) this.finish(approve ? "Approved" : "Denied");
    else if (error.status === 404) this.finish("No longer waiting");
    else this.show(`${error.message} Try again.`);
  }

  finish(text) {
    if (this.finishedAt !== undefined || this.isSending) return;
    this.finishedAt = Date.now();
    this.node.classList.add("finished");
    this.show(text);
  }

  /** `disabled` would throw the focus out. */
  show(text = this.status.textContent) {
    setText(this.status, text);
    for (const button of this.buttons) button.setAttribute("aria-disabled", !this.isReady);
  }

  measure() {
    const shown = this.node.querySelector(".arguments");
    this.node.classList.toggle("long", shown.scrollHeight > shown.clientHeight);
    const top = Math.round(this.node.getBoundingClientRect().top + scrollY);
    if (top === this.top) return;
    this.top = top;
    const settle = (isSettled) => {
      this.isSettled = isSettled;
      this.show();
    };
    settle(false);
    clearTimeout(this.timer);
    this.timer = setTimeout(settle, SETTLE_MS, true);
  }
}

export async function loadApprovals(given) {
  api = given;
  waiting = heldCallsIn(await (await api.request("v1/approvals")).text());
  tidy();
}

function tidy() {
  if (!api) return;
  const ids = new Set(waiting.map(({ id }) => id));
  // After a tap, `:hover` stays true for good.
  const isPointedAt = list.matches(":hover") && !matchMedia("(hover: none)").matches;
  const isAttended = isPointedAt || list.querySelector(":focus-visible") !== null;
  for (const [id, card] of cards) {
    if (ids.has(id)) continue;
    card.finish("No longer waiting");
    if (isAttended || !(Date.now() - card.finishedAt > LINGER_MS)) continue;
    // Only a click can have left the focus here.
    if (card.node.contains(document.activeElement)) find("#approvals-title").focus({ preventScroll: true });
    card.node.remove();
    cards.delete(id);
  }
  for (const call of waiting) {
    if (cards.has(call.id) || cards.size >= MOST_CARDS) continue;
    cards.set(call.id, new Card(call));
    list.append(cards.get(call.id).node);
  }
  for (const card of cards.values()) card.measure();

  const unseen = waiting.filter(({ id }) => !cards.has(id)).length;
  const summary = `${plural(ids.size, "call")} waiting${unseen > 0 ? `, ${unseen} not shown yet` : ""}`;
  setText(find("#approvals-count"), ids.size > 0 ? summary : "No call is waiting");
  find("#approvals").classList.toggle("waiting", ids.size > 0);
  document.title = ids.size > 0 ? `(${ids.size}) workgate` : "workgate";
}

setInterval(tidy, TIDY_MS);
