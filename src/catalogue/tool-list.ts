// The definitions in an agent's `tools/list`.
import type { Policy } from "../policy/policy.js";
import { withAudience } from "../protocol/apps.js";
import { memberNamed, membersOf, objectText, stringAt, without } from "../protocol/members.js";
import { isFor, opensPage } from "./pages.js";
import type { Route, ToolTable } from "./tool-table.js";

/** All that a list depends on, apart from its table and policy. */
export interface ListView {
  readonly modern: boolean;
  /** The agent has declared MCP Apps. */
  readonly showsPages: boolean;
  readonly toolSearch: boolean;
}

const SCHEMA_ID = /"\$id"\s*:\s*"((?:[^"\\]|\\.)*)"/g;

export function listedTools(table: ToolTable, policy: Policy, view: ListView): string[] {
  const routes = [...table.toolsUnder(policy)].filter(([, route]) => isListed(table, route, view));
  const textOf = (name: string, route: Route): string => {
    const text = table.exposedText(name, route, view.modern);
    // A result that is cut has no `structuredContent`, and clients refuse that from a tool with an output schema.
    return policy.resultBytes === undefined ? text : objectText(without(membersOf(text), "outputSchema"));
  };
  if (table.passthrough || !view.showsPages) return withDistinctIds(routes.map(([name, route]) => textOf(name, route)));

  // The agent lets any page call whatever is visible to apps on its connection, which here is every server's.
  const exposed = routes.map(([name, route]) => {
    const text = textOf(name, route);
    if (table.pages.servers.has(route.server)) return text;
    return objectText(withAudience(membersOf(text), isFor("model", route.entry) ? ["model"] : []));
  });
  // A page knows its tools by their own names, and some agents refuse it a name that is not listed.
  const forPages = [...table.ownNames].flatMap(([name, exposedNames]) => {
    const route = table.pageRoute(policy, exposedNames);
    return route ? objectText(withAudience(membersOf(textOf(name, route)), ["app"])) : [];
  });
  return withDistinctIds([...exposed, ...forPages]);
}

/** Under tool search, the agent still needs the tools that open a page, and those that only a page calls. */
export function isListed(
  table: ToolTable,
  route: Route,
  { showsPages, toolSearch }: Omit<ListView, "modern">,
): boolean {
  if (table.passthrough) return true;
  if (!isFor("model", route.entry)) return showsPages;
  return !toolSearch || route.server.config.internal === true || (showsPages && opensPage(route.entry));
}

/**
 * The SDK's clients keep all output schemas by their `$id`. Given two under one id, they check a result against the
 * wrong one or reject the list, so the later one is left out.
 */
function withDistinctIds(tools: string[]): string[] {
  const seen = new Map<string, { schema: string; isRoot: boolean }>();
  return tools.map((tool) => {
    const members = tool.includes('"$id"') ? membersOf(tool) : [];
    const schema = memberNamed(members, "outputSchema")?.text;
    if (schema === undefined) return tool;
    const root = stringAt(membersOf(schema), "$id");
    const ids = [...schema.matchAll(SCHEMA_ID)].map(([, id]) => JSON.parse(`"${id}"`) as string);
    const clashes = (id: string): boolean => {
      const earlier = seen.get(id);
      return earlier !== undefined && earlier.schema !== schema && (earlier.isRoot || id === root);
    };
    if (ids.some(clashes)) return objectText(without(members, "outputSchema"));
    for (const id of ids) seen.set(id, { schema, isRoot: id === root });
    return tool;
  });
}
