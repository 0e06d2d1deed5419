// The list of held calls. A press must reach the call that the person read, so new calls join at the end, and a
// finished one keeps its place while the pointer or the keyboard is in the list.
import { request } from "./api.js";
import { Card } from "./approval-card.js";
import { announce } from "./attention.js";
import { isLive } from "./connection.js";
import { find, isAttended, setText } from "./dom.js";
import { plural } from "./format.js";
import { heldCallsIn } from "./held-call.js";

const MAX_CARDS = 50;

const list = find("#approval-list");
const cards = new Map();
let waiting = [];

export async function loadApprovals() {
  waiting = heldCallsIn(await (await request("GET", "v1/approvals")).text());
  announce(waiting);
  drawApprovals();
}

/** Takes the stream's word of what became of a held call. */
export function noteOutcome(event) {
  if (["approved", "refused", "withdrawn"].includes(event.state)) cards.get(event.id)?.explain(event);
}

export function drawApprovals() {
  const ids = new Set(waiting.map(({ id }) => id));
  for (const [id, card] of cards) {
    if (ids.has(id)) continue;
    card.finish("No longer waiting");
    if (isAttended(list) || !(Date.now() > card.leavesAt)) continue;
    // Only a click can have left the focus here.
    if (card.node.contains(document.activeElement)) find("#approvals-title").focus({ preventScroll: true });
    card.node.remove();
    cards.delete(id);
  }
  for (const call of waiting) {
    if (!cards.has(call.id) && cards.size < MAX_CARDS)
      list.append(cards.set(call.id, new Card(call)).get(call.id).node);
    cards.get(call.id)?.update(call);
  }
  for (const card of cards.values()) card.measure();
  setText(find("#approvals-count"), summary());
  find("#approvals").classList.toggle("waiting", ids.size > 0);
}

function summary() {
  if (waiting.length === 0) return isLive() ? "No call is waiting" : "Checking…";
  const unseen = waiting.filter(({ id }) => !cards.has(id)).length;
  return `${plural(waiting.length, "call")} waiting${unseen > 0 ? `, ${unseen} not shown yet` : ""}`;
}
