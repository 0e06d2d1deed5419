import { EVENT_STREAM } from "../../inbound/http/http-reply.js";
import type { Services } from "../../pipeline/services.js";
import { Feed, type Topic } from "../events/feed.js";
import { type Route, route, type RouteDeps } from "../route.js";
import { HostSessions } from "../sessions.js";
import { configStateOf } from "./config.js";
import { serversOf } from "./servers.js";

/** One page of the largest size. Beyond it, only the number of live sessions is watched. */
const WATCHED_SESSIONS = 1000;

export function eventRoutes({ services }: RouteDeps): Route[] {
  const feed = new Feed(services, topicsOf(services));
  return [
    route({
      method: "get",
      path: "/v1/events",
      describe: {
        operationId: "followEvents",
        summary: "Calls, approvals and sessions as they begin and end, and word of changes to the lists",
        answer: "text/event-stream",
        failures: [429],
      },
      handle: ({ request }) => new Response(feed.open(request.signal), { headers: EVENT_STREAM }),
    }),
  ];
}

function topicsOf(services: Services): Topic[] {
  const hosted = new HostSessions(services);
  return [
    {
      name: "approvals",
      look: async () => ({
        state: (await services.approvals?.list())?.map(({ id, agentGone }) => [id, agentGone]) ?? [],
      }),
    },
    { name: "config", look: async () => ({ state: configStateOf(services) }) },
    { name: "servers", look: async () => ({ state: await serversOf(services) }) },
    {
      name: "sessions",
      async look() {
        const { sessions } = await hosted.list({ limit: WATCHED_SESSIONS, sort: "used" });
        // Every call changes `usedAt`, and has an event of its own.
        const states = sessions.map((session) => JSON.stringify({ ...session, usedAt: undefined }));
        return { state: [services.sessions.live.size, states.sort()] };
      },
    },
    {
      name: "load",
      async look() {
        const data = { callsInFlight: services.metrics.inFlight };
        return { state: data, data };
      },
    },
  ];
}
