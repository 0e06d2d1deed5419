import type { Node } from "jsonc-parser";
import { jsoncNodeAt } from "../../config/jsonc.js";
import { JSON_TOKENS } from "../../config/saved-text.js";
import { appendInline, appendLines, type Brackets, indentAt, removeMember } from "./brackets.js";
import { type Editor, insertAt, nested, type Span, splice, withFinalLineBreak } from "./editor.js";

/** jsonc-parser's own edits drop the comments next to a member that they remove, so only its positions are used. */
export const jsoncEditor: Editor = {
  insert(text, path, value, { text: spelling, comments = [], followers = [] } = {}) {
    const parent = jsoncNodeAt(text, path.slice(0, -1));
    if (!parent) return `${withFinalLineBreak(text)}${JSON.stringify(nested(path, value), null, 2)}\n`;
    const brackets = bracketsOf(parent);
    const key = parent.type === "array" ? "" : `${JSON.stringify(path.at(-1))}: `;
    const last = brackets.members.at(-1);
    const outer = indentAt(text, brackets.start);
    const isInline = !text.slice(brackets.start, brackets.end).includes("\n");
    const next = parent.children?.find(({ children }) => followers.includes(String(children?.[0]?.value)));
    if (next) {
      const gap = isInline ? " " : `\n${indentAt(text, next.offset)}`;
      return insertAt(text, next.offset, `${key}${spelling ?? JSON.stringify(value)},${gap}`);
    }
    if (last && comments.length === 0 && isInline) {
      return appendInline(text, brackets, key + (spelling ?? JSON.stringify(value)));
    }
    const indent = (last && indentAt(text, last.start).slice(outer.length)) || indentUnit(text);
    const member = key + (spelling ?? format(text, value, outer + indent));
    const lines = [...comments.map((comment) => `// ${comment}`), member].join(`\n${outer}${indent}`);
    return appendLines(text, brackets, lines, outer + indent);
  },
  replace(text, path, value) {
    const span = spanOf(jsoncNodeAt(text, path) as Node);
    return splice(text, span, format(text, value, indentAt(text, span.start)));
  },
  remove(text, path) {
    const node = jsoncNodeAt(text, path) as Node;
    const member = node.parent?.type === "property" ? node.parent : node;
    const parent = member.parent as Node;
    const removed = removeMember(text, bracketsOf(parent), parent.children?.indexOf(member) ?? 0);
    // Where a key is repeated, an earlier value would otherwise come to count.
    return member !== node && jsoncNodeAt(removed, path) ? jsoncEditor.remove(removed, path) : removed;
  },
  excerpt(text, path) {
    const { start, end } = spanOf(jsoncNodeAt(text, path) as Node);
    const own = text.slice(start, end);
    const comments = (own.match(JSON_TOKENS) ?? []).filter((token) => token.startsWith("/"));
    return { text: own, comments: comments.flatMap((comment) => comment.replace(/^..|\*\/$/g, "").split("\n")) };
  },
};

function format(text: string, value: unknown, indent: string): string {
  return JSON.stringify(value, null, indentUnit(text)).replaceAll("\n", `\n${indent}`);
}

function indentUnit(text: string): string {
  return /^[ \t]+(?=")/m.exec(text)?.[0] ?? "  ";
}

function spanOf({ offset, length }: Node): Span {
  return { start: offset, end: offset + length };
}

function bracketsOf(node: Node): Brackets {
  return { ...spanOf(node), members: (node.children ?? []).map(spanOf) };
}
