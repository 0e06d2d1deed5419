import { EVENT_STREAM } from "../../frontend/http/http-reply.js";
import type { Gateway } from "../../gateway/gateway.js";
import { Feed, type Topic } from "../events/feed.js";
import { type Route, route, type Services } from "../route.js";
import { HostSessions } from "../sessions.js";
import { serversOf } from "./servers.js";

/** One page of the largest size. Beyond it, only the number of live sessions is watched. */
const WATCHED_SESSIONS = 1000;

export function eventRoutes({ gateway }: Services): Route[] {
  const feed = new Feed(gateway, topicsOf(gateway));
  return [
    route({
      method: "get",
      path: "/v1/events",
      describe: {
        operationId: "followEvents",
        summary: "Tool calls as they end, and word of changes to approvals, sessions and servers",
        answer: "text/event-stream",
        failures: [429],
      },
      handle: ({ request }) => new Response(feed.open(request.signal), { headers: EVENT_STREAM }),
    }),
  ];
}

function topicsOf(gateway: Gateway): Topic[] {
  const hosted = new HostSessions(gateway);
  return [
    { name: "approvals", look: async () => ({ state: (await gateway.approvals?.list())?.map(({ id }) => id) ?? [] }) },
    { name: "servers", look: async () => ({ state: await serversOf(gateway) }) },
    {
      name: "sessions",
      async look() {
        const { sessions } = await hosted.list({ limit: WATCHED_SESSIONS });
        // Every call changes `usedAt`, and has an event of its own.
        return { state: [gateway.sessions.live.size, sessions.map((session) => ({ ...session, usedAt: undefined }))] };
      },
    },
    {
      name: "load",
      async look() {
        const data = { callsInFlight: gateway.metrics.inFlight };
        return { state: data, data };
      },
    },
  ];
}
