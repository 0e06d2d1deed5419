import { memberNamed, rawMember } from "../protocol/members.js";
import { INVALID_PARAMS, type Outcome, outcomeFrom, RpcError } from "../protocol/message.js";
import type { Call } from "./call.js";
import type { Gateway } from "./gateway.js";
import type { Seat } from "./seat.js";
import { seatCall, settleSeat } from "./seating.js";
import { exposedText, type NamedKind, type Route, type View } from "./view.js";

const rendered = { legacy: new WeakMap<object, Outcome>(), modern: new WeakMap<object, Outcome>() };

/** All in one page, since some agents never ask for a second. */
export async function listNamed(gateway: Gateway, call: Call, kind: NamedKind): Promise<Outcome> {
  const cursor = memberNamed(call.params.members, "cursor")?.text ?? "null";
  if (cursor !== "null" && cursor !== '""')
    throw new RpcError(INVALID_PARAMS, "This cursor is not one that the gateway gave.");
  const { modern } = call.agent;
  const settle = (): Promise<Seat> => settleSeat(gateway, call);
  const view = await gateway.catalogue.fullViewFor(await seatCall(gateway, call, false), undefined, settle);
  const { policy } = call.seat as Seat;
  if (kind === "prompts") return render(kind, promptsUnder(view, call.seat as Seat), modern);

  const tools = view.toolsUnder(policy);
  const cache = rendered[modern ? "modern" : "legacy"];
  let outcome = cache.get(tools);
  if (outcome) return outcome;
  outcome = render(
    kind,
    [...tools].filter(([, { own }]) => own || !gateway.config.gateway.toolSearch),
    modern,
  );
  cache.set(tools, outcome);
  return outcome;
}

function promptsUnder(view: View, { policy }: Seat): [string, Route][] {
  const allowed = new Set(view.servers.filter((server) => view.allowsServer(policy, server)));
  return [...view.prompts].filter(([, { server }]) => server && allowed.has(server));
}

function render(kind: NamedKind, routes: [string, Route][], modern: boolean): Outcome {
  return outcomeFrom("result", [
    rawMember(kind, `[${routes.map(([name, route]) => exposedText(name, route, modern)).join(",")}]`),
  ]);
}
