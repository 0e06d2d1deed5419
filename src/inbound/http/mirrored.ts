import { decodeHeader, NAMED_BY } from "../../protocol/headers.js";
import { stringAt } from "../../protocol/members.js";
import { HEADER_MISMATCH, type Request, RpcError } from "../../protocol/message.js";
import type { Params } from "../../protocol/params.js";
import type { Exchange } from "./exchange.js";

/** A modern request repeats parts of its body in headers. Whatever routes by those must not be misled. */
export function checkMirroredHeaders(exchange: Exchange, { method }: Request, params: Params): void {
  // A body that lacks its version has another error of its own.
  if (!params.version?.startsWith('"')) return;
  const version = exchange.header("mcp-protocol-version");
  if (params.version !== `"${version}"` && version !== JSON.parse(params.version))
    throw mismatch("MCP-Protocol-Version");
  if (exchange.header("mcp-method") !== method) throw mismatch("Mcp-Method");
  const key = NAMED_BY.get(method);
  const name = key === undefined ? undefined : stringAt(params.members, key);
  if (name !== undefined && decodeHeader(exchange.header("mcp-name")) !== name) throw mismatch("Mcp-Name");
}

function mismatch(header: string): RpcError {
  return new RpcError(HEADER_MISMATCH, `The ${header} header is missing, or does not match the body.`);
}
