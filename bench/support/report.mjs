import { median } from "./measuring.mjs";

const figure = (value) => Number(value.toPrecision(3)).toLocaleString("en");

/** Prints figures and judges them against their bounds. A missed bound makes the exit status 1. */
export class Report {
  /** What the chart shows: `{ title, unit, medians }`. */
  panels = [];

  /** Prints the median and range of each subject's samples, and gives the medians. */
  samples(title, unit, samples, { charted = false } = {}) {
    console.log(`\n${title}, ${unit}: median (least to most)`);
    for (const [name, values] of Object.entries(samples)) {
      console.log(
        `  ${name.padEnd(28)} ${figure(median(values)).padStart(8)}  (${figure(Math.min(...values))} to ${figure(Math.max(...values))})`,
      );
    }
    const medians = Object.fromEntries(Object.entries(samples).map(([name, values]) => [name, median(values)]));
    if (charted) this.panels.push({ title, unit, medians });
    return medians;
  }

  bound(what, value, most) {
    console.log(`  ${value <= most ? "ok  " : "MISS"} ${what}: ${figure(value)}, at most ${most}`);
    if (!(value <= most)) process.exitCode = 1;
  }

  /** Bars on a white card, which reads the same on a light and a dark page. */
  chart() {
    const [width, left, row, longest] = [750, 200, 24, 450];
    const parts = [];
    let y = 12;
    for (const { title, unit, medians } of this.panels) {
      parts.push(`<text x="16" y="${(y += 22)}" font-weight="600">${title}, ${unit} (lower is better)</text>`);
      y += 8;
      for (const [name, value] of Object.entries(medians)) {
        const length = Math.max(1, Math.round((longest * value) / Math.max(...Object.values(medians))));
        parts.push(
          `<text x="${left - 8}" y="${y + 14}" text-anchor="end">${name}</text>`,
          `<rect x="${left}" y="${y + 1}" width="${length}" height="18" rx="3" fill="${name.startsWith("workgate") ? "#2563eb" : "#a1a8b3"}"/>`,
          `<text x="${left + length + 6}" y="${y + 14}">${figure(value)}</text>`,
        );
        y += row;
      }
      y += 6;
    }
    const frame = `viewBox="0 0 ${width} ${y + 10}" width="${width}" font-family="system-ui, sans-serif" font-size="13" fill="#1f2430"`;
    const card = `<title>workgate against a bare relay and two other gateways</title>\n<rect width="100%" height="100%" rx="8" fill="#fff"/>`;
    return `<svg xmlns="http://www.w3.org/2000/svg" ${frame}>\n${card}\n${parts.join("\n")}\n</svg>\n`;
  }
}
