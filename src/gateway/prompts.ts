import type { Downstream } from "../downstream/downstream.js";
import type { Member } from "../protocol/json.js";
import { member, membersAt, objectText, rawMember, replacing, stringAt } from "../protocol/members.js";
import { INVALID_PARAMS, type Outcome, RpcError, resultOf } from "../protocol/message.js";
import { refuseRepeats } from "../protocol/params.js";
import type { Call } from "./call.js";
import { deliver } from "./delivery.js";
import type { Gateway } from "./gateway.js";
import { locateResource } from "./resources.js";
import { isPremature, routeName, UnknownName } from "./routing.js";
import type { Seat } from "./seat.js";
import { seatCall } from "./seating.js";

export async function getPrompt(gateway: Gateway, call: Call): Promise<Outcome> {
  await seatCall(gateway, call);
  const { server, named } = await locatePrompt(gateway, call, call.params.members);
  return deliver(gateway, call, server, replacing(call.params.members, named));
}

/** Completion goes to the server of the prompt or resource template that it refers to. */
export async function complete(gateway: Gateway, call: Call): Promise<Outcome> {
  await seatCall(gateway, call);
  const reference = membersAt(call.params.members, "ref");
  refuseRepeats(reference);
  const template = stringAt(reference, "type") === "ref/resource" ? stringAt(reference, "uri") : undefined;
  const resource = template === undefined ? undefined : await locateResource(gateway, call, template);
  const { server, named } = resource
    ? { server: resource.server, named: member("uri", resource.uri) }
    : await locatePrompt(gateway, call, reference);
  const seat = call.seat as Seat;
  const { hello } = server.listingFor(seat) ?? {};
  // The first version of MCP had completion, and no capability for it.
  const lacksIt = hello && !hello.capabilities.completions && hello.version !== "2024-11-05";
  if (lacksIt || isPremature(seat, server)) return resultOf({ completion: { values: [] } });
  return deliver(
    gateway,
    call,
    server,
    replacing(call.params.members, rawMember("ref", objectText(replacing(reference, named)))),
  );
}

async function locatePrompt(
  gateway: Gateway,
  call: Call,
  members: readonly Member[],
): Promise<{ server: Downstream; named: Member }> {
  const name = stringAt(members, "name");
  if (name === undefined) throw new RpcError(INVALID_PARAMS, "name must be the name of a prompt.");
  const route = await routeName(gateway, call, "prompts", name);
  if (!route.server || route.server.config.launch.kind === "builtin") throw new UnknownName("prompts", name);
  return { server: route.server, named: member("name", route.name) };
}
