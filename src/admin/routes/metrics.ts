import { scrape } from "../metrics.js";
import { type Route, route, type Services } from "../route.js";

export function metricRoutes({ gateway }: Services): Route[] {
  return [
    route({
      method: "get",
      path: "/metrics",
      describe: { operationId: "scrapeMetrics", summary: "Metrics for Prometheus", answer: "text/plain" },
      handle: () => scrape(gateway),
    }),
  ];
}
