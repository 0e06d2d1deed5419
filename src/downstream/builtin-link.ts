import { Cancellation } from "../cancellation.js";
import type { BuiltinLaunch, ServerConfig } from "../config/config.js";
import { Failure } from "../errors.js";
import { member, NO_MEMBERS, objectText, stringAt, valueAt } from "../protocol/members.js";
import { errorOf, INVALID_PARAMS, METHOD_NOT_FOUND, type Outcome, RpcError, resultOf } from "../protocol/message.js";
import { WORKING_DIR_KEY } from "../protocol/params.js";
import { MODERN_VERSION } from "../protocol/versions.js";
import { GRANT_KEY } from "../servers/grant.js";
import type { BundledServer } from "../servers/server.js";
import type { Log } from "../telemetry/log.js";
import { delayOf } from "../time.js";
import { VERSION } from "../version.js";
import type { Hello, Link, Outgoing } from "./link.js";

export async function openBuiltin(config: ServerConfig, { builtin, toolsets }: BuiltinLaunch, log: Log): Promise<Link> {
  const { createServer } = await (builtin === "developer"
    ? import("../servers/developer/index.js")
    : import("../servers/memory/index.js"));
  return new BuiltinLink(config, builtin, await createServer({ log, inheritEnv: config.inheritEnv, toolsets }));
}

/** A bundled server, in the gateway's own process. */
class BuiltinLink implements Link {
  readonly hello: Hello;

  constructor(
    private readonly config: ServerConfig,
    builtin: string,
    private readonly server: BundledServer,
  ) {
    this.hello = {
      era: "modern",
      version: MODERN_VERSION,
      capabilities: { tools: {}, experimental: { [WORKING_DIR_KEY]: {} } },
      serverInfo: { name: `workgate-${builtin}`, version: VERSION },
      instructions: server.instructions,
    };
  }

  async request({
    method,
    params,
    meta = NO_MEMBERS,
    grant,
    caller,
    cancellation = new Cancellation(),
  }: Outgoing): Promise<Outcome> {
    if (method === "tools/list") return resultOf({ tools: this.server.tools.map((tool) => tool.describe()) });
    if (method !== "tools/call" || !grant)
      return errorOf({ code: METHOD_NOT_FOUND, message: `This server has no ${method}.` });
    const name = stringAt(params, "name");
    const tool = this.server.tools.find((each) => each.name === name);
    if (!tool) throw new RpcError(INVALID_PARAMS, `Unknown tool: ${name}. Use a name from tools/list.`);

    const { timeoutSeconds } = this.config;
    const timedOut = (): void =>
      cancellation.cancel(
        new Failure("timeout", `The tool gave no reply or progress for ${timeoutSeconds} s (timeoutSeconds).`),
      );
    const silence = timeoutSeconds === undefined ? undefined : setTimeout(timedOut, delayOf(timeoutSeconds));
    let steps = 0;
    const progress = (message: string): void => {
      silence?.refresh();
      caller?.agent.notify("notifications/progress", [member("progress", ++steps), member("message", message)]);
    };
    const _meta = { ...(JSON.parse(objectText(meta)) as object), [GRANT_KEY]: grant };
    const context = {
      _meta,
      grant,
      get signal() {
        return cancellation.signal;
      },
      progress: caller?.agent.wantsProgress ? progress : undefined,
    };
    try {
      cancellation.check();
      return resultOf(await cancellation.race(tool.call(valueAt(params, "arguments"), context)));
    } finally {
      clearTimeout(silence);
    }
  }

  subscribe(): Promise<void> {
    return Promise.reject(new RpcError(METHOD_NOT_FOUND, "This server has no resources."));
  }

  faultOfTool(): undefined {
    return undefined;
  }

  release(owner: string): Promise<void> {
    return this.server.release(owner);
  }

  close(): Promise<void> {
    return this.server.close();
  }
}
