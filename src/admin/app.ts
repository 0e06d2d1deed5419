import { Hono } from "hono";
import type { Access } from "../frontend/http/access.js";
import type { Gateway } from "../gateway/gateway.js";

/** Every route but `/mcp`. Host and Origin have been checked already. */
export function createApp(_gateway: Gateway, _access: Access): Hono {
  return new Hono().get("/healthz", (context) => context.json({ status: "ok" }));
}
