// The second phase: which server, and which of its tools or prompts, a name means.
import type { Downstream } from "../downstream/downstream.js";
import { readsDirectory } from "../downstream/listing.js";
import { needsDirectory } from "../downstream/placement.js";
import { Failure } from "../errors.js";
import { allowsToolName, needsListedNames } from "../policy/tools.js";
import { INVALID_PARAMS, RpcError } from "../protocol/message.js";
import { within } from "../time.js";
import type { Call } from "./call.js";
import { LIST_PATIENCE_MS } from "./catalogue.js";
import type { Gateway } from "./gateway.js";
import { couldExpose, mayBeHashed, prefixed } from "./names.js";
import type { Seat } from "./seat.js";
import { settleSeat } from "./seating.js";
import { type NamedKind, type Route, routeTo, type View } from "./view.js";

/** A name that is not allowed gets the same answer as one that does not exist. */
export class UnknownName extends RpcError {
  constructor(kind: NamedKind, name: string) {
    const what = kind === "tools" ? "tool" : "prompt";
    super(
      INVALID_PARAMS,
      `Unknown ${what}: ${name.slice(0, 200)}. It does not exist or is not allowed here; use a name from ${kind}/list.`,
    );
  }
}

export async function routeName(gateway: Gateway, call: Call, kind: NamedKind, name: string): Promise<Route> {
  const { catalogue } = gateway;
  if (catalogue.loading) await catalogue.loading;
  let seat = call.seat as Seat;
  const known = allowedRoute(catalogue.viewFor(seat), seat, kind, name);
  if (known && !(seat.place.tentative && wantsDirectory(known.server)) && !needsCurrentDefinition(known, seat))
    return known;

  const candidates = known ? (known.server ? [known.server] : []) : candidatesFor(gateway, seat, kind, name);
  if ((known && !known.server) || candidates.some(wantsDirectory)) seat = await settleSeat(gateway, call);
  const failures = await call.cancellation.race(Promise.all(candidates.map((server) => relist(server, seat))));
  // A server that had never been listed may just have said that it reads the directory.
  if (candidates.some(wantsDirectory)) seat = await settleSeat(gateway, call);
  const view = catalogue.viewFor(seat);
  const route = allowedRoute(view, seat, kind, name);
  const failure = failures[route?.server ? candidates.indexOf(route.server) : 0];
  if (route && !(failure && needsCurrentDefinition(route, seat))) return route;

  const [server, rival] = candidates;
  if (!server || (rival && view.prefixOf(rival) === view.prefixOf(server))) throw new UnknownName(kind, name);
  const start = prefixed(view.prefixOf(server), "");
  const mayGuess = !needsListedNames(seat.policy) && !server.pins && !view[kind].has(name) && name.startsWith(start);
  if (mayGuess && !server.config.onlyTools) return routeTo(server, name.slice(start.length));
  throw failure ?? new UnknownName(kind, name);
}

/** Whether a call to this server, or without one to the gateway's own tools, is worth asking a client's roots for. */
export function wantsDirectory(server: Downstream | undefined): boolean {
  if (!server) return true;
  const { config } = server;
  return (
    needsDirectory(config) ||
    config.launch.kind === "builtin" ||
    config.pathArguments.length + config.commandArguments.length > 0 ||
    readsDirectory(server.common)
  );
}

/** Whether the server would have to be reached in a directory that the client's roots may yet overrule. */
export function isPremature({ place }: Seat, server: Downstream): boolean {
  return place.tentative && server.config.scope !== "shared" && wantsDirectory(server);
}

function allowedRoute(view: View, { policy }: Seat, kind: NamedKind, name: string): Route | undefined {
  if (kind === "tools") return view.toolsUnder(policy).get(name);
  const route = view.prompts.get(name);
  return route?.server && view.allowsServer(policy, route.server) ? route : undefined;
}

/** Where policy goes by a tool's definition, a cached one will not do. */
function needsCurrentDefinition({ server }: Route, { policy }: Seat): boolean {
  if (!server || server.config.launch.kind === "builtin") return false;
  return server.pins !== undefined || policy.readOnly || server.config.pathArguments.length > 0;
}

/** The servers that could turn out to have the name, the longest prefix first. */
function candidatesFor({ catalogue }: Gateway, seat: Seat, kind: NamedKind, name: string): Downstream[] {
  const view = catalogue.viewFor(seat);
  // A name that is listed and not allowed, or could never be allowed, starts nothing.
  if (view[kind].has(name)) return [];
  const couldBeAllowed = (server: Downstream): boolean => {
    const own = name.slice(prefixed(view.prefixOf(server), "").length);
    return kind === "prompts" || mayBeHashed(name) || allowsToolName(seat.policy, prefixed(server.config.prefix, own));
  };
  return catalogue.servers
    .filter(
      (server) => server.isVisibleWith(seat.vars) && couldExpose(view.prefixOf(server), name) && couldBeAllowed(server),
    )
    .sort((a, b) => view.prefixOf(b).length - view.prefixOf(a).length);
}

/** Gets the lists from the instance that would take the call, or failing that the common ones. Gives what went wrong. */
async function relist(server: Downstream, seat: Seat): Promise<Failure | undefined> {
  const { name, startTimeoutSeconds } = server.config;
  try {
    if (!server.canRunAt(seat)) {
      if (!server.isListed) await within(LIST_PATIENCE_MS, server.fill()?.done ?? Promise.resolve());
      return server.isListed ? undefined : (seat.place.broken ?? seat.notSet());
    }
    if (await within(startTimeoutSeconds * 1000 + LIST_PATIENCE_MS, server.listOwn(seat))) return undefined;
    return new Failure("server_unavailable", `Server '${name}' does not list its tools. Try again later.`);
  } catch (error) {
    return error instanceof Failure
      ? error
      : new Failure("server_unavailable", `Server '${name}' could not list its tools.`);
  }
}
