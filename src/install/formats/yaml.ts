import {
  isCollection,
  isMap,
  isNode,
  isPair,
  isScalar,
  Lexer,
  type Pair,
  parseDocument,
  stringify,
  type YAMLMap,
} from "yaml";
import { appendInline, type Brackets, indentAt, removeMember } from "./brackets.js";
import { type Editor, insertAt, linesOf, type SettingPath, type Span, splice, withFinalLineBreak } from "./editor.js";

/** Printing a `Document` again would fold and indent every line in the library's way, so only its positions are used. */
export const yamlEditor: Editor = {
  insert(text, path, value, excerpt) {
    const key = String(path.at(-1));
    const map = mapAt(text, path.slice(0, -1));
    if (!map) return withFinalLineBreak(text) + block(key, value);
    if (map.flow && map.items.length === 0 && path.length > 1) {
      return yamlEditor.replace(text, path.slice(0, -1), { [key]: value });
    }
    if (map.flow) return appendInline(text, bracketsOf(map), `${JSON.stringify(key)}: ${JSON.stringify(value)}`);
    const last = spanOf(map.items.at(-1));
    const { end } = linesOf(text, last);
    const lines = indented(excerpt?.text ?? block(key, value), indentAt(text, last.start));
    return insertAt(text, end, text[end - 1] === "\n" ? lines : `\n${lines}`);
  },
  replace(text, path, value) {
    const { map, pair } = locate(text, path);
    const old = spanOf(pair.value);
    if (map.flow || (typeof value !== "object" && old.end > old.start)) return splice(text, old, JSON.stringify(value));
    const comments = yamlEditor.excerpt(text, path).comments.map((comment) => `#${comment}\n`);
    const lines = comments.join("") + block(String(path.at(-1)), value);
    return splice(text, linesOf(text, spanOf(pair)), indented(lines, indentAt(text, spanOf(pair).start)));
  },
  remove(text, path) {
    const { map, pair } = locate(text, path);
    if (map.flow) return removeMember(text, bracketsOf(map), map.items.indexOf(pair));
    return splice(text, linesOf(text, spanOf(pair)));
  },
  excerpt(text, path) {
    const { map, pair } = locate(text, path);
    const span = spanOf(pair);
    const { start, end } = map.flow ? span : linesOf(text, span);
    const own = text.slice(start, end).replace(new RegExp(`^ {0,${indentAt(text, span.start).length}}`, "gm"), "");
    const comments = [...new Lexer().lex(own)].filter((token) => token.startsWith("#"));
    return { text: withFinalLineBreak(own), comments: comments.map((comment) => comment.slice(1)) };
  },
};

function mapAt(text: string, path: SettingPath): YAMLMap | undefined {
  const node = path.reduce<unknown>((above, key) => pairOf(above, key)?.value, parseDocument(text).contents);
  return isMap(node) ? node : undefined;
}

function pairOf(map: unknown, key: unknown): Pair | undefined {
  return isMap(map) ? map.items.find((pair) => isScalar(pair.key) && String(pair.key.value) === key) : undefined;
}

function locate(text: string, path: SettingPath): { map: YAMLMap; pair: Pair } {
  const map = mapAt(text, path.slice(0, -1));
  const pair = pairOf(map, path.at(-1));
  if (!map || !pair) throw new Error("it comes from an alias");
  return { map, pair };
}

/** The library's range of a block takes in the comments below it, which belong to whatever follows. */
function spanOf(node: unknown): Span {
  if (isPair(node)) return { start: spanOf(node.key).start, end: spanOf(node.value ?? node.key).end };
  const [start = 0, end = 0] = (isNode(node) && node.range) || [];
  return { start, end: isCollection(node) && !node.flow ? spanOf(node.items.at(-1)).end : end };
}

function bracketsOf(map: YAMLMap): Brackets {
  return { ...spanOf(map), members: map.items.map(spanOf) };
}

function block(key: string, value: unknown): string {
  return stringify({ [key]: value }, { lineWidth: 0, aliasDuplicateObjects: false });
}

function indented(lines: string, indent: string): string {
  return lines.replace(/^(?=.)/gm, indent);
}
