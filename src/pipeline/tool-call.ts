// The phases of a tool call, in their order. `serve` adds the last one, record, on every exit.
import { randomBytes } from "node:crypto";
import { Withdrawn } from "../async/cancellation.js";
import type { Route } from "../catalogue/tool-table.js";
import { StatusFailure } from "../errors.js";
import { member, replacing, stringAt } from "../protocol/members.js";
import type { Outcome } from "../protocol/message.js";
import { CALLER_TOOL } from "../protocol/params.js";
import { withTextBlock } from "../protocol/text-block.js";
import type { Session } from "../session/session.js";
import { mergeFacts } from "../store/audit.js";
import type { AuditFacts } from "../telemetry/audit-entry.js";
import { routedCall, targetOf, type ToolTarget, understood } from "./arguments.js";
import { authorize } from "./authorize.js";
import { spendCall } from "./call-budget.js";
import { deliver } from "./deliver.js";
import { outcomeOfFault } from "./faults.js";
import { withoutExcludedNames } from "./listings.js";
import { noteLinks, withExposedPages } from "./methods/resource-links.js";
import type { Proceed } from "./middleware.js";
import { checkAudience, exposedNameOf, mayBeFromPage } from "./page-calls.js";
import { recordLater, recordStart } from "./record.js";
import type { AgentRequest, Ending, RoutedCall, RunningCall } from "./request.js";
import { resolve, type Resolved, whenNeededFor } from "./resolve.js";
import { identify } from "./resolve/identify.js";
import { withinResultLimit } from "./result-limit.js";
import { routeTool } from "./route.js";
import type { Services } from "./services.js";

/** Unique among the processes that share an audit. A UUID for each call would cost more. */
const CALL_ID_PREFIX = randomBytes(6).toString("hex");
let callCount = 0;

export async function callTool(services: Services, request: AgentRequest): Promise<Ending> {
  // Each phase's result is kept as it comes, so that the audit can say how far a failed call got.
  const callId = `${CALL_ID_PREFIX}-${(++callCount).toString(36)}`;
  let name = stringAt(request.params.members, "name") ?? "";
  let session: Session | undefined;
  let resolved: Resolved | undefined;
  let route: Route | undefined;
  let call: RoutedCall | undefined;
  let facts: AuditFacts | undefined;
  let outcome: Outcome | undefined;
  let fault: unknown;
  let hasEnded = false;
  let slot: number | undefined;
  try {
    if (name === CALLER_TOOL)
      return { outcome: await services.callers.announce(request, services.sessions.store), isUnaudited: true };
    session = await identify(services, request);
    const given = targetOf(request.params.members, services.config.gateway.toolSearch);
    name = given.name;
    resolved = await resolve(services, request, session, whenNeededFor(services, request, "tools", name));
    const { context, session: owner } = resolved;
    session = owner;
    session.hasCalledTool = true;
    recordStart(services, callId, name, session, context);
    const { cancellation } = request;
    const running: RunningCall = { callId, tool: name, session, cancellation, startedAt: Date.now(), call: undefined };
    slot = services.running.add(running);
    if (resolved.refusal) throw resolved.refusal;
    if (context.policy.callsPerMinute !== undefined) await spendCall(services, session, context);

    if (mayBeFromPage(services, request, given)) name = await exposedNameOf(services, request, context, name);
    const asked = name === given.name ? given : { ...given, name };
    const to = (route = await routeTool(services, request, context, asked));
    const target = understood(asked, to);
    checkAudience(services, request, context, target, route);

    const isAwaited = !services.middleware.isEmpty;
    const report = (more: AuditFacts): void => {
      if (hasEnded) recordLater(services, owner, name, more);
      else facts = mergeFacts(facts ?? {}, more);
    };
    const authorizeAndDeliver = async (wanted: ToolTarget): Promise<Outcome> => {
      const judged = (call = routedCall(callId, wanted, to));
      running.call = judged;
      const permit = await authorize(services, request, context, judged, report);
      const params = replacing(judged.params, member("name", to.name));
      const parcel = { server: to.server, params, definition: to.entry?.text, permit, report, isAwaited };
      const delivered = withoutExcludedNames(context, judged, await deliver(services, request, context, parcel));
      return permit.remark === undefined ? delivered : withTextBlock(delivered, permit.remark);
    };
    if (isAwaited) {
      // A middleware gets a refusal as a result. The audit still says that the call was refused, whatever it answers.
      const proceed: Proceed = (params) => {
        fault = undefined;
        return authorizeAndDeliver({ ...target, params }).catch((error: unknown) => {
          if (error instanceof Withdrawn || error instanceof StatusFailure) throw error;
          return outcomeOfFault(services, request.method, (fault = error), to.server.driver.answersInOurFormat);
        });
      };
      const known = { callId, tool: name, session, context, cancellation };
      outcome = await services.middleware.run(known, target.params, proceed);
    } else outcome = await authorizeAndDeliver(target);
    noteLinks(session, context, route.server, outcome);
    // This comes after the host's middleware, so that what is kept for later has been through it too.
    if (context.policy.resultBytes !== undefined) outcome = withinResultLimit(services, context, to, outcome);
    outcome = withExposedPages(services.catalogue, context, route.server, outcome);
  } catch (error) {
    if (!resolved) recordStart(services, callId, name, session);
    fault = error;
  }
  hasEnded = true;
  if (slot !== undefined) services.running.remove(slot);
  resolved?.leave();
  // A call that waited through an update may have started an instance with the values that it began with.
  if (session && resolved?.context.vars !== session.settings.vars)
    route?.server.pool.varsChanged(session.key, session.settings.vars);
  return { outcome, fault, callId, session, context: resolved?.context, name, route, call, facts };
}
