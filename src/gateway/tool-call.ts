import { Failure } from "../errors.js";
import { askRuleFor } from "../policy/tools.js";
import { member, memberNamed, membersAt, replacing, stringAt, valueAt, without } from "../protocol/members.js";
import { INVALID_PARAMS, type Outcome, RpcError, resultOf } from "../protocol/message.js";
import { readParams } from "../protocol/params.js";
import { approve } from "./approval.js";
import { checkArguments, noteArguments } from "./arguments.js";
import type { Call } from "./call.js";
import { checkSeat, deliver } from "./delivery.js";
import type { Gateway } from "./gateway.js";
import { noteLinks } from "./links.js";
import { routeName } from "./routing.js";
import type { Seat } from "./seat.js";
import { seatCall } from "./seating.js";
import { CALL_TOOL } from "./tools/search.js";
import type { Route } from "./view.js";

/** The path of every tool call, whoever makes it: session, route, policy, delivery. */
export async function callTool(gateway: Gateway, call: Call): Promise<Outcome> {
  call.name = nameOf(call);
  await seatCall(gateway, call);

  let route = await routeName(gateway, call, "tools", call.name);
  if (route.entry) call.agent.verify?.(route.entry.text, call.params.members);
  if (route.own?.name === CALL_TOOL) route = await unwrap(gateway, call, route);
  call.route = route;

  await enforce(gateway, call, route);

  const { members } = call.params;
  if (route.own)
    return resultOf(await route.own.call(valueAt(members, "arguments"), { gateway, call, seat: call.seat as Seat }));
  const outcome = await deliver(gateway, call, route.server, replacing(members, member("name", route.name)));
  noteLinks(call, route.server, outcome);
  return outcome;
}

function nameOf({ params: { members } }: Call): string {
  const name = stringAt(members, "name");
  if (name === undefined) throw new RpcError(INVALID_PARAMS, "name must be the name of a tool.");
  const given = memberNamed(members, "arguments")?.text ?? "null";
  if (given !== "null" && !given.startsWith("{")) throw new RpcError(INVALID_PARAMS, "arguments must be an object.");
  return name;
}

/** `call_tool` becomes the call that it holds, which is then judged like any other. */
async function unwrap(gateway: Gateway, call: Call, outer: Route): Promise<Route> {
  const inner = readParams(membersAt(call.params.members, "arguments")).members.filter(
    ({ key }) => key === "name" || key === "arguments",
  );
  if (stringAt(inner, "name") === undefined)
    throw new Failure("invalid_arguments", "Give name, as search_tools showed it, and arguments.");
  call.params = { ...call.params, members: [...inner, ...without(call.params.members, "name", "arguments")] };
  call.name = nameOf(call);
  const route = await routeName(gateway, call, "tools", call.name);
  if (route.own?.name === CALL_TOOL) throw new Failure("invalid_arguments", "Give the name of the tool itself.");
  const rule = askRuleFor((call.seat as Seat).policy, outer.ruleName);
  if (rule !== undefined) await approve(gateway, call, rule);
  return route;
}

/** Deny beats ask, so everything is checked before a person is troubled. Bundled servers check their own arguments. */
async function enforce(gateway: Gateway, call: Call, route: Route): Promise<void> {
  const seat = call.seat as Seat;
  const { server } = route;
  noteArguments(call, route);
  if (server) checkSeat(seat, server);
  const foreign = server && server.config.launch.kind !== "builtin" && call.paths ? server.config : undefined;
  const check = (): Promise<string | undefined> | undefined =>
    foreign &&
    checkArguments(call, seat, foreign, route.entry?.readOnly ? "read" : "write", gateway.config.limits.commandBytes);
  const rule = (foreign && (await check())) ?? askRuleFor(seat.policy, route.ruleName);
  if (rule === undefined) return;
  await approve(gateway, call, rule);
  // Links may have changed while the person thought.
  await check();
}
