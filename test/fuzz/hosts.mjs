// Holds host patterns against the URL parser, which says where a program would connect. Nothing is looked up or dialled.
import assert from "node:assert/strict";
import { isIP } from "node:net";
import fc from "fast-check";
import { Failure } from "../../dist/errors.js";
import { checkHost } from "../../dist/policy/hosts.js";
import { formatTarget, grantFor, parseAllowEntry, parseTarget } from "../../dist/policy/network.js";

const PIECES = [
  [
    "a",
    "A",
    "test",
    "a.test",
    ".",
    ".",
    "*",
    "*.",
    "-",
    "_",
    "é",
    "ß",
    "ａ",
    "。",
    "xn--9ca",
    "\u00ad",
    "%61",
    "%2e",
    "%2a",
  ],
  ["127", "0x7f", "0", "1", "127.0.0.1", "[", "]", "::1", "[::1]", "::ffff:", ":", ":80", ":443", ":0", ":65536"],
  ["@", "/", "\\", "?", "#", " ", "\t", "\n", "\0"],
].flat();
const written = fc.array(fc.constantFrom(...PIECES), { minLength: 1, maxLength: 5 }).map((pieces) => pieces.join(""));
const bare = (host) => host.replace(/^\[|\]$|\.$/g, "");

function checkTarget(authority) {
  const target = parseTarget(authority, 80);
  if (!target) return undefined;
  const url = new URL(`http://${authority}/`);
  assert.deepEqual(
    [bare(url.hostname), Number(url.port || 80), url.pathname, url.username],
    [target.host, target.port, "/", ""],
  );
  assert.deepEqual(parseTarget(formatTarget(target)), target);
  return target;
}

function checkGrant(pattern, target) {
  const entry = parseAllowEntry(pattern);
  const grant = grantFor({ allow: [[pattern]], localPorts: [] }, target);
  if (!entry || (entry.port ?? target.port) !== target.port) return assert.equal(grant, "none");
  if (entry.host === target.host) return assert.equal(grant, "any");
  const [labels, wanted] = [target.host.split("."), entry.host.split(".").slice(1)];
  const isBelow =
    !isIP(target.host) && labels.length > wanted.length && labels.slice(-wanted.length).join() === wanted.join();
  assert.equal(grant, entry.host === "*" || (entry.host.startsWith("*.") && isBelow) ? "public" : "none");
}

/** A pattern of `policy.hosts` with no wildcard passes no host but its own. */
function checkHttpHost(pattern, authority, target) {
  try {
    checkHost({ hosts: [[pattern]] }, new URL(`http://${authority}/`));
  } catch (error) {
    if (error instanceof Failure) return;
    throw error;
  }
  const own = parseAllowEntry(pattern);
  if (own && !pattern.includes("*")) assert.equal(target.host, own.host);
}

const property = fc.property(written, written, (pattern, other) => {
  for (const authority of [other, pattern, pattern.replace("*", other), other + pattern.replace("*.", "")]) {
    const target = checkTarget(authority);
    if (!target) continue;
    checkGrant(pattern, target);
    checkHttpHost(pattern, authority, target);
  }
});

export function fuzzOnce(seed) {
  fc.assert(property, { seed, numRuns: 200 });
}
