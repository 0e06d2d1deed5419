import { z } from "zod";
import { VERSION } from "../version.js";
import { type Description, type FailureStatus, type Route, route } from "./route.js";

const MEANINGS: Readonly<Record<FailureStatus, string>> = {
  400: "A field is bad. The message names it",
  401: "The owner token is missing or wrong",
  403: "The token is a session's, or the request's Host or Origin is not allowed",
  404: "There is no such thing",
  409: "The id is in use, or the session is not a host's",
  413: "The body is too large",
  429: "A limit has been reached",
  502: "The server answered with a JSON-RPC error",
  503: "The gateway is shutting down, or cannot reach its store",
};

const failureSchema = z.object({ error: z.object({ code: z.string(), message: z.string() }) });

/** Describes `others`, and itself. */
export function openApiRoute(others: readonly Route[]): Route {
  let document: object | undefined;
  const own: Route = route({
    method: "get",
    path: "/v1/openapi.json",
    describe: { operationId: "getOpenApi", summary: "This description", answer: z.looseObject({}) },
    handle: () => (document ??= documentOf([...others, own])),
  });
  return own;
}

function documentOf(routes: readonly Route[]): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const each of routes)
    if (each.describe) (paths[each.path.replace(":id", "{id}")] ??= {})[each.method] = operationOf(each, each.describe);
  return {
    openapi: "3.1.0",
    info: { title: "workgate host API", version: VERSION },
    security: [{ ownerToken: [] }],
    paths,
    components: {
      securitySchemes: { ownerToken: { type: "http", scheme: "bearer" } },
      schemas: { Failure: schemaOf(failureSchema) },
    },
  };
}

function operationOf({ path, open, query, body }: Route, description: Description): object {
  const { operationId, summary, status = 200, answer, failures = [] } = description;
  const statuses: FailureStatus[] = [...failures];
  if (!open) statuses.push(401, 403, 503);
  if (path.startsWith("/v1/")) statuses.push(400);
  if (body) statuses.push(413);
  const content = typeof answer === "string" ? { [answer]: {} } : answer && asJson(schemaOf(answer));
  const failure = asJson({ $ref: "#/components/schemas/Failure" });
  return {
    operationId,
    summary,
    security: open ? [] : undefined,
    parameters: [
      ...(path.includes(":id") ? [{ name: "id", in: "path", required: true, schema: { type: "string" } }] : []),
      ...Object.entries(query ? (schemaOf(query).properties ?? {}) : {}).map(([name, schema]) => ({
        name,
        in: "query",
        schema,
      })),
    ],
    requestBody: body && { required: true, content: asJson(schemaOf(body)) },
    responses: {
      [status]: { description: summary, content },
      ...Object.fromEntries(statuses.map((each) => [each, { description: MEANINGS[each], content: failure }])),
    },
  };
}

/** As input, so that answers are left open to fields that a later release adds. */
function schemaOf(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  return { ...z.toJSONSchema(schema, { io: "input" }), $schema: undefined };
}

function asJson(schema: object): object {
  return { "application/json": { schema } };
}
