import { Failure } from "../../errors.js";
import { startingDirectory } from "../../outbound/scope.js";
import { checkCommandLength, judgeCommand } from "../../policy/commands/index.js";
import { ALLOW } from "../../policy/decision.js";
import { judgeEach, type Rule } from "./rule.js";

/** Holds a server's `commandArguments` to the command rules. */
export const commandArgumentsRule: Rule = ({ call: { route, commands }, context, limits, cancellation }) => {
  const { config: server, driver } = route.server;
  if (commands.length === 0 || driver.enforcesPolicy) return ALLOW;
  const { sandbox, network, readOnly } = context.policy;
  if (!server.sandbox && (sandbox === "required" || network !== true || readOnly)) {
    const text = `This policy runs commands only in the sandbox, and server '${server.name}' does not have "sandbox": true.`;
    return { verdict: "deny", failure: new Failure("sandbox_unavailable", text) };
  }
  return judgeEach(commands, cancellation, (command) => {
    checkCommandLength(command, "The command", limits.commandBytes);
    return judgeCommand(command, context, { cwd: startingDirectory(server, context), sandboxed: server.sandbox });
  });
};
