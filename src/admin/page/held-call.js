// Shows a held call from its source text. Parsing it would round large numbers and hide a repeated key.
import { scan } from "../../protocol/json.js";
import { element } from "./dom.js";
import { number } from "./format.js";

const MAX_CHARACTERS = 200_000;
const MAX_ARGUMENTS = 1000;
const MAX_PIECES = 10_000;
/** JSON's escapes, and the spaces that pass for an ordinary one. */
const MARKED = /(\\u[\da-fA-F]{4}|\\.|[^\S ])/;

/** The calls in the text of `/v1/approvals`, each with its `argumentsText`. */
export function heldCallsIn(text) {
  const textOf = (object, name) => scan(object).members.find(({ key }) => key === name).text;
  return scan(textOf(text, "approvals")).elements.map((call) => ({
    ...JSON.parse(call),
    argumentsText: textOf(call, "arguments"),
  }));
}

export function describeArguments(argumentsText) {
  const shown = element("dl.arguments.block.mono", ...argumentsOf(argumentsText));
  shown.tabIndex = 0;
  shown.setAttribute("aria-label", "Arguments");
  const hidden = argumentsText.length - MAX_CHARACTERS;
  return [
    shown,
    element("p.overflow", "The arguments go on. Scroll to read them all."),
    hidden > 0 &&
      element("p.error", `The last ${number(hidden)} characters are not shown. workgate approvals --json has them.`),
  ];
}

function argumentsOf(text) {
  const members = scan(text).members ?? [];
  if (members.length === 0 || members.length > MAX_ARGUMENTS || text.length > MAX_CHARACTERS)
    return [element("dt", "arguments"), element("dd", ...marked(text.slice(0, MAX_CHARACTERS)))];
  return members.flatMap(({ key, text: value }) => [
    element("dt", ...marked(JSON.stringify(key).slice(1, -1))),
    element("dd", ...marked(value)),
  ]);
}

function marked(source) {
  const pieces = source.split(MARKED);
  // Escapes stay visible without their marks.
  if (pieces.length > MAX_PIECES) return [source];
  return pieces.flatMap((piece, index) => {
    if (index % 2 === 0 || /^\\["\\/]$/.test(piece)) return [piece];
    const escape = piece.length > 1 ? piece : `\\u${piece.charCodeAt(0).toString(16).padStart(4, "0")}`;
    return [element("mark", escape), piece === "\\n" && element("br")];
  });
}
