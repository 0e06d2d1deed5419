import { type Context, Hono } from "hono";
import { z } from "zod";
import { Failure, messageOf, StatusFailure } from "../errors.js";
import type { Access } from "../inbound/http/access.js";
import type { Services } from "../pipeline/services.js";
import { isOutOfDescriptors, OUT_OF_DESCRIPTORS } from "../platform/headroom.js";
import { isDiskFull } from "../store/files.js";
import { checked, readJson, readQuery } from "./input.js";
import { openApiRoute } from "./openapi.js";
import { Denial, type FailureStatus, jsonResponse, type Route, type RouteDeps } from "./route.js";
import { approvalRoutes } from "./routes/approvals.js";
import { auditRoutes } from "./routes/audit.js";
import { configRoutes } from "./routes/config.js";
import { eventRoutes } from "./routes/events.js";
import { healthRoutes } from "./routes/health.js";
import { metricRoutes } from "./routes/metrics.js";
import { pageRoutes } from "./routes/page.js";
import { serverRoutes } from "./routes/servers.js";
import { sessionRoutes } from "./routes/sessions.js";
import { signInRoutes } from "./routes/sign-in.js";

/** A route listed here is served, guarded and described. */
const ROUTES: readonly ((deps: RouteDeps) => Route[])[] = [
  healthRoutes,
  sessionRoutes,
  approvalRoutes,
  serverRoutes,
  auditRoutes,
  eventRoutes,
  metricRoutes,
  configRoutes,
  signInRoutes,
  pageRoutes,
];

const MAX_BODY_BYTES = 1 << 20;
const NO_QUERY = z.strictObject({});

const STATUSES: Readonly<Record<string, FailureStatus>> = {
  invalid_arguments: 400,
  directory_invalid: 400,
  directory_not_allowed: 400,
  not_found: 404,
  too_large: 413,
  busy: 429,
};

/** Every route but `/mcp`. Host and Origin have been checked already. */
export function createApp(deps: RouteDeps): Hono {
  const routes = ROUTES.flatMap((routesOf) => routesOf(deps));
  const app = new Hono();
  for (const route of [...routes, openApiRoute(routes)])
    app.on(route.method, route.path, (context) => respond(route, context, deps));
  return app.notFound((context) => respond(UNKNOWN, context, deps));
}

const UNKNOWN: Route = {
  method: "get",
  path: "*",
  open: true,
  handle({ request }) {
    throw new Failure("not_found", `There is no such route for ${request.method}. /v1/openapi.json lists them.`);
  },
};

async function respond(route: Route, context: Context, deps: RouteDeps): Promise<Response> {
  const response = await answer(route, context, deps).catch((error: unknown) => failure(error, deps.services));
  if (!response.headers.has("cache-control")) response.headers.set("cache-control", "no-store");
  response.headers.set("x-content-type-options", "nosniff");
  return response;
}

async function answer(route: Route, { req }: Context, { access, services }: RouteDeps): Promise<Response> {
  const request = req.raw;
  if (!route.open) await requireOwner(request, access);
  const querySchema = route.query ?? (route.path.startsWith("/v1/") ? NO_QUERY : undefined);
  const query = querySchema && checked(querySchema, readQuery(request));
  const maxBytes = route.isMessage ? services.config.limits.messageBytes : MAX_BODY_BYTES;
  const { json, text = "" } = route.body ? await readJson(request, maxBytes) : {};
  const body = route.body && checked(route.body, json);
  const value = await route.handle({ request, id: req.param("id") ?? "", query, body, text });
  if (value instanceof Response) return value;
  const status = route.describe?.status ?? 200;
  return value === undefined ? new Response(null, { status }) : jsonResponse(JSON.stringify(value), status);
}

async function requireOwner(request: Request, access: Access): Promise<void> {
  const identity = await access.identify(request.headers.get("authorization") ?? undefined);
  if (identity === "owner") return;
  throw typeof identity === "object"
    ? new Denial(403, "A session's token opens /mcp alone. This route needs the owner token.")
    : new Denial(401, "Send the owner token as Authorization: Bearer TOKEN.");
}

function failure(error: unknown, { log, redactor }: Services): Response {
  const send = (status: FailureStatus, code: string, message: string): Response => {
    const response = jsonResponse(JSON.stringify({ error: { code, message: redactor.redact(message) } }), status);
    if (status === 401) response.headers.set("www-authenticate", "Bearer");
    return response;
  };
  if (error instanceof Denial)
    return send(error.status, error.status === 401 ? "unauthorized" : "forbidden", error.message);
  if (error instanceof StatusFailure) return send(error.status, error.code, error.message);
  if (error instanceof Failure) return send(STATUSES[error.code] ?? 503, error.code, error.message);
  if (isOutOfDescriptors(error) || isDiskFull(error)) {
    const cause = isDiskFull(error) ? "a disk is full. The user should free some space" : OUT_OF_DESCRIPTORS;
    return send(503, "io_error", `The request failed (${messageOf(error)}): ${cause}.`);
  }
  log.error("A request to the host API failed unexpectedly", { error: error instanceof Error ? error.stack : error });
  return send(503, "io_error", "The request failed unexpectedly. The gateway's log says why.");
}
