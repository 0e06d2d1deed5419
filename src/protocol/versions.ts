export const MODERN_VERSION = "2026-07-28";
export const NEWEST_LEGACY_VERSION = "2025-11-25";
export const LEGACY_VERSIONS: readonly string[] = [NEWEST_LEGACY_VERSION, "2025-06-18", "2025-03-26", "2024-11-05"];
export const SUPPORTED_VERSIONS: readonly string[] = [MODERN_VERSION, ...LEGACY_VERSIONS];

export type Era = "legacy" | "modern";

export const VERSION_KEY = "io.modelcontextprotocol/protocolVersion";
export const CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities";
export const CLIENT_INFO_KEY = "io.modelcontextprotocol/clientInfo";
export const SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo";
export const LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel";
export const SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId";

/** From the most verbose to the least. */
export const LOG_LEVELS: readonly string[] = [
  "debug",
  "info",
  "notice",
  "warning",
  "error",
  "critical",
  "alert",
  "emergency",
];

export type ListKind = "tools" | "prompts" | "resources";
export const LIST_KINDS: readonly ListKind[] = ["tools", "prompts", "resources"];
