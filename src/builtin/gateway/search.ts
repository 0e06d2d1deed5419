import type MiniSearch from "minisearch";
import { z } from "zod";
import { isFor } from "../../catalogue/pages.js";
import type { Route } from "../../catalogue/tool-table.js";
import { Failure } from "../../errors.js";
import { loadModule } from "../../platform/headroom.js";
import { membersAt, membersOf, stringAt } from "../../protocol/members.js";
import type { BuiltinHost } from "../host.js";
import type { ToolCall } from "../server.js";
import { defineTool, type Tool } from "../tool.js";

export const CALL_TOOL = "call_tool";
const MAX_FOUND = 8;
const FILLER = new Set(["a", "an", "the", "of", "to", "in", "on", "for", "and", "or", "with", "my"]);
const indexes = new WeakMap<object, MiniSearch>();

export function searchTools(host: BuiltinHost): Tool<ToolCall>[] {
  return [
    defineTool({
      name: "search_tools",
      description: "Find tools for a task, best first, with their input schemas. Run one with call_tool.",
      effect: "reads",
      input: { query: z.string().min(1).max(1000).describe("What you want to do, or a tool's name") },
      async run({ query }, { context }: ToolCall) {
        const table = await host.catalogue.fullTableFor(context);
        const routes = table.toolsUnder(context.policy);
        const ranked = (await indexOf(routes)).search(query).map(({ id }) => String(id));
        const names = [...new Set([...(isSearchable(routes.get(query)) ? [query] : []), ...ranked])].slice(
          0,
          MAX_FOUND,
        );
        const tools = names.map(
          (name) => JSON.parse(table.exposedText(name, routes.get(name) as Route, true)) as Record<string, unknown>,
        );
        const entries = tools.map(
          ({ name, description = "", inputSchema }) =>
            `${String(name)}: ${String(description)}\nInput: ${JSON.stringify(inputSchema)}`,
        );
        return { text: entries.join("\n\n") || "No tool matches. Try other words.", data: { tools } };
      },
    }),
    defineTool({
      name: CALL_TOOL,
      description: "Run a tool that search_tools found.",
      effect: "destroys",
      input: { name: z.string(), arguments: z.looseObject({}).optional() },
      // A good call is unwrapped before it is routed, so only one that names this tool itself gets here.
      run: () => {
        throw new Failure("invalid_arguments", "Give the name of the tool itself, as search_tools showed it.");
      },
    }),
  ];
}

/** The gateway's own tools are in every list, and a tool that is only for a page is not the model's to call. */
function isSearchable(route: Route | undefined): boolean {
  return route !== undefined && !route.server.config.internal && isFor("model", route.entry);
}

async function indexOf(routes: ReadonlyMap<string, Route>): Promise<MiniSearch> {
  const { default: Index } = await loadModule(() => import("minisearch"));
  let index = indexes.get(routes);
  if (index) return index;
  index = new Index({
    fields: ["name", "description", "parameters"],
    tokenize: (text) => text.replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2").split(/[^\p{L}\p{N}]+/u),
    processTerm: (term) => (FILLER.has(term.toLowerCase()) ? null : term.toLowerCase()),
    searchOptions: { boost: { name: 3 }, prefix: (term) => term.length > 2, fuzzy: 0.2 },
  });
  for (const [name, route] of routes) {
    if (!route.entry || !isSearchable(route)) continue;
    const tool = membersOf(route.entry.text);
    const parameters = membersAt(membersAt(tool, "inputSchema"), "properties").map(({ key }) => key);
    index.add({
      id: name,
      name,
      description: `${stringAt(tool, "title") ?? ""} ${stringAt(tool, "description") ?? ""}`,
      parameters: parameters.join(" "),
    });
  }
  indexes.set(routes, index);
  return index;
}
