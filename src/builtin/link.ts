import { Cancellation } from "../async/cancellation.js";
import { delayOf } from "../async/time.js";
import type { ServerConfig } from "../config/config.js";
import { Failure } from "../errors.js";
import type { Hello, Link, Outgoing } from "../outbound/link.js";
import { habitsOf, pageLimitOf } from "../protocol/agent-habits.js";
import { member, NO_MEMBERS, objectText, stringAt, valueAt } from "../protocol/members.js";
import {
  errorOf,
  INVALID_PARAMS,
  METHOD_NOT_FOUND,
  type Outcome,
  outcomeFrom,
  resultOf,
  RpcError,
} from "../protocol/message.js";
import type { Terms } from "../sandbox/allowance.js";
import type { BuiltinHost } from "./host.js";
import type { BuiltinServer, ToolCall } from "./server.js";

/** A running built-in server, as the outbound side sees any server. */
export class BuiltinLink implements Link {
  constructor(
    private readonly config: ServerConfig,
    readonly hello: Hello,
    private readonly server: BuiltinServer,
    private readonly host: BuiltinHost,
  ) {}

  async request({
    method,
    params,
    meta = NO_MEMBERS,
    caller,
    cancellation = new Cancellation(),
  }: Outgoing): Promise<Outcome> {
    if (method === "tools/list") return resultOf({ tools: this.server.tools.map((tool) => tool.describe()) });
    if (method !== "tools/call" || !caller?.permit)
      return errorOf({ code: METHOD_NOT_FOUND, message: `This server has no ${method}.` });
    const name = stringAt(params, "name");
    const tool = this.server.tools.find((each) => each.name === name);
    if (!tool) throw new RpcError(INVALID_PARAMS, `Unknown tool: ${name}. Use a name from tools/list.`);
    const { permit, context, agent, report = () => {} } = caller;
    if (permit.pendingRule !== undefined && !tool.asksItself) await permit.approve(permit.pendingRule);

    const { timeoutSeconds } = this.config;
    const timedOut = (): void =>
      cancellation.cancel(
        new Failure("timeout", `The tool gave no reply or progress for ${timeoutSeconds} s (timeoutSeconds).`),
      );
    const silence = timeoutSeconds === undefined ? undefined : setTimeout(timedOut, delayOf(timeoutSeconds));
    let steps = 0;
    const progress = (message: string): void => {
      silence?.refresh();
      agent.notify("notifications/progress", [member("progress", ++steps), member("message", message)]);
    };
    const { config, sessions, terminals } = this.host;
    const call: ToolCall = {
      _meta: JSON.parse(objectText(meta)) as ToolCall["_meta"],
      context,
      config,
      store: sessions.store,
      terminals: terminals.of(context, this.config.name),
      get signal() {
        return cancellation.signal;
      },
      hold: (waiting) => cancellation.hold(waiting),
      progress: agent.wantsProgress ? progress : undefined,
      pageLimit: pageLimitOf(habitsOf(agent.clientInfo, meta)),
      pendingRule: permit.pendingRule,
      approve: (rule, options) => permit.approve(rule, options),
      report,
    };
    try {
      cancellation.check();
      const result = await cancellation.race(tool.call(valueAt(params, "arguments"), call));
      // Member by member, which saves scanning the whole text for them afterwards.
      return outcomeFrom(
        "result",
        Object.entries(result).map(([key, value]) => member(key, value)),
      );
    } finally {
      clearTimeout(silence);
    }
  }

  subscribe(): Promise<void> {
    return Promise.reject(new RpcError(METHOD_NOT_FOUND, "This server has no resources."));
  }

  release(leaseId: string): Promise<void> {
    return this.server.release(leaseId);
  }

  applyPolicy(leaseId: string, terms: Terms): Promise<void> {
    return this.server.applyPolicy(leaseId, terms);
  }

  close(): Promise<void> {
    return this.server.close();
  }
}
