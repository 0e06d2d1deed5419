export type { GatewayConfig } from "./config/schema.js";
export type { ErrorCode } from "./errors.js";
export { createGateway } from "./library/gateway.js";
export type {
  Approval,
  CallOptions,
  Gateway,
  GatewayError,
  GatewayOptions,
  NewSession,
  OpenSession,
  ServerInfo,
  Session,
  SessionChanges,
  SessionInfo,
  Tool,
} from "./library/types.js";
export type { Middleware, ToolResult } from "./pipeline/middleware-types.js";
export type { AuditEntry } from "./telemetry/audit-entry.js";
export type { EventMap } from "./telemetry/event-types.js";
