import { scrape } from "../metrics.js";
import { type Route, route, type RouteDeps } from "../route.js";

export function metricRoutes({ services }: RouteDeps): Route[] {
  return [
    route({
      method: "get",
      path: "/metrics",
      describe: { operationId: "scrapeMetrics", summary: "Metrics for Prometheus", answer: "text/plain" },
      handle: () => scrape(services),
    }),
  ];
}
