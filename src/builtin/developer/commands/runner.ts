import { Failure } from "../../../errors.js";
import type { CallContext } from "../../../policy/context.js";
import { confinesCommands, sandboxStatus } from "../../../sandbox/index.js";
import type { Confined, WatchedRunner } from "../../../sandbox/sandboxes.js";
import type { ToolsetOptions } from "../../server.js";
import type { Environment } from "./environment.js";

/** `unconfined` is for a policy or a machine without a sandbox, and `outside` for a command that a person let out of it. */
export type Isolation = "sandboxed" | "unconfined" | "outside";

/** Starts one call's command, with its directory, variables and sandbox. */
export interface CommandRunner extends WatchedRunner, Environment {
  readonly workingDir: string;
  readonly context: CallContext;
  readonly isolation: Isolation;
  readonly sandbox: Confined | undefined;
}

const warned = new WeakSet<ToolsetOptions>();

/** Decides whether a command runs in the sandbox. Throws if the policy does not let it run as it was asked to. */
export async function chooseIsolation(
  context: CallContext,
  outsideSandbox: boolean,
  options: ToolsetOptions,
): Promise<Isolation> {
  if (outsideSandbox) {
    const reason = whyNotOutside(context);
    if (reason === undefined) return "outside";
    throw new Failure("command_not_allowed", `Nothing was run: outsideSandbox is refused, because ${reason}.`);
  }
  const { policy } = context;
  if (await confinesCommands(policy)) return "sandboxed";
  const status = policy.sandbox === "auto" ? await sandboxStatus() : undefined;
  if (status?.available === false && !warned.has(options)) {
    warned.add(options);
    options.log.warn(
      `Commands run without a sandbox: ${status.reason} To go on without one, set policy.sandbox to off.`,
    );
  }
  return "unconfined";
}

/** Says why not even a person can let a command out of the sandbox, if that is so. */
export function whyNotOutside({ pinned, policy }: Pick<CallContext, "pinned" | "policy">): string | undefined {
  if (pinned) return "a host pinned this session";
  if (policy.sandbox === "required") return 'policy.sandbox is "required"';
  if (policy.readOnly) return "policy.readOnly is on";
  return policy.network === true ? undefined : "policy.network is restricted";
}
