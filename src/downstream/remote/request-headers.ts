import type { RemoteLaunch } from "../../config/config.js";
import { fitsHeader, encodeHeader, NAMED_BY } from "../../protocol/headers.js";
import { stringAt } from "../../protocol/members.js";
import { paramHeaders } from "../../protocol/param-headers.js";
import { MODERN_VERSION } from "../../protocol/versions.js";
import { type SentRequest, Unreached } from "../channel.js";
import { fill, type Placement } from "../placement.js";

export const POST_HEADERS = { "content-type": "application/json", accept: "application/json, text/event-stream" };

/** A session's variable may hold anything. The error leaves its value out. */
export function configuredHeaders(
  server: string,
  { headers }: RemoteLaunch,
  placement: Placement | undefined,
): Record<string, string> {
  const filled = Object.entries(headers).map(([name, template]) => {
    const value = fill(template, placement);
    if (fitsHeader(value)) return [name.toLowerCase(), value] as const;
    throw new Unreached(
      `The header ${name} of server '${server}' holds a line break or another character that no header can. The host must correct the session's variable.`,
    );
  });
  return Object.fromEntries(filled);
}

export function modernHeaders({
  method,
  params,
  definition,
}: Pick<SentRequest, "method" | "params" | "definition">): Record<string, string> {
  const nameKey = NAMED_BY.get(method);
  const name = nameKey === undefined ? undefined : stringAt(params, nameKey);
  return {
    ...POST_HEADERS,
    "mcp-protocol-version": MODERN_VERSION,
    "mcp-method": method,
    ...(name !== undefined && { "mcp-name": encodeHeader(name) }),
    ...(definition !== undefined && paramHeaders(definition, params)),
  };
}
