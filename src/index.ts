export type { GatewayConfig } from "./config/schema.js";
export { createGateway } from "./library/gateway.js";
export type {
  Approval,
  CallOptions,
  Gateway,
  NewSession,
  Session,
  SessionChanges,
  SessionInfo,
  Tool,
  ToolResult,
} from "./library/types.js";
