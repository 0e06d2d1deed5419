let skewMs = 0;

/** The time by the gateway's clock, which need not agree with the browser's. */
export const now = () => Date.now() + skewMs;

export function setClock(time) {
  skewMs = Date.parse(time) - Date.now();
}

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 2 });

export const plural = (count, noun, many = `${noun}s`) => `${number(count)} ${count === 1 ? noun : many}`;

export function duration(ms) {
  const [size, unit] = ms < 1000 ? [1, "ms"] : ms < 120_000 ? [1000, "s"] : [60_000, "min"];
  return `${Number((ms / size).toFixed(ms / size < 10 ? 1 : 0))} ${unit}`;
}

export function ago(time) {
  const minutes = Math.floor((now() - Date.parse(time)) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 2880 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / 1440)} days ago`;
}

export function timeOfDay(time) {
  return new Date(time).toTimeString().slice(0, 8);
}

export const dateAndTime = (time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });

/** A span of time as a clock shows it, such as `4:07`. */
export function clock(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const [hours, ...rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  return (hours > 0 ? [hours, ...rest] : rest).map((part, index) => String(part).padStart(index && 2, "0")).join(":");
}

export const since = (time) => clock(now() - Date.parse(time));

/** Sorts a line of the audit into `succeeded`, `failed` or `refused`. */
export function kindOf({ decision, code }) {
  if (decision === "deny") return "refused";
  return code === null || code === "input_required" ? "succeeded" : "failed";
}
