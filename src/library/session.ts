import { Failure } from "../errors.js";
import type { Gateway } from "../gateway/gateway.js";
import type { OpenGateway } from "../open-gateway.js";
import { shuttingDown } from "../admin/sessions.js";
import type { Member } from "../protocol/json.js";
import { rpcErrorOf } from "../protocol/message.js";
import type { Credential } from "../session/origin.js";
import type { CallOptions, Session, SessionInfo, Tool, ToolResult } from "./types.js";

/** It holds nothing but the token, so it follows the session's changes and its end as an agent does. */
export function sessionOf({ gateway, request: send }: OpenGateway, info: SessionInfo, token: string): Session {
  const request = async (
    method: string,
    params: object,
    { signal, onProgress }: CallOptions = {},
  ): Promise<unknown> => {
    const text = JSON.stringify(params);
    const broken = new AbortController();
    // The caller's own fault must not reach the connection to the server, which other sessions may share.
    const report = (members: readonly Member[]): void => {
      const given = members.filter(({ key }) => key !== "progressToken");
      try {
        onProgress?.(Object.fromEntries(given.map(({ key, text }) => [key, JSON.parse(text)])) as { progress: number });
      } catch (error) {
        broken.abort(error);
      }
    };
    const pinned = await credentialOf(gateway, token);
    const outcome = await send(pinned, method, text, {
      signal: onProgress ? AbortSignal.any(signal ? [signal, broken.signal] : [broken.signal]) : signal,
      onProgress: onProgress && report,
    });
    if (outcome.kind === "error") throw rpcErrorOf(outcome);
    return JSON.parse(outcome.text);
  };
  return {
    ...info,
    root: info.root as string,
    token,
    callTool: (name, input = {}, options) =>
      request("tools/call", { name, arguments: input }, options) as Promise<ToolResult>,
    listTools: async () => ((await request("tools/list", {})) as { tools: Tool[] }).tools,
  };
}

export async function credentialOf(gateway: Gateway, token: string): Promise<Credential> {
  if (gateway.draining) throw shuttingDown();
  const credential = await gateway.sessions.authenticate(token);
  if (credential) return credential;
  throw new Failure("session_required", "No session has this token. It may have expired or been deleted.");
}
