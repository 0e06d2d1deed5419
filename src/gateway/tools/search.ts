import type MiniSearch from "minisearch";
import { z } from "zod";
import { membersAt, membersOf, stringAt } from "../../protocol/members.js";
import { defineTool } from "../../servers/tool.js";
import { exposedText, type Route } from "../view.js";
import type { OwnContext, OwnTool } from "./context.js";

export const CALL_TOOL = "call_tool";
const MOST_FOUND = 8;
const FILLER = new Set(["a", "an", "the", "of", "to", "in", "on", "for", "and", "or", "with", "my"]);
const indexes = new WeakMap<object, MiniSearch>();

export function searchTools(): OwnTool[] {
  return [
    defineTool({
      name: "search_tools",
      description: "Find tools for a task, best first, with their input schemas. Run one with call_tool.",
      effect: "reads",
      input: { query: z.string().min(1).max(1000).describe("What you want to do, or a tool's name") },
      async run({ query }, { gateway, seat }: OwnContext) {
        const routes = (await gateway.catalogue.fullViewFor(seat)).toolsUnder(seat.policy);
        const ranked = (await indexOf(routes)).search(query).map(({ id }) => id as string);
        const names = [...new Set([...(routes.get(query)?.server ? [query] : []), ...ranked])].slice(0, MOST_FOUND);
        const tools = names.map(
          (name) => JSON.parse(exposedText(name, routes.get(name) as Route, true)) as Record<string, unknown>,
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
      run: () => {
        throw new TypeError("call_tool is unwrapped before it is run.");
      },
    }),
  ];
}

async function indexOf(routes: ReadonlyMap<string, Route>): Promise<MiniSearch> {
  const { default: Index } = await import("minisearch");
  let index = indexes.get(routes);
  if (index) return index;
  index = new Index({
    fields: ["name", "description", "parameters"],
    tokenize: (text) => text.replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2").split(/[^\p{L}\p{N}]+/u),
    processTerm: (term) => (FILLER.has(term.toLowerCase()) ? null : term.toLowerCase()),
    searchOptions: { boost: { name: 3 }, prefix: (term) => term.length > 2, fuzzy: 0.2 },
  });
  for (const [name, { entry }] of routes) {
    if (!entry) continue;
    const tool = membersOf(entry.text);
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
