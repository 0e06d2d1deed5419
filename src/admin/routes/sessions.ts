import { z } from "zod";
import { Failure, StatusFailure } from "../../errors.js";
import { NO_PINNED_SESSIONS } from "../../inbound/http/access.js";
import { errorOf, INVALID_PARAMS, INVALID_REQUEST, RpcError, rpcErrorOf } from "../../protocol/message.js";
import { mcpUrlFor } from "../public-url.js";
import { Denial, jsonResponse, type Route, route, type RouteDeps } from "../route.js";
import { newSession, paging, sessionChanges, sessionInfo, toolCall } from "../schemas.js";
import { HostSessions } from "../sessions.js";

const created = sessionInfo.extend({
  token: z.string().describe("The agent's bearer token. It is shown only here."),
  url: z.string().describe("Where the agent connects."),
});
const page = z.object({ sessions: z.array(sessionInfo), nextCursor: z.string().optional() });

export function sessionRoutes({ services, access, request: send }: RouteDeps): Route[] {
  const sessions = new HostSessions(services);
  return [
    route({
      method: "post",
      path: "/v1/sessions",
      body: newSession,
      describe: {
        operationId: "createSession",
        summary: "Make a pinned session",
        status: 201,
        answer: created,
        failures: [409, 429],
      },
      async handle({ body, request }) {
        if (access.noAuth) throw new Denial(403, NO_PINNED_SESSIONS);
        return { ...(await sessions.create(body)), url: mcpUrlFor(request) };
      },
    }),
    route({
      method: "get",
      path: "/v1/sessions",
      query: paging,
      describe: { operationId: "listSessions", summary: "A page of sessions", answer: page },
      handle: ({ query }) => sessions.list(query),
    }),
    route({
      method: "get",
      path: "/v1/sessions/:id",
      describe: { operationId: "getSession", summary: "One session", answer: sessionInfo, failures: [404] },
      handle: ({ id }) => sessions.get(id),
    }),
    route({
      method: "patch",
      path: "/v1/sessions/:id",
      body: sessionChanges,
      describe: {
        operationId: "updateSession",
        summary: "Change a pinned session, from its next call",
        answer: sessionInfo,
        failures: [404, 409],
      },
      handle: ({ id, body }) => sessions.update(id, body),
    }),
    route({
      method: "post",
      path: "/v1/sessions/:id/token",
      describe: {
        operationId: "replaceToken",
        summary: "Give a pinned session a new token. The old one stops working, and the terminals stay",
        answer: created,
        failures: [404, 409],
      },
      handle: async ({ id, request }) => ({ ...(await sessions.replaceToken(id)), url: mcpUrlFor(request) }),
    }),
    route({
      method: "post",
      path: "/v1/sessions/:id/calls",
      body: toolCall,
      isMessage: true,
      describe: {
        operationId: "callTool",
        summary: "Call a tool as a pinned session, under its policy. A refusal is a result with isError",
        answer: z.looseObject({ content: z.array(z.looseObject({ type: z.string() })) }),
        failures: [404, 409, 502],
      },
      async handle({ id, text, request: { signal } }) {
        const outcome = await send(await sessions.open(id), "tools/call", text, { signal }).catch((error: unknown) => {
          if (signal.aborted) throw new Failure("invalid_arguments", "The request was cancelled.");
          if (!(error instanceof RpcError)) throw error;
          return errorOf(error);
        });
        if (outcome.kind === "result") return jsonResponse(outcome.text);
        const { code, message } = rpcErrorOf(outcome);
        const isCallersFault = code === INVALID_PARAMS || code === INVALID_REQUEST;
        throw isCallersFault
          ? new Failure("invalid_arguments", message)
          : new StatusFailure(502, "server_unavailable", message);
      },
    }),
    route({
      method: "delete",
      path: "/v1/sessions/:id",
      describe: {
        operationId: "deleteSession",
        summary: "End a session and its children, with their tokens, calls, terminals and own instances",
        status: 204,
        failures: [404],
      },
      handle: ({ id }) => sessions.delete(id),
    }),
  ];
}
