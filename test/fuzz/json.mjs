// Holds the span scanner, and the reading of messages that rests on it, against `JSON.parse`.
import assert from "node:assert/strict";
import fc from "fast-check";
import { HeadFinder } from "../../dist/protocol/head.js";
import { scan } from "../../dist/protocol/json.js";
import { objectText } from "../../dist/protocol/members.js";
import { errorOf, PARSE_ERROR, RpcError, readMessage, responseText } from "../../dist/protocol/message.js";
import { readParams } from "../../dist/protocol/params.js";
import { anyText, message } from "../support/json-texts.mjs";

const INVALID = Symbol("invalid");

export const properties = {
  "the scanner accepts what JSON.parse accepts, and finds the same values and depth": fc.property(anyText, (text) => {
    const value = parsed(text);
    if (value === INVALID) return assert.throws(() => scan(text), SyntaxError);
    const { members, elements, depth } = scan(text);
    assert.equal(depth, depthOf(text));
    assert.deepEqual(elements?.map(parsed), Array.isArray(value) ? value : undefined);
    assert.equal(members !== undefined, text.trimStart().startsWith("{"));
    if (members) checkMembers(members, value);
  }),

  "a well-formed message keeps the source text of its parts": fc.property(message, (sent) => {
    const read = readMessage(sent.text);
    assert.equal(read.kind, sent.isResponse ? "response" : sent.kind);
    assert.equal(read.id, sent.id);
    if (sent.isResponse) return assert.deepEqual([read.outcome.kind, read.outcome.text], [sent.kind, sent.body]);
    assert.equal(read.method, parsed(sent.method));
    checkMembers(read.params, parsed(sent.body));
  }),

  "any text is read as JSON.parse reads it, or gets a refusal that is valid JSON": fc.property(anyText, (text) => {
    const [read, value] = [readMessage(text), parsed(text)];
    assert.equal(read.error?.code === PARSE_ERROR, value === INVALID);
    if (read.kind !== "batch") return checkMessage(read, value);
    assert.equal(read.messages.length, value.length);
    read.messages.forEach((each, index) => checkMessage(each, value[index]));
  }),

  "a message's id and direction are made out in passing, wherever it is cut": fc.property(
    message,
    fc.nat(),
    (sent, cut) => {
      const [bytes, finder] = [Buffer.from(sent.text), new HeadFinder()];
      finder.push(bytes.subarray(0, cut % bytes.length));
      finder.push(bytes.subarray(cut % bytes.length));
      assert.deepEqual(finder.finish(), { id: sent.id, isResponse: sent.isResponse });
    },
  ),
};

export async function fuzzOnce(seed) {
  for (const property of Object.values(properties)) await fc.assert(property, { seed, numRuns: 50 });
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return INVALID;
  }
}

/** Of the text, since a repeated key hides its earlier value from `JSON.parse`. */
function depthOf(text) {
  let [depth, deepest] = [0, 0];
  for (const [token] of text.matchAll(/"(?:[^"\\]|\\.)*"|[[\]{}]/gs)) {
    if (token === "[" || token === "{") deepest = Math.max(deepest, ++depth);
    else if (token === "]" || token === "}") depth--;
  }
  return deepest;
}

function checkMembers(members, value) {
  assert.deepEqual(Object.fromEntries(members.map(({ key, text }) => [key, parsed(text)])), value);
  assert.deepEqual(parsed(objectText(members)), value);
  for (const { text, members: inner } of members) {
    assert.equal(text, text.trim());
    if (inner) checkMembers(inner, parsed(text));
  }
}

function checkMessage(read, value) {
  if (read.kind === "unreadable") return assert.notEqual(parsed(responseText(read.id, errorOf(read.error))), INVALID);
  assert.equal(value.jsonrpc, "2.0");
  if (read.kind === "response") {
    assert.deepEqual([parsed(read.id), parsed(read.outcome.text)], [value.id ?? null, value[read.outcome.kind]]);
    return;
  }
  assert.deepEqual([read.id && parsed(read.id), read.method], [value.id, value.method]);
  checkMembers(read.params, value.params ?? {});
  try {
    readParams(read.params);
  } catch (error) {
    if (!(error instanceof RpcError)) throw error;
  }
}
