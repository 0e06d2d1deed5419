// Entries are pasted from other tools' files, keys and all.
import { isRecord } from "../protocol/members.js";
import type { KeyPath, Problems } from "./problems.js";

const UNUSED = `
  description name title display_name displayName icon iconPath note notes comment version gallery built-in source id
  autoApprove autoApproved alwaysAllow alwaysLoad trust defer_loading required dev watchPaths fromMarketplace
  timeout networkTimeout initTimeout startup_timeout_sec startup_timeout_ms tool_timeout_sec
  envFile env_keys env_vars bearer_token_env_var http_headers env_http_headers headersHelper requestOptions
  auth authProviderType targetAudience targetServiceAccount`
  .trim()
  .split(/\s+/);
const UNUSED_IN_OAUTH = `
  authorizationUrl tokenUrl registrationUrl audiences tokenParamName authServerMetadataUrl`
  .trim()
  .split(/\s+/);

export const ALLOW_LIST_KEYS = ["includeTools", "allowedTools", "enabledTools", "enabled_tools", "tools"];
export const DENY_LIST_KEYS = ["excludeTools", "disabledTools", "disabled_tools", "blockedTools"];
const SWITCHES = ["enabled", "isActive"];
const RENAMED = new Map([
  ["httpUrl", "url"],
  ["serverUrl", "url"],
  ["transport", "type"],
  ["transportType", "type"],
  ["sandboxEnabled", "sandbox"],
]);

interface PastedEntry {
  /** The entry without other tools' keys. Unknown keys remain, for the validator to report. */
  readonly entry: Record<string, unknown>;
  /** The server's own names of the only tools that may be used, if the entry lists them. */
  readonly onlyTools: string[] | undefined;
  readonly deniedTools: string[];
}

/** Takes other tools' keys out of an entry, each with a warning. Those that restrict are obeyed. */
export function readPasted(pasted: Record<string, unknown>, path: KeyPath, problems: Problems): PastedEntry {
  const entry = new Map<string, unknown>();
  let onlyTools: string[] | undefined;
  let isOff = false;
  const deniedTools: string[] = [];
  for (const [key, value] of Object.entries(pasted)) {
    const at = [...path, key];
    const ours = RENAMED.get(key);
    const obeyed = (remedy: string): void => problems.warn(at, `another tool's key, which is obeyed. ${remedy}`);
    if (value === undefined) continue;
    if (UNUSED.includes(key)) problems.warn(at, ignored(key));
    else if (ours !== undefined && pasted[ours] === undefined) {
      entry.set(ours, value);
      obeyed(`Here it is "${ours}".`);
    } else if (ours !== undefined) {
      if (value !== pasted[ours]) problems.error(at, `this and "${ours}" mean the same. Keep only "${ours}".`);
    } else if (SWITCHES.includes(key)) {
      if (typeof value !== "boolean") problems.error(at, "this must be true or false.");
      isOff ||= value === false;
      obeyed('Here it is "disabled".');
    } else if ([...ALLOW_LIST_KEYS, "available_tools", ...DENY_LIST_KEYS].includes(key)) {
      const names = toolNames(value, at, problems);
      const denies = DENY_LIST_KEYS.includes(key);
      const meansAll = key === "tools" ? names.includes("*") : key === "available_tools" && names.length === 0;
      if (denies) deniedTools.push(...names);
      else if (!meansAll) onlyTools = names.filter((name) => onlyTools?.includes(name) ?? true);
      if (key !== "includeTools") obeyed(`Here it is ${denies ? "policy.tools.deny" : '"includeTools"'}.`);
    } else entry.set(key, key === "oauth" && isRecord(value) ? readOAuth(value, at, problems) : value);
  }
  if (isOff) entry.set("disabled", true);
  if (/^streamable[_-]?http$/i.test(String(entry.get("type")))) entry.set("type", "http");
  if (entry.get("type") === "local") entry.set("type", "stdio");
  return { entry: Object.fromEntries(entry), onlyTools, deniedTools };
}

function ignored(key: string): string {
  const ours = /timeout/i.test(key) ? ' Here it is "timeoutSeconds" or "startTimeoutSeconds".' : "";
  const imported = /env|headers$/.test(key) ? " `workgate init --from` translates it." : "";
  return `another tool's key, which has no effect here.${ours}${imported}`;
}

function toolNames(value: unknown, path: KeyPath, problems: Problems): string[] {
  if (Array.isArray(value) && value.every((name) => typeof name === "string")) return value;
  problems.error(path, "this must be a list of tool names.");
  return [];
}

function readOAuth(pasted: Record<string, unknown>, path: KeyPath, problems: Problems): unknown {
  const { enabled, scope, ...rest } = pasted;
  if (enabled === false) return false;
  const scopes = rest.scopes ?? scope;
  for (const key of Object.keys(rest)) if (UNUSED_IN_OAUTH.includes(key)) problems.warn([...path, key], ignored(key));
  return {
    ...Object.fromEntries(Object.entries(rest).filter(([key]) => !UNUSED_IN_OAUTH.includes(key))),
    ...(scopes !== undefined && { scopes: typeof scopes === "string" ? scopes.split(/\s+/).filter(Boolean) : scopes }),
  };
}
