// Writes a run's figures into docs/performance.md and its chart. Parts that did not run keep theirs.
import fs from "node:fs";
import { figure, spreadText } from "./report.mjs";

const [PAGE, CHART] = ["md", "svg"].map((type) => new URL(`../../docs/performance.${type}`, import.meta.url));

export function publishTables(part, { rows, panels }, machine) {
  const bounds = rows.map(({ measure, value, most, unit, holds }) => [
    measure,
    `${figure(value)} ${unit}${holds ? "" : " (**missed**)"}`,
    most.toLocaleString("en"),
  ]);
  const figures = panels.flatMap(({ title, unit, subjects }) =>
    Object.entries(subjects).map(([name, spread], index) => [
      index ? "" : `${title}, ${unit}`,
      name,
      spreadText(spread),
    ]),
  );
  const block = [
    `<!-- bench: ${part} -->`,
    ...table(["Measure", "Measured", "At most"], bounds),
    ...table(["Measure", "Of", "Median (least to most)"], figures),
    `From \`npm run bench -- ${part}\`, on ${machine}.`,
    "<!-- end -->",
  ];
  const [page, place] = [fs.readFileSync(PAGE, "utf8"), new RegExp(`<!-- bench: ${part} -->.*?<!-- end -->`, "s")];
  if (!place.test(page)) throw new Error(`Add <!-- bench: ${part} --> and <!-- end --> to docs/performance.md.`);
  fs.writeFileSync(
    PAGE,
    page.replace(place, () => block.join("\n\n")),
  );
}

export function publishChart(reports) {
  fs.writeFileSync(CHART, chartOf(reports.flatMap(({ panels }) => panels.filter(({ charted }) => charted))));
}

function table(heads, rows) {
  const lines = [heads, heads.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`);
  return rows.length > 0 ? [lines.join("\n")] : [];
}

/** Bars on a white card, which reads the same on a light and a dark page. */
function chartOf(panels) {
  const [width, left, row, longest] = [750, 200, 24, 450];
  const parts = [];
  let y = 12;
  for (const { title, unit, subjects } of panels) {
    parts.push(`<text x="16" y="${(y += 22)}" font-weight="600">${title}, ${unit} (lower is better)</text>`);
    y += 8;
    const medians = Object.fromEntries(Object.entries(subjects).map(([name, [middle]]) => [name, middle]));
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
