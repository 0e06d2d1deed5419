import { median } from "./measuring.mjs";

const rounded = (value) => Number(value.toPrecision(3));
export const figure = (value) => rounded(value).toLocaleString("en");
export const spreadText = ([middle, least, most]) =>
  least === most ? figure(middle) : `${figure(middle)} (${figure(least)} to ${figure(most)})`;

/** Prints figures and judges them against their bounds. A missed bound makes the exit status 1. */
export class Report {
  panels = [];
  rows = [];

  /** Prints the median and range of each subject's samples, and gives the medians. */
  samples(title, unit, samples, { charted = false } = {}) {
    const subjects = {};
    console.log(`\n${title}, ${unit}: median (least to most)`);
    for (const [name, values] of Object.entries(samples)) {
      subjects[name] = [median(values), Math.min(...values), Math.max(...values)].map(rounded);
      console.log(`  ${name.padEnd(28)} ${spreadText(subjects[name])}`);
    }
    this.panels.push({ title, unit, subjects, charted });
    return Object.fromEntries(Object.entries(samples).map(([name, values]) => [name, median(values)]));
  }

  /** `measure` becomes a row of docs/performance.md, word for word. */
  bound(measure, value, most, unit = "times") {
    const holds = value <= most;
    console.log(`  ${holds ? "ok  " : "MISS"} ${measure}: ${figure(value)} ${unit}, at most ${most}`);
    this.rows.push({ measure, value: rounded(value), most, unit, holds });
    if (!holds) process.exitCode = 1;
  }
}
