// JSON as programs really write it, and texts that are a slip away from it.
import fc from "fast-check";

const often = (weight, arbitrary) => ({ weight, arbitrary });
const space = fc.oneof(often(5, fc.constant("")), often(1, fc.constantFrom(" ", "\t", "\n", "\r\n", "  \t ")));
const spaced = (inner) => fc.tuple(space, inner, space).map((parts) => parts.join(""));

const ESCAPES = ['\\"', "\\\\", "\\/", "\\b", "\\f", "\\n", "\\r", "\\t", "\\u0000", "\\u00e9", "\\uD83D", "\\udE00"];
const PLAIN = ["a", "id", " ", ",", ":", "{", "}", "[", "]", "é", "世", "😀", "\u2028", "\x7f", "\ufeff"];
/** Around the lengths at which the scanner changes its method. */
const RUNS = [47, 48, 49].map((length) => "x".repeat(length)).concat([511, 512, 513].map((n) => "\\n".repeat(n)));
const piece = fc.oneof(
  often(20, fc.constantFrom(...PLAIN)),
  often(12, fc.constantFrom(...ESCAPES)),
  often(1, fc.constantFrom(...RUNS)),
);
const string = fc.array(piece, { maxLength: 5 }).map((pieces) => `"${pieces.join("")}"`);
const number = fc.constantFrom("0", "-0", "7", "-12", "1.10", "9007199254740993", "1e3", "2.5E-7", "1e+400");

const KEYS = [
  "jsonrpc",
  "id",
  "method",
  "params",
  "result",
  "error",
  "_meta",
  "name",
  "ID",
  "__proto__",
  "p\\u0061rams",
];
const key = fc.oneof(often(3, fc.constantFrom(...KEYS.map((name) => `"${name}"`))), often(1, string));
const memberOf = (name, value) => fc.tuple(spaced(name), spaced(value)).map((parts) => parts.join(":"));
const listOf = (open, item, close) =>
  fc.tuple(fc.array(item, { maxLength: 4 }), space).map(([items, gap]) => open + (items.join(",") || gap) + close);

const { value, object } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 5 },
    number,
    string,
    fc.constantFrom("true", "false", "null"),
    tie("array"),
    tie("object"),
    tie("object"),
  ),
  array: listOf("[", spaced(tie("value")), "]"),
  object: listOf("{", memberOf(key, tie("value")), "}"),
}));

export const jsonText = spaced(value);

const ID = fc.oneof(
  number,
  string.filter(({ length }) => length < 200),
);

/** A well-formed message with its members in any order, and the source text of its parts. */
export const message = fc
  .record({ kind: fc.constantFrom("request", "notification", "result", "error"), id: ID, method: string, body: object })
  .chain(({ kind, id, method, body }) => {
    const isResponse = kind === "result" || kind === "error";
    const parts = Object.entries({
      jsonrpc: '"2.0"',
      ...(kind !== "notification" && { id }),
      ...(isResponse ? { [kind]: body } : { method, params: body }),
    });
    return fc
      .tuple(...parts.map(([name, text]) => memberOf(fc.constant(`"${name}"`), fc.constant(text))))
      .chain((members) => fc.shuffledSubarray(members, { minLength: members.length }))
      .map((members) => ({
        kind,
        isResponse,
        id: kind === "notification" ? undefined : id,
        method,
        body,
        text: `{${members.join(",")}}`,
      }));
  });

const SLIPS = [
  '"',
  "\\",
  "{",
  "}",
  "[",
  "]",
  ",",
  ":",
  "0",
  "-",
  "+",
  ".",
  "e",
  "u",
  "x",
  "\n",
  "\0",
  "\x1f",
  "\v",
  "\u00a0",
  "\ufeff",
  "\ud800",
  "tru",
  "",
];
const slip = fc.record({ at: fc.nat(), cut: fc.constantFrom(0, 0, 1, 1, 2, 1e6), put: fc.constantFrom(...SLIPS) });

function slipped(text, { at, cut, put }) {
  const index = at % (text.length + 1);
  return text.slice(0, index) + put + text.slice(index + cut);
}

const messageText = message.map(({ text }) => text);

/** Values, messages and batches, of which about half have been damaged. */
export const anyText = fc
  .tuple(
    fc.oneof(jsonText, messageText, listOf("[", fc.oneof(messageText, jsonText), "]")),
    fc.array(slip, { maxLength: 2 }),
  )
  .map(([text, slips]) => slips.reduce(slipped, text));
