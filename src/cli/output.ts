import { printable } from "../telemetry/printable.js";

export type Cell = string | number | null | undefined;

/**
 * Aligned columns. The cells come from agents and servers, so control characters are escaped.
 * A table that is printed in parts passes the same `widths` for each.
 */
export function table(rows: readonly (readonly Cell[])[], indent = "", widths: number[] = []): string {
  const texts = rows.map((row) => row.map((cell) => printable(String(cell ?? "-"))));
  for (const row of texts)
    for (const [column, text] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, text.length);
  const lineOf = (row: string[]): string =>
    row.map((text, column) => (column === row.length - 1 ? text : text.padEnd(widths[column] ?? 0))).join("  ");
  return texts.map((row) => `${indent}${lineOf(row).trimEnd()}\n`).join("");
}

/** Writes to stdout, and gives the exit status of a command that has succeeded. */
export function print(text: string): number {
  process.stdout.write(text);
  return 0;
}

/** Joins lines that may hold others' text. Those that are not strings are left out. */
export function printableLines(lines: readonly (string | false | undefined)[]): string {
  return lines.map((line) => (typeof line === "string" ? `${printable(line)}\n` : "")).join("");
}

export function printParagraph(lines: readonly (string | false | undefined)[]): void {
  const text = printableLines(lines);
  if (text !== "") print(`${text}\n`);
}
