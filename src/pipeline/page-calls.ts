// An agent that shows pages (MCP Apps) passes their calls on as its own, so any call of such an agent may be a page's.
import { isFor } from "../catalogue/pages.js";
import { isListed } from "../catalogue/tool-list.js";
import type { Route } from "../catalogue/tool-table.js";
import type { CallContext } from "../policy/context.js";
import { showsPages } from "../protocol/apps.js";
import { INVALID_PARAMS, RpcError } from "../protocol/message.js";
import type { ToolTarget } from "./arguments.js";
import type { AgentRequest } from "./request.js";
import { UnknownName } from "./route.js";
import type { Services } from "./services.js";

type PageServices = Pick<Services, "catalogue" | "config" | "passthrough">;

export function mayBeFromPage({ passthrough }: PageServices, { agent }: AgentRequest, { via }: ToolTarget): boolean {
  return via === undefined && !passthrough && showsPages(agent.capabilities);
}

/** A page calls a tool by the server's own name for it. Rules, middleware and the audit go by the exposed one. */
export async function exposedNameOf(
  { catalogue }: PageServices,
  { cancellation }: AgentRequest,
  context: CallContext,
  name: string,
): Promise<string> {
  const known = catalogue.tableFor(context);
  if (known.tools.has(name)) return name;
  const table = await cancellation.race(catalogue.fullTableFor(context));
  const exposedNames = table.ownNames.get(name) ?? [];
  const [meant, rival] = table.rivalsUnder(context.policy, exposedNames);
  if (meant === undefined) return name;
  if (rival !== undefined) {
    throw new RpcError(
      INVALID_PARAMS,
      `Several servers with pages have a tool named ${name}, and workgate cannot tell whose page is calling. The user can give one of them an entry of its own in the agent, with \`workgate wrap\`.`,
    );
  }
  if (!table.pageRoute(context.policy, exposedNames)) throw new UnknownName("tools", name);
  return meant;
}

/** Keeps the model from what is only for pages, and pages from what the agent could not know to refuse them. */
export function checkAudience(
  services: PageServices,
  request: AgentRequest,
  context: CallContext,
  target: ToolTarget,
  route: Route,
): void {
  if (target.via !== undefined && !isFor("model", route.entry)) throw new UnknownName("tools", target.name);
  if (!mayBeFromPage(services, request, target)) return;
  const table = services.catalogue.tableFor(context);
  const { servers } = table.pages;
  if (servers.size === 0 || servers.has(route.server)) return;
  // The agent goes by each tool's visibility, which it knows only for those in its list.
  const view = { showsPages: true, toolSearch: services.config.gateway.toolSearch };
  if (!route.entry || !isListed(table, route, view)) throw new UnknownName("tools", target.name);
}
