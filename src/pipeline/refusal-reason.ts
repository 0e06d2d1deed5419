// Why a call was refused, for the audit. It names the setting, which the model is not always told.
import { Failure, messageOf } from "../errors.js";
import type { CallContext } from "../policy/context.js";
import { matchesGlob } from "../policy/glob.js";
import { allowsToolName } from "../policy/tools.js";
import { membersAt, stringAt } from "../protocol/members.js";
import type { Outcome } from "../protocol/message.js";
import type { Ending } from "./request.js";
import { UnknownName } from "./route.js";
import type { Services } from "./services.js";

/** For refusals whose own message names no setting. */
const SETTINGS: Partial<Record<string, string>> = {
  path_excluded: "policy.exclude, or an ignore file",
  path_not_allowed: "policy.paths",
  directory_not_allowed: "workspace.allowedPaths",
};

export function refusalReason(
  services: Pick<Services, "catalogue">,
  { fault, context, name = "" }: Ending,
  outcome: Outcome,
  code: string,
): string {
  if (fault instanceof UnknownName && context) return whyNotListed(services, context, name);
  // A built-in tool has turned its failure into a result already.
  const result = membersAt(outcome.members, "structuredContent");
  const message = fault === undefined ? (stringAt(result, "error") ?? code) : messageOf(fault);
  const pattern = fault instanceof Failure ? fault.details.matchedPattern : stringAt(result, "matchedPattern");
  const isReadOnly = code === "path_not_allowed" && message.includes("read-only");
  const setting = isReadOnly ? "policy.readOnly" : SETTINGS[code];
  if (setting === undefined) return message;
  return `${message.replace(/\.$/, "")} (${setting}${typeof pattern === "string" ? `: ${pattern}` : ""}).`;
}

function whyNotListed({ catalogue }: Pick<Services, "catalogue">, context: CallContext, name: string): string {
  const { policy } = context;
  const route = catalogue.tableFor(context).tools.get(name);
  const ruleName = route?.ruleName ?? name;
  const denial = policy.tools.deny.find((pattern) => matchesGlob(pattern, ruleName));
  if (denial !== undefined) return `The tool matches '${denial}' in tools.deny.`;
  if (!allowsToolName(policy, ruleName)) return "The tool matches nothing in tools.allow.";
  if (!route) return "No server offers this tool, or it is withheld because it differs from its pin.";
  if (route.server.config.onlyTools?.includes(route.name) === false) return "Its server's includeTools leaves it out.";
  return policy.readOnly
    ? "The tool is not marked read-only (policy.readOnly)."
    : "The tool is not offered to this caller.";
}
