// A gateway that stands in for one server passes on the methods that it does not know, such as those of an extension.
import type { Downstream } from "../../outbound/downstream.js";
import type { CallContext } from "../../policy/context.js";
import { needsListedNames } from "../../policy/tools.js";
import { foldKey, objectText, rawMember } from "../../protocol/members.js";
import { METHOD_NOT_FOUND, type Outcome, resultOf, RpcError } from "../../protocol/message.js";
import { deliver, metaFor } from "../deliver.js";
import type { AgentRequest } from "../request.js";
import { inSession } from "../resolve.js";
import type { Handler, Services } from "../services.js";

/** These are the gateway's own business in either era, however they are spelt. */
const KNOWN = new Set([
  ..."initialize ping server/discover subscriptions/listen logging/setlevel completion/complete".split(" "),
  ..."tools/call tools/list prompts/get prompts/list resources/read resources/list resources/templates/list".split(" "),
  ..."resources/subscribe resources/unsubscribe".split(" "),
  ..."initialized cancelled progress message roots/list_changed elicitation/complete"
    .split(" ")
    .map((name) => `notifications/${name}`),
]);
/** A server's tasks belong to the calls that the gateway runs for its sessions. */
const TASKS = /^(?:notifications\/)?tasks\b/;

export function relaysUnknown({ passthrough, catalogue }: Services, method: string): boolean {
  if (!passthrough || catalogue.servers[0]?.driver.hasFixedLists) return false;
  const folded = foldKey(method.trim());
  return !KNOWN.has(folded) && !TASKS.test(folded);
}

export function unknownRequestHandler(services: Services, method: string): Handler | undefined {
  return handlerFor(services, method, (request, context, server) =>
    deliver(services, request, context, { server, params: request.params.members }),
  );
}

export function unknownNotificationHandler(services: Services, method: string): Handler | undefined {
  return handlerFor(services, method, async ({ params }, context, server) => {
    const fault = server.faultOfDirectory(context);
    if (fault) throw fault;
    const instance = server.pool.instanceFor(context);
    if (!instance.link) await server.listOwn(context);
    const meta = rawMember("_meta", objectText(metaFor(server, context, params.meta)));
    instance.link?.notify?.(method, [...params.members, meta]);
    return resultOf({});
  });
}

function handlerFor(
  services: Services,
  method: string,
  relay: (request: AgentRequest, context: CallContext, server: Downstream) => Promise<Outcome>,
): Handler | undefined {
  const [server] = services.catalogue.servers;
  if (!server || !relaysUnknown(services, method)) return undefined;
  return (_services, request) =>
    inSession(
      services,
      request,
      () => true,
      (context) => {
        checkPolicy(context, method);
        return relay(request, context, server);
      },
    );
}

/** The gateway cannot tell what such a method does, so it could be a way around any rule about tools. */
function checkPolicy({ policy }: CallContext, method: string): void {
  if (!needsListedNames(policy)) return;
  throw new RpcError(
    METHOD_NOT_FOUND,
    `workgate does not know ${method.slice(0, 100)}, so it cannot hold it to policy.tools or policy.readOnly. The user can remove those.`,
  );
}
