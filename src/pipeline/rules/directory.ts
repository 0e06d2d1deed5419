import { ALLOW } from "../../policy/decision.js";
import type { Rule } from "./rule.js";

/** A call needs a directory that is still there, and a server that starts in one needs the session to have one. */
export const directoryRule: Rule = ({ call, context }) => {
  const failure = call.route.server.faultOfDirectory(context);
  return failure ? { verdict: "deny", failure } : ALLOW;
};
