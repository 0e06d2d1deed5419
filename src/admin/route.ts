import type { z } from "zod";
import type { Access } from "../inbound/http/access.js";
import type { Requester } from "../inbound/local.js";
import type { Services } from "../pipeline/services.js";

export type FailureStatus = 400 | 401 | 403 | 404 | 409 | 413 | 429 | 502 | 503;

/** What routes are made from. */
export interface RouteDeps {
  readonly services: Services;
  readonly access: Access;
  /** For a gateway that has no address that a browser can reach: opens one, and gives it. */
  readonly listenForPage?: (() => Promise<string>) | undefined;
  readonly request: Requester;
}

/** A route and its OpenAPI description in one, so that the two cannot drift apart. */
export interface Route<Query = unknown, Body = unknown> {
  readonly method: "get" | "post" | "patch" | "delete";
  /** As hono writes it: `/v1/sessions/:id`. */
  readonly path: string;
  /** `true` needs no token. Every other route is the owner's. */
  readonly open?: boolean;
  readonly query?: z.ZodObject & z.ZodType<Query>;
  readonly body?: z.ZodType<Body>;
  /** The body is a message for a server, so `limits.messageBytes` bounds it. */
  readonly isMessage?: boolean;
  /** Absent for what is no part of the API, such as a static file. */
  readonly describe?: Description;
  /** Gives a `Response`, or a value to send as JSON with the described status. A `Failure` is sent as an error. */
  handle(input: Input<Query, Body>): Promise<object | void> | object;
}

export interface Description {
  readonly operationId: string;
  readonly summary: string;
  /** The default is 200. */
  readonly status?: 201 | 204;
  /** The schema of a JSON answer, or the media type of another kind. */
  readonly answer?: z.ZodType | string;
  /** Beyond those that follow from its token, query and body. */
  readonly failures?: readonly FailureStatus[];
}

interface Input<Query, Body> {
  readonly request: Request;
  /** The path's `:id`, decoded. */
  readonly id: string;
  readonly query: Query;
  readonly body: Body;
  /** The body as it came. */
  readonly text: string;
}

/** Gives `handle` the types of the route's own schemas. */
export function route<Query, Body>(definition: Route<Query, Body>): Route {
  return definition;
}

/** A refusal that only HTTP has, and so has no code among those of tool calls. */
export class Denial extends Error {
  constructor(
    readonly status: 401 | 403,
    message: string,
  ) {
    super(message);
  }
}

export function jsonResponse(text: string, status = 200): Response {
  return new Response(text, { status, headers: { "content-type": "application/json" } });
}
