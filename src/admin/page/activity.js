// The figures and charts of the last five minutes.
import { drawBars, drawLines } from "./chart.js";
import { find, setText } from "./dom.js";
import { duration, kindOf, now, number, timeOfDay } from "./format.js";

const SLOT_MS = 5000;
const SLOTS = 60;
const MAX_SAMPLES = 200;

/** By the number of their five seconds since 1970. */
const slots = new Map();
const emptySlot = () => ({ succeeded: 0, failed: 0, refused: 0, unseen: 0, timed: 0, samples: [] });

/** The time before which calls are not known. */
let knownSince = 0;

export function resetActivity() {
  slots.clear();
  knownSince = 0;
}

export function noteHorizon(time) {
  knownSince = Date.parse(time);
}

function slotAt(ms) {
  const index = Math.floor(ms / SLOT_MS);
  if (!slots.has(index)) {
    for (const old of slots.keys()) if (old <= now() / SLOT_MS - SLOTS - 1) slots.delete(old);
    slots.set(index, emptySlot());
  }
  return slots.get(index);
}

export function noteTiming(entry) {
  const slot = slotAt(Date.parse(entry.time));
  slot[kindOf(entry)]++;
  // A refused call never ran, and an approved one's time is mostly a person's.
  if (entry.decision === "deny" || entry.approvedBy) return;
  // Once the sample is full, each call has the same chance of being in it.
  const place = slot.timed++ < MAX_SAMPLES ? slot.samples.length : Math.floor(Math.random() * slot.timed);
  if (place < MAX_SAMPLES) slot.samples[place] = entry.durationMs;
}

/** For calls that the gateway left out because the page had fallen behind. */
export function noteDropped(calls) {
  slotAt(now()).unseen += calls;
}

/** The median and 95th percentile of some slots' calls, or nothing if they have none. */
function percentiles(some) {
  const weighted = some
    .flatMap(({ samples, timed }) => samples.map((ms) => ({ ms, weight: timed / samples.length })))
    .sort((a, b) => a.ms - b.ms);
  const total = some.reduce((sum, { timed }) => sum + timed, 0);
  const at = (share) => {
    let below = 0;
    return weighted.find(({ weight }) => (below += weight) >= share * total)?.ms;
  };
  return { median: at(0.5), slow: at(0.95) };
}

export function drawActivity() {
  const first = Math.floor(now() / SLOT_MS) - SLOTS + 1;
  const shown = Array.from({ length: SLOTS }, (_, index) => slots.get(first + index) ?? emptySlot());
  setText(
    find("#activity-span"),
    knownSince > first * SLOT_MS ? `Since ${timeOfDay(knownSince)}` : "The last five minutes",
  );
  const kinds = ["succeeded", "failed", "refused", "unseen"];
  const [succeeded, failed, refused, unseen] = kinds.map((kind) => shown.reduce((sum, slot) => sum + slot[kind], 0));
  const calls = succeeded + failed + refused + unseen;
  for (const [name, count] of Object.entries({ calls, failed, refused }))
    setText(find(`#figure-${name}`), number(count));
  const [median, slow] = Object.values(percentiles(shown)).map((ms) => (ms === undefined ? "–" : duration(ms)));
  setText(find("#figure-median"), median);
  setText(find("#figure-slow"), slow);

  const rates = shown.map((slot) => Object.fromEntries(kinds.map((kind) => [kind, (slot[kind] * 1000) / SLOT_MS])));
  drawBars(find("#rate-chart"), rates, number, `Calls a second. ${number(calls)} calls in the last five minutes.`);
  const latencies = shown.map((slot) => percentiles([slot]));
  drawLines(find("#latency-chart"), latencies, duration, `Latency. Median ${median}, 95th percentile ${slow}.`);
}
