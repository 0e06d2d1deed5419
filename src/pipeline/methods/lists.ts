import { listedTools } from "../../catalogue/tool-list.js";
import type { NamedKind } from "../../catalogue/tool-table.js";
import { showsPages } from "../../protocol/apps.js";
import { memberNamed, rawMember } from "../../protocol/members.js";
import { INVALID_PARAMS, type Outcome, outcomeFrom, RpcError } from "../../protocol/message.js";
import { inSession, type NeedsRoots } from "../resolve.js";
import type { Handler } from "../services.js";

const rendered = new WeakMap<object, Map<string, Outcome>>();

/** All in one page, since some agents never ask for a second. */
export function listNamed(kind: NamedKind): Handler {
  return (services, request) => {
    const { catalogue, config } = services;
    const { modern, capabilities } = request.agent;
    const cursor = memberNamed(request.params.members, "cursor")?.text ?? "null";
    if (cursor !== "null" && cursor !== '""')
      throw new RpcError(INVALID_PARAMS, "This cursor is not one that the gateway gave.");
    const needsRoots: NeedsRoots = (tentative) => catalogue.needsOwnInstanceToList(tentative);
    return inSession(services, request, needsRoots, async (context) => {
      const table = await catalogue.fullTableFor(context, { evenIfTentative: true });
      const { policy } = context;
      if (kind === "prompts")
        return listOf(
          kind,
          table.promptsUnder(policy).map(([name, route]) => table.exposedText(name, route, modern)),
        );
      const view = { modern, showsPages: showsPages(capabilities), toolSearch: config.gateway.toolSearch };
      const [tools, key] = [table.toolsUnder(policy), Object.values(view).join()];
      const byView = rendered.get(tools) ?? new Map<string, Outcome>();
      const outcome = byView.get(key) ?? listOf(kind, listedTools(table, policy, view));
      rendered.set(tools, byView.set(key, outcome));
      return outcome;
    });
  };
}

function listOf(kind: NamedKind, texts: readonly string[]): Outcome {
  return outcomeFrom("result", [rawMember(kind, `[${texts.join(",")}]`)]);
}
