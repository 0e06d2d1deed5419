import { z } from "zod";
import { StatusFailure } from "../../errors.js";
import { type Route, route, type RouteDeps } from "../route.js";
import { shuttingDown } from "../sessions.js";

const answer = z.object({ status: z.literal("ok") });

export function healthRoutes({ services }: RouteDeps): Route[] {
  return [
    route({
      method: "get",
      path: "/healthz",
      open: true,
      describe: { operationId: "checkHealth", summary: "The process is alive", answer },
      handle: () => ({ status: "ok" }),
    }),
    route({
      method: "get",
      path: "/readyz",
      open: true,
      describe: { operationId: "checkReadiness", summary: "It can take calls", answer, failures: [503] },
      async handle() {
        if (services.calls.isDraining) throw shuttingDown();
        if (await services.sessions.store.ready()) return { status: "ok" };
        throw new StatusFailure(503, "server_unavailable", "The gateway cannot reach its store.");
      },
    }),
  ];
}
