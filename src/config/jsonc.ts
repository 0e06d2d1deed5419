import { createRequire } from "node:module";
import type { Node, ParseError } from "jsonc-parser";
import { type KeyPath, Problems } from "./problems.js";
import { JSON_TOKENS } from "./saved-text.js";

// The package is CommonJS, which `import` would first scan for its exports: that doubles its cost to every start.
const parser = createRequire(import.meta.url)("jsonc-parser") as typeof import("jsonc-parser");

/** Keys whose members are text to a server, even where they are written as numbers: `1.10` must not become `1.1`. */
export const STRING_VALUED_KEYS: ReadonlySet<unknown> = new Set(["args", "env", "envs", "environment", "headers"]);

const SYNTAX: Readonly<Record<string, string>> = {
  InvalidSymbol: 'this is not JSON; keys and text take straight double quotes (")',
  InvalidNumberFormat: "this number is malformed",
  PropertyNameExpected: "a key in double quotes is expected",
  ValueExpected: "a value is expected",
  ColonExpected: "a colon is expected",
  CommaExpected: "a comma is missing before this",
  CloseBraceExpected: "a closing } is missing",
  CloseBracketExpected: "a closing ] is missing",
  EndOfFileExpected: "there is more text after the end; the whole file is one { … }",
  UnexpectedEndOfComment: "a comment is not closed",
  UnexpectedEndOfString: "a closing quote is missing",
  InvalidEscapeCharacter: "a backslash in text is written twice (\\\\)",
  InvalidUnicode: "a backslash in text is written twice (\\\\)",
  InvalidCharacter: "text holds a tab or another control character; write it as an escape, such as \\t",
};

interface JsoncDocument {
  /** What could be read, even where there are problems. */
  readonly value: unknown;
  /** Knows the line of every key, and holds the syntax errors and repeated keys. */
  readonly problems: Problems;
  /** False after a syntax error, when `value` is a guess. */
  readonly wellFormed: boolean;
  /** An object's keys in the file's order, which JavaScript does not keep for those that look like numbers. */
  keysOf(path: KeyPath): string[];
}

/** Parses JSON with comments and trailing commas. */
export function parseJsonc(saved: string, file: string): JsoncDocument {
  const text = withPlainSpaces(saved);
  const lineAt = (offset: number): number => text.slice(0, offset).split("\n").length;
  const errors: ParseError[] = [];
  const tree = parseTree(text, errors);
  const problems = new Problems(file, (path) => tree && lineAt(nearestNode(tree, path).offset));
  // Later syntax errors mostly follow from the first.
  const [first] = errors;
  if (first) {
    const code = parser.printParseErrorCode(first.error);
    const isEmpty = tree === undefined && code === "ValueExpected" && errors.length === 1;
    const message = isEmpty ? "the file is empty" : (SYNTAX[code] ?? "this is not JSON");
    problems.error([], `${message}.`, lineAt(first.offset));
  }

  function valueOf(node: Node, path: KeyPath): unknown {
    const { type, children = [], offset, length } = node;
    if (type === "array") return children.map((child, index) => valueOf(child, [...path, index]));
    if (type === "number" && STRING_VALUED_KEYS.has(path.at(-2))) return text.slice(offset, offset + length);
    if (type !== "object") return node.value;
    const members = new Map<string, unknown>();
    for (const property of children) {
      const key = keyOf(property);
      const value = property.children?.[1];
      if (members.has(key) && !first) {
        problems.error([...path, key], "this key is repeated. Keep one, or merge them.", lineAt(property.offset));
      }
      if (value) members.set(key, valueOf(value, [...path, key]));
    }
    return Object.fromEntries(members);
  }

  return {
    value: tree && valueOf(tree, []),
    problems,
    wellFormed: first === undefined,
    keysOf: (path) => (tree ? (nearestNode(tree, path).children ?? []).map(keyOf) : []),
  };
}

/** The node at a path, for a caller that edits the text. Of a repeated key, it is the last. */
export function jsoncNodeAt(text: string, path: KeyPath): Node | undefined {
  return path.reduce((node, key) => node && childOf(node, key), parseTree(withPlainSpaces(text), []));
}

const MAX_NESTING_LEVELS = 100;

/** The parser recurses, so nesting that would overflow the stack is turned away first. */
function parseTree(text: string, errors: ParseError[]): Node | undefined {
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(JSON_TOKENS)) {
    if (token === "]" || token === "}") depth = Math.max(0, depth - 1);
    if ((token === "[" || token === "{") && ++depth > MAX_NESTING_LEVELS) {
      return parser.parseTree(text.slice(0, index), errors, { allowTrailingComma: true });
    }
  }
  return parser.parseTree(text, errors, { allowTrailingComma: true });
}

/** Text copied from a web page is often indented with no-break spaces, which mean nothing outside quotes. */
function withPlainSpaces(text: string): string {
  return text.replace(JSON_TOKENS, (token) => (/^[\s\u200b]$/.test(token) ? " " : token));
}

function keyOf(property: Node): string {
  return String(property.children?.[0]?.value);
}

/** The node at a path or, for a key that is missing, the deepest one on the way there. */
function nearestNode(tree: Node, path: KeyPath): Node {
  let node = tree;
  for (const key of path) {
    const next = childOf(node, key);
    if (!next) break;
    node = next;
  }
  return node;
}

function childOf(node: Node, key: PropertyKey): Node | undefined {
  return node.type === "object"
    ? node.children?.findLast((property) => keyOf(property) === key)?.children?.[1]
    : node.children?.[Number(key)];
}
