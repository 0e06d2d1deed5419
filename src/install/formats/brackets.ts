// Members between brackets, with commas: JSON's objects and lists, YAML's flow style, and TOML's inline tables.
import { insertAt, linesOf, type Span, splice } from "./editor.js";

/** The span includes both brackets. */
export interface Brackets extends Span {
  readonly members: readonly Span[];
}

/** Adds a member on the line of the last one. */
export function appendInline(text: string, { start, members }: Brackets, member: string): string {
  const last = members.at(-1);
  return last ? insertAt(text, last.end, `, ${member}`) : insertAt(text, start + 1, member);
}

/** Adds a member on lines of its own, below any comment. It gets a comma after it only if the last one had one. */
export function appendLines(text: string, brackets: Brackets, member: string, indent: string): string {
  const last = brackets.members.at(-1);
  const hasTrailingComma = last !== undefined && commaAfter(text, last) !== undefined;
  const offset = text.slice(0, brackets.end - 1).trimEnd().length;
  const closing = text.slice(offset, brackets.end).includes("\n") ? "" : `\n${indentAt(text, brackets.start)}`;
  const added = insertAt(text, offset, `\n${indent}${member}${hasTrailingComma ? "," : ""}${closing}`);
  return last && !hasTrailingComma ? insertAt(added, last.end, ",") : added;
}

/** Takes out a member and one comma. The comments around it stay. */
export function removeMember(text: string, brackets: Brackets, index: number): string {
  const member = brackets.members[index] as Span;
  const inside = { start: brackets.start + 1, end: brackets.end - 1 };
  const rest = text.slice(inside.start, member.start) + text.slice(member.end, inside.end);
  if (/^[\s,]*$/.test(rest)) return splice(text, inside);
  const own = commaAfter(text, member);
  if (own) return cut(cut(text, own), member);
  const previous = brackets.members[index - 1];
  const comma = previous && commaAfter(text, previous);
  return comma ? cut(cut(text, member), comma) : cut(text, member);
}

export function indentAt(text: string, offset: number): string {
  return /^[ \t]*/.exec(text.slice(linesOf(text, { start: offset, end: offset }).start, offset))?.[0] ?? "";
}

function commaAfter(text: string, { end }: Span): Span | undefined {
  const start = end + (/^(?:\s+|\/\/.*|#.*|\/\*[^]*?\*\/)*/.exec(text.slice(end))?.[0].length ?? 0);
  return text[start] === "," ? { start, end: start + 1 } : undefined;
}

/** A line that the cut leaves blank goes too. */
function cut(text: string, span: Span): string {
  const lines = linesOf(text, span);
  const isAlone = (text.slice(lines.start, span.start) + text.slice(span.end, lines.end)).trim() === "";
  return splice(text, isAlone ? lines : span);
}
