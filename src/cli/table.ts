import { printable } from "../telemetry/printable.js";

export type Cell = string | number | null | undefined;

/** Aligned columns. What the cells hold comes from agents and servers, so none of it may steer the terminal. */
export function table(rows: readonly (readonly Cell[])[], indent = ""): string {
  const texts = rows.map((row) => row.map((cell) => printable(String(cell ?? "-"))));
  const widths: number[] = [];
  for (const row of texts)
    for (const [column, text] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, text.length);
  const lineOf = (row: string[]): string =>
    row.map((text, column) => (column === row.length - 1 ? text : text.padEnd(widths[column] ?? 0))).join("  ");
  return texts.map((row) => `${indent}${lineOf(row).trimEnd()}\n`).join("");
}
