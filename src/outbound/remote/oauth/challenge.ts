import { headerOf, type Reply } from "../../../http/client.js";

/** What a server says about the token that it wants. */
export interface Challenge {
  readonly scope?: string | undefined;
  readonly resourceMetadataUrl?: string | undefined;
}

const PARAMETER = /([\w-]+) *= *(?:"((?:[^"\\]|\\.)*)"|([^\s,]+))/g;
const SCOPE = /^[\x21\x23-\x5b\x5d-\x7e]{1,256}$/;
const MAX_SCOPES = 128;

/** Present for a 401, and for a 403 that more scope would cure. */
export function challengeOf(reply: Reply): Challenge | undefined {
  if (reply.statusCode !== 401 && reply.statusCode !== 403) return undefined;
  const found = [...(headerOf(reply, "www-authenticate") ?? "").matchAll(PARAMETER)];
  const parameters = new Map(found.map(([, name = "", quoted, bare]) => [name.toLowerCase(), quoted ?? bare]));
  if (reply.statusCode === 403 && parameters.get("error") !== "insufficient_scope") return undefined;
  return { scope: unionOf(parameters.get("scope")), resourceMetadataUrl: parameters.get("resource_metadata") };
}

/** Each is a list with spaces between. Anything that cannot be a scope is dropped. */
export function unionOf(...lists: (string | undefined)[]): string | undefined {
  const scopes = new Set(lists.flatMap((list) => list?.split(" ") ?? []).filter((scope) => SCOPE.test(scope)));
  return [...scopes].slice(0, MAX_SCOPES).join(" ") || undefined;
}
