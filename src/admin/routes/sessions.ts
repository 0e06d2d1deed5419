import { z } from "zod";
import { NO_PINNED_SESSIONS } from "../../frontend/http/access.js";
import { mcpUrlFor } from "../public-url.js";
import { Denial, type Route, route, type Services } from "../route.js";
import { newSession, paging, sessionChanges, sessionInfo } from "../schemas.js";
import { HostSessions } from "../sessions.js";

const created = sessionInfo.extend({
  token: z.string().describe("The agent's bearer token. It is shown only here."),
  url: z.string().describe("Where the agent connects."),
});
const page = z.object({ sessions: z.array(sessionInfo), nextCursor: z.string().optional() });

export function sessionRoutes({ gateway, access }: Services): Route[] {
  const sessions = new HostSessions(gateway);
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
      method: "delete",
      path: "/v1/sessions/:id",
      describe: {
        operationId: "deleteSession",
        summary: "End a session, with its token, calls, terminals and own instances",
        status: 204,
        failures: [404],
      },
      handle: ({ id }) => gateway.hosting.delete(id),
    }),
  ];
}
