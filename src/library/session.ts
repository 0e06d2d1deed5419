import { shuttingDown } from "../admin/sessions.js";
import { Failure } from "../errors.js";
import type { OpenGateway } from "../open-gateway.js";
import type { ToolResult } from "../pipeline/middleware-types.js";
import type { Services } from "../pipeline/services.js";
import type { Member } from "../protocol/json.js";
import { rpcErrorOf } from "../protocol/message.js";
import type { Credential, Proof } from "../session/origin.js";
import type { CallOptions, OpenSession, SessionInfo, Tool } from "./types.js";

/** It holds nothing but the proof, so it follows the session's changes and its end as an agent does. */
export function sessionOf(
  { gateway: { services }, request: send }: OpenGateway,
  info: SessionInfo,
  proof: Proof,
): OpenSession {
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
    const pinned = await credentialOf(services, proof);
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
    callTool: (name, input = {}, options) =>
      request("tools/call", { name, arguments: input }, options) as Promise<ToolResult>,
    listTools: async () => ((await request("tools/list", {})) as { tools: Tool[] }).tools,
  };
}

export async function credentialOf(services: Services, proof: Proof): Promise<Credential> {
  if (services.calls.isDraining) throw shuttingDown();
  const credential = await services.sessions.authenticate(proof);
  if (credential) return credential;
  if (typeof proof !== "string") throw new Failure("session_required", "This session has expired or been deleted.");
  throw new Failure(
    "session_required",
    "No session has this token. It may have been replaced, or its session has ended.",
  );
}
