// What a host's settings for a session add up to, with those that it inherits.
import { isInside } from "../platform/paths.js";
import type { Member } from "../protocol/json.js";
import { foldKey, isRecord, member } from "../protocol/members.js";
import type { SessionRecord } from "./record.js";

const MAX_REPLACED_SECRETS = 256;

type Texts = Readonly<Record<string, string>>;

export interface SessionSettings {
  readonly vars: Texts | undefined;
  readonly env: Texts | undefined;
  readonly meta: readonly Member[] | undefined;
  /** `mcpServers` as JSON text, so that a change is easy to see. */
  readonly servers: string | undefined;
  /** The host has moved a parent, so that this session's root no longer lies within it. */
  readonly isOutsideParent: boolean;
}

export const NO_SETTINGS: SessionSettings = {
  vars: undefined,
  env: undefined,
  meta: undefined,
  servers: undefined,
  isOutsideParent: false,
};

/** `lineage` is a session's ancestors from the top down, and then the session. Of two values for one name, the later wins. */
export function settingsOf(lineage: readonly SessionRecord[]): SessionSettings {
  const hosts = lineage.flatMap(({ host }) => host ?? []);
  const metaEntries = hosts.flatMap(({ meta = {} }) => Object.entries(meta));
  const meta = [...new Map(metaEntries.map(([key, value]) => [foldKey(key), member(key, value)])).values()];
  const servers = merged(hosts.map(({ mcpServers }) => mcpServers));
  const settings = {
    vars: merged(hosts.map(({ vars }) => vars)),
    env: merged(hosts.map(({ env }) => env)),
    meta: meta.length > 0 ? meta : undefined,
    servers: servers && JSON.stringify(servers),
    isOutsideParent: hosts.some(({ root }, index) => index > 0 && !isInside(hosts[index - 1]?.root ?? root, root)),
  };
  return Object.values(settings).some(Boolean) ? settings : NO_SETTINGS;
}

/** The values that no log, audit line or error may show, and then the latest of those that they have replaced. */
export function secretsOf({ vars, env, servers = "{}" }: SessionSettings, earlier: readonly string[] = []): string[] {
  const valuesIn = (object: unknown): unknown[] => (isRecord(object) ? Object.values(object) : []);
  const given = valuesIn(JSON.parse(servers)).flatMap((entry) => (isRecord(entry) ? [entry.env, entry.headers] : []));
  const present = [vars, env, ...given].flatMap(valuesIn).filter((value) => typeof value === "string");
  return [...new Set([...present, ...earlier])].slice(0, present.length + MAX_REPLACED_SECRETS);
}

function merged<Value>(
  all: readonly (Readonly<Record<string, Value>> | undefined)[],
): Record<string, Value> | undefined {
  const entries = all.flatMap((each = {}) => Object.entries(each));
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
