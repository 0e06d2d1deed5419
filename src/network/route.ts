// Decides whether a session may reach a host, and at which addresses. It opens no connection.
import { lookup } from "node:dns/promises";
import { isIP } from "node:net";
import { networkInterfaces } from "node:os";
import { within } from "../async/time.js";
import { formatTarget, grantFor, type NetworkRules, type Target } from "../policy/network.js";
import { isPublicAddress } from "./addresses.js";
import { LOCALHOST, upstreamFor, type UpstreamProxy } from "./upstream.js";

/** Behind a company's proxy, a lookup of an outside name may never be answered. */
const PROXIED_LOOKUP_TIMEOUT_MS = 2000;
/** Names that cannot be public, which a company's proxy might resolve all the same. */
const LOCAL_NAME = /^[^.]+$|\.(?:localhost|localdomain|local|internal|home\.arpa)$/;

/** What a route depends on besides the rules. */
export interface Machine {
  readonly env: Readonly<NodeJS.ProcessEnv>;
  readonly resolve: (name: string) => Promise<string[]>;
  ownAddresses(): string[];
}

export const thisMachine: Machine = {
  env: process.env,
  resolve: async (name) => (await lookup(name, { all: true })).map(({ address }) => address),
  ownAddresses: () => Object.values(networkInterfaces()).flatMap((all = []) => all.map(({ address }) => address)),
};

/** What a route needs to know about the session that asks for it. */
export interface RouteSession {
  readonly rules: NetworkRules;
  /** The machine's port that leads to this one of the session's, if the session listens there. */
  machinePortOf(port: number): Promise<number | undefined>;
}

/** A route has either the addresses that were judged, which alone may be dialled, or a company's proxy to ask. */
export type Route = {
  readonly target: Target;
  /** Whether a connection on this route may go on under other rules. */
  isAllowedBy(rules: NetworkRules): boolean;
} & (
  | { readonly addresses: readonly string[]; readonly port: number; readonly upstream?: undefined }
  | { readonly upstream: UpstreamProxy }
);

/** `policy.network` does not grant a target. */
export class HostRefused extends Error {
  constructor(target: Target, isListed: boolean) {
    const why = LOCALHOST.includes(target.host)
      ? "nothing in the session listens there, and the machine's own port is not in policy.network.localPorts or policy.network.allow"
      : isListed
        ? "it is not at a public address, so policy.network.allow must name it exactly"
        : "it is not in policy.network.allow";
    super(`The connection to ${formatTarget(target)} was refused: ${why}. The user can add it.`);
  }
}

/** Throws `HostRefused`. A name that the rules do not list is not even looked up, since a lookup carries data out. */
export async function findRoute(
  session: RouteSession,
  target: Target,
  scheme: "http" | "https",
  machine: Machine,
): Promise<Route> {
  const { host, port } = target;
  if (LOCALHOST.includes(host)) {
    const published = await session.machinePortOf(port);
    if (published !== undefined) return { target, addresses: ["127.0.0.1"], port: published, isAllowedBy: () => true };
    if (session.rules.localPorts.includes(port)) return localPortRoute(target);
  }
  const grant = grantFor(session.rules, target);
  if (grant === "none") throw new HostRefused(target, false);
  if (grant === "public" && !isIP(host) && LOCAL_NAME.test(host)) throw new HostRefused(target, true);

  const upstream = upstreamFor(target, scheme, machine.env);
  const resolve = async (): Promise<string[]> => (isIP(host) ? [host] : machine.resolve(host));
  const resolveIfPossible = async (): Promise<string[]> =>
    (await within(PROXIED_LOOKUP_TIMEOUT_MS, resolve()).catch(() => [])) ?? [];
  const found = !upstream ? await resolve() : grant === "public" ? await resolveIfPossible() : [];
  const own = machine.ownAddresses();
  const publicOnes = found.filter((address) => isPublicAddress(address, own));
  const addresses = grant === "any" ? found : publicOnes;
  // A company's proxy picks among the addresses itself, so there all must be granted.
  if (upstream ? addresses.length < found.length : addresses.length === 0) throw new HostRefused(target, true);

  const isPublic = grant === "public" || (!upstream && publicOnes.length === found.length);
  const isAllowedBy = (rules: NetworkRules): boolean =>
    isPublic ? grantFor(rules, target) !== "none" : grantFor(rules, target) === "any";
  return upstream ? { target, upstream, isAllowedBy } : { target, addresses, port, isAllowedBy };
}

export function localPortRoute(target: Target): Route {
  const { port } = target;
  return { target, addresses: ["127.0.0.1", "::1"], port, isAllowedBy: ({ localPorts }) => localPorts.includes(port) };
}
