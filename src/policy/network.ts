// What `policy.network` grants. Nothing here looks a name up or opens a connection.
import { isIP } from "node:net";

/** `policy.network` as an object, as it is configured. */
export interface NetworkSettings {
  allow?: string[];
  localPorts?: number[];
}

/** A session under these rules has a loopback of its own, and reaches only what they grant. */
export interface NetworkRules {
  /** Every one of these lists must grant a host. There is always at least one. */
  readonly allow: readonly (readonly string[])[];
  /** The machine's own ports, which appear at the same number on the session's loopback. */
  readonly localPorts: readonly number[];
}

/** A host in the one spelling that `parseTarget` gives, and a port. IPv6 addresses have no brackets. */
export interface Target {
  readonly host: string;
  readonly port: number;
}

/** `host` is `*`, `*.domain`, or a host as in a `Target`. With no port, every port is meant. */
interface AllowEntry {
  readonly host: string;
  readonly port: number | undefined;
}

const MAX_NAME_LENGTH = 253;
const HOST_AND_PORT = /^(\[[\da-f:.]+\]|[^\s\p{Cc}:/\\?#@%[\]]+)(?::(\d{1,5}))?$/iu;
const NAME = /^[a-z\d_-]+(\.[a-z\d_-]+)*$/;

/** `true` is the machine's own network, and `false` is none. The result grants only what both sides grant. */
export function narrowNetwork(
  network: boolean | NetworkRules,
  settings: boolean | NetworkSettings = true,
): boolean | NetworkRules {
  if (network === false || settings === false) return false;
  if (settings === true) return network;
  const { allow = [], localPorts = [] } = settings;
  if (network === true) return { allow: [allow], localPorts: [...new Set(localPorts)] };
  return {
    allow: [...network.allow, allow],
    localPorts: network.localPorts.filter((port) => localPorts.includes(port)),
  };
}

/** Reads an entry of `network.allow`, or returns undefined if it is malformed. */
export function parseAllowEntry(written: string): AllowEntry | undefined {
  const split = splitPort(isIP(written) === 6 ? `[${written}]` : written);
  if (split === undefined || split.host === "*") return split;
  const isWildcard = split.host.startsWith("*.");
  const host = canonicalHost(isWildcard ? split.host.slice(2) : split.host);
  if (host === undefined || (isWildcard && isIP(host) !== 0)) return undefined;
  return { host: isWildcard ? `*.${host}` : host, port: split.port };
}

/** Reads `host:port` as a program sent it, or returns undefined if it is malformed. */
export function parseTarget(authority: string, defaultPort?: number): Target | undefined {
  const split = splitPort(authority);
  const host = split && canonicalHost(split.host);
  const port = split?.port ?? defaultPort;
  return host === undefined || port === undefined ? undefined : { host, port };
}

export function formatTarget({ host, port }: Target): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

/**
 * Which of a target's addresses may be dialled. Only an entry that names the host exactly grants any address, since
 * whoever owns a name under a wildcard can point it at this machine or its neighbours.
 */
export function grantFor(rules: NetworkRules, target: Target): "none" | "public" | "any" {
  const matches = rules.allow.map((list) =>
    list.flatMap((written) => parseAllowEntry(written) ?? []).filter((entry) => covers(entry, target)),
  );
  if (matches.some((entries) => entries.length === 0)) return "none";
  return matches.every((entries) => entries.some(({ host }) => host === target.host)) ? "any" : "public";
}

function covers({ host, port }: AllowEntry, target: Target): boolean {
  if (port !== undefined && port !== target.port) return false;
  return host === "*" || host === target.host || (host.startsWith("*.") && target.host.endsWith(host.slice(1)));
}

function splitPort(text: string): AllowEntry | undefined {
  const [, host, digits] = HOST_AND_PORT.exec(text) ?? [];
  const port = digits === undefined ? undefined : Number(digits);
  return host === undefined || port === 0 || (port ?? 0) > 65_535 ? undefined : { host, port };
}

/** The URL parser settles letter case, other scripts, and numeric forms such as `0x7f.1`. */
function canonicalHost(written: string): string | undefined {
  if (!URL.canParse(`http://${written}`)) return undefined;
  const { hostname } = new URL(`http://${written}`);
  if (hostname.startsWith("[")) return hostname.slice(1, -1);
  const name = hostname.replace(/\.$/, "");
  return NAME.test(name) && name.length <= MAX_NAME_LENGTH ? name : undefined;
}
