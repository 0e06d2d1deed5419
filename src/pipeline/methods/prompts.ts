import type { Downstream } from "../../outbound/downstream.js";
import type { CallContext } from "../../policy/context.js";
import type { Member } from "../../protocol/json.js";
import { member, membersAt, objectText, rawMember, replacing, stringAt } from "../../protocol/members.js";
import { INVALID_PARAMS, resultOf, RpcError } from "../../protocol/message.js";
import { refuseRepeats } from "../../protocol/params.js";
import { deliver } from "../deliver.js";
import type { AgentRequest } from "../request.js";
import { inSession, whenNeededFor } from "../resolve.js";
import { routeName, UnknownName } from "../route.js";
import type { Handler, Services } from "../services.js";
import { routeResource } from "./resources.js";

export const getPrompt: Handler = (services, request) => {
  const { members } = request.params;
  const name = promptNameIn(members);
  return inSession(services, request, whenNeededFor(services, request, "prompts", name), async (context) => {
    const { server, named } = await routePrompt(services, request, context, name);
    return deliver(services, request, context, { server, params: replacing(members, named) });
  });
};

/** Completion goes to the server of the prompt or resource template that it refers to. */
export const complete: Handler = (services, request) =>
  inSession(
    services,
    request,
    () => true,
    async (context, session) => {
      const { members } = request.params;
      const reference = membersAt(members, "ref");
      refuseRepeats(reference);
      const template = stringAt(reference, "type") === "ref/resource" ? stringAt(reference, "uri") : undefined;
      const resource = template === undefined ? undefined : await routeResource(services, context, session, template);
      const { server, named } = resource
        ? { server: resource.server, named: member("uri", resource.uri) }
        : await routePrompt(services, request, context, promptNameIn(reference));
      const { hello } = server.listingFor(context) ?? {};
      // The first version of MCP had completion, and no capability for it.
      const lacksIt = hello && !hello.capabilities.completions && hello.version !== "2024-11-05";
      if (lacksIt || server.awaitsRoots(context)) return resultOf({ completion: { values: [] } });
      const params = replacing(members, rawMember("ref", objectText(replacing(reference, named))));
      return deliver(services, request, context, { server, params });
    },
  );

function promptNameIn(members: readonly Member[]): string {
  const name = stringAt(members, "name");
  if (name === undefined) throw new RpcError(INVALID_PARAMS, "name must be the name of a prompt.");
  return name;
}

async function routePrompt(
  services: Services,
  request: AgentRequest,
  context: CallContext,
  name: string,
): Promise<{ server: Downstream; named: Member }> {
  const route = await routeName(services, request, context, "prompts", name);
  if (!route.entry && route.server.driver.hasFixedLists) throw new UnknownName("prompts", name);
  return { server: route.server, named: member("name", route.name) };
}
