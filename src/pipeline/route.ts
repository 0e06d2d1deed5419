// The second phase: which server, and which of its tools or prompts, a name means.
import { within } from "../async/time.js";
import { type Catalogue, LIST_TIMEOUT_MS } from "../catalogue/catalogue.js";
import { mayBeHashed, prefixed } from "../catalogue/names.js";
import { type NamedKind, type Route, routeTo, type ToolTable } from "../catalogue/tool-table.js";
import { Failure } from "../errors.js";
import type { Downstream } from "../outbound/downstream.js";
import { type CallContext, directoryNotSet } from "../policy/context.js";
import type { Policy } from "../policy/policy.js";
import { allowsToolName, needsListedNames } from "../policy/tools.js";
import { INVALID_PARAMS, RpcError } from "../protocol/message.js";
import type { ToolTarget } from "./arguments.js";
import type { AgentRequest } from "./request.js";
import type { Services } from "./services.js";

type RouteServices = Pick<Services, "catalogue" | "middleware">;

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

export async function routeTool(
  services: RouteServices,
  request: AgentRequest,
  context: CallContext,
  { name, via }: ToolTarget,
): Promise<Route> {
  const outer = via === undefined ? undefined : await routeName(services, request, context, "tools", via);
  const route = await routeName(services, request, context, "tools", name);
  const definition = (outer ?? route).entry?.text;
  if (definition !== undefined) request.agent.verify?.(definition, request.params.members);
  return route;
}

export async function routeName(
  { catalogue, middleware }: RouteServices,
  { cancellation, continues }: AgentRequest,
  context: CallContext,
  kind: NamedKind,
  name: string,
): Promise<Route> {
  const loading = catalogue.loadingFor(context);
  if (loading) await loading;
  const { policy } = context;
  const before = catalogue.tableFor(context);
  const known = before.allowedRoute(policy, kind, name);
  if (known && !needsCurrentDefinition(known, policy)) return known;

  const candidates = known ? [known.server] : candidatesFor(catalogue, before, context, kind, name);
  const listing = cancellation.race(Promise.all(candidates.map((server) => relist(server, context))));
  // A server may have to start for this, and a call that has not been sent yet can be told that it did not run.
  const isWaiting = !continues && candidates.some((server) => server.pool.find(context)?.state !== "running");
  const failures = await (isWaiting ? cancellation.hold(listing) : listing);
  cancellation.check();
  const table = catalogue.tableFor(context);
  const route = table.allowedRoute(policy, kind, name);
  const failure = failures[route ? candidates.indexOf(route.server) : 0];
  if (route && !(failure && needsCurrentDefinition(route, policy))) return route;

  // Some servers take names that they do not list, so where no rule or middleware goes by names, the one that fits is tried.
  const [server, rival] = candidates;
  if (!server || (rival && table.prefixOf(rival) === table.prefixOf(server))) throw new UnknownName(kind, name);
  const start = prefixed(table.prefixOf(server), "");
  const goesByNames = needsListedNames(policy) || (kind === "tools" && !middleware.isEmpty);
  const mayGuess = !goesByNames && !server.pins && !table[kind].has(name) && name.startsWith(start);
  if (mayGuess && !server.config.onlyTools) return routeTo(server, name.slice(start.length));
  throw failure ?? new UnknownName(kind, name);
}

/** Where policy goes by a tool's definition, a cached one will not do. */
function needsCurrentDefinition({ server }: Route, policy: Policy): boolean {
  if (server.driver.hasFixedLists) return false;
  return server.pins !== undefined || policy.readOnly || server.config.pathArguments.length > 0;
}

/** The servers that could turn out to have the name, the longest prefix first. */
function candidatesFor(
  catalogue: Catalogue,
  table: ToolTable,
  context: CallContext,
  kind: NamedKind,
  name: string,
): Downstream[] {
  const { policy, vars } = context;
  // A name that is listed and not allowed, or could never be allowed, starts nothing.
  if (table[kind].has(name)) return [];
  const couldBeAllowed = (server: Downstream): boolean => {
    const own = name.slice(prefixed(table.prefixOf(server), "").length);
    return kind === "prompts" || mayBeHashed(name) || allowsToolName(policy, prefixed(server.config.prefix, own));
  };
  return catalogue
    .possibleOwners(kind, name, context)
    .filter((server) => server.isVisibleWith(vars) && couldBeAllowed(server))
    .sort((a, b) => table.prefixOf(b).length - table.prefixOf(a).length);
}

/** Gets the lists from the instance that would take the call, or failing that the common ones. Gives what went wrong. */
async function relist(server: Downstream, context: CallContext): Promise<Failure | undefined> {
  const { name, startTimeoutSeconds } = server.config;
  try {
    if (!server.canRunAt(context)) {
      if (!server.listingFor(context)) await within(LIST_TIMEOUT_MS, server.fill(context)?.done ?? Promise.resolve());
      return server.listingFor(context) ? undefined : (context.broken ?? directoryNotSet(context));
    }
    if (await within(startTimeoutSeconds * 1000 + LIST_TIMEOUT_MS, server.listOwn(context))) return undefined;
    return new Failure("server_unavailable", `Server '${name}' does not list its tools. Try again later.`);
  } catch (error) {
    return error instanceof Failure
      ? error
      : new Failure("server_unavailable", `Server '${name}' could not list its tools.`);
  }
}
