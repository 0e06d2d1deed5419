import type { RemoteLaunch } from "../../config/config.js";
import type { CallContext } from "../../policy/context.js";
import { encodeHeader, fitsHeader, NAMED_BY } from "../../protocol/headers.js";
import { stringAt } from "../../protocol/members.js";
import { paramHeaders } from "../../protocol/param-headers.js";
import { MODERN_VERSION } from "../../protocol/versions.js";
import { type SentRequest, Unreached } from "../channel.js";
import { fill } from "../scope.js";

export const POST_HEADERS = { "content-type": "application/json", accept: "application/json, text/event-stream" };

/** A session's variable may hold anything. The error leaves its value out. */
export function configuredHeaders(
  server: string,
  { headers }: RemoteLaunch,
  context: CallContext | undefined,
): Record<string, string> {
  const filled = Object.entries(headers).map(([name, template]) => {
    const value = fill(template, context);
    if (fitsHeader(value)) return [name.toLowerCase(), value] as const;
    throw new Unreached(
      `The header ${name} of server '${server}' holds a line break or another character that no header can. The host must correct the session's variable.`,
    );
  });
  return Object.fromEntries(filled);
}

/** The headers that repeat parts of a request. A balancer may route by them in either era. */
export function mirroredHeaders({
  method,
  params,
  definition,
}: Omit<SentRequest, "id" | "modern">): Record<string, string> {
  const nameKey = method.startsWith("tasks/") ? "taskId" : NAMED_BY.get(method);
  const name = nameKey === undefined ? undefined : stringAt(params, nameKey);
  return {
    "mcp-method": method,
    ...(name !== undefined && { "mcp-name": encodeHeader(name) }),
    ...(definition !== undefined && paramHeaders(definition, params)),
  };
}

export function modernHeaders(request: Omit<SentRequest, "id" | "modern">): Record<string, string> {
  return { ...POST_HEADERS, "mcp-protocol-version": MODERN_VERSION, ...mirroredHeaders(request) };
}
