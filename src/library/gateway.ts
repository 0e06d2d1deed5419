import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { decide, waitingCalls } from "../admin/approvals.js";
import { checked } from "../admin/input.js";
import { reachable } from "../admin/public-url.js";
import { serversOf } from "../admin/routes/servers.js";
import { auditQuery, bySession, decision, newSession, paging, sessionChanges } from "../admin/schemas.js";
import { HostSessions, shuttingDown } from "../admin/sessions.js";
import type { Config } from "../config/config.js";
import { resolveConfig } from "../config/load.js";
import type { GatewayConfig } from "../config/schema.js";
import { Failure, UsageError } from "../errors.js";
import { shownApproval } from "../policy/approvals.js";
import { EVENT_NAMES } from "../telemetry/events.js";
import { text } from "../value-schemas.js";
import { type OpenGateway, openGateway } from "../open-gateway.js";
import { delayOf } from "../async/time.js";
import { credentialOf, sessionOf } from "./session.js";
import type { Gateway, GatewayOptions } from "./types.js";

const address = z.strictObject({ host: text.optional(), port: z.int().min(0).max(65_535).optional() });
const callback = z.custom((value) => typeof value === "function", "this must be a function.");
const gatewayOptions = z.strictObject({
  logger: z.object({ debug: callback, info: callback, warn: callback, error: callback }).optional(),
});
const subscription = z.object({ name: z.enum(EVENT_NAMES), listener: callback });
const closing = z.strictObject({ drainSeconds: z.number().min(0).default(0) });

/**
 * A gateway in this process. `config` is what a configuration file holds, and its relative paths start at the
 * process's directory. Without a `logger`, only errors are logged, unless `WORKGATE_LOG_LEVEL` says otherwise.
 *
 * @example
 * const gateway = await createGateway({ workspace: { allowedPaths: ["/work"] } });
 * const session = await gateway.sessions.create({ workingDir: "/work/tree-7" });
 * const result = await session.callTool("developer__execute_command", { command: "git status" });
 * await gateway.close();
 */
export async function createGateway(config: GatewayConfig = {}, options: GatewayOptions = {}): Promise<Gateway> {
  const resolved = resolveConfig(config, { baseDir: process.cwd() });
  checked(gatewayOptions, options);
  return facadeOf(await openGateway(resolved, { logLevel: "error", logger: options.logger }));
}

/** Throws, and changes nothing, unless a running gateway can take this configuration. */
function checkedConfig(input: GatewayConfig, current: Config): Config {
  try {
    const next = resolveConfig(input, { baseDir: process.cwd() });
    const fixed = (["stateDir", "cluster"] as const).find(
      (key) => input[key] !== undefined && !isDeepStrictEqual(next[key], current[key]),
    );
    if (fixed)
      throw new UsageError(`${fixed}: this cannot change while the gateway runs. Close it, and create another.`);
    return { ...next, stateDir: current.stateDir, cluster: current.cluster };
  } catch (error) {
    throw error instanceof UsageError ? new Failure("invalid_arguments", error.message) : error;
  }
}

function facadeOf(opened: OpenGateway): Gateway {
  const { gateway: core, service } = opened;
  const sessions = new HostSessions(core.services);
  let listening: Promise<unknown> = Promise.resolve();
  const whileOpen =
    <Input extends unknown[], Output>(work: (...input: Input) => Promise<Output>) =>
    async (...input: Input): Promise<Output> => {
      if (core.services.closing.aborted) throw shuttingDown();
      return work(...input);
    };
  const handler = (serve: Gateway["fetch"]) => async (request: Request) => {
    if (!core.services.closing.aborted) return serve(request);
    const { status, code, message } = shuttingDown();
    return Response.json({ error: { code, message } }, { status });
  };
  return {
    sessions: {
      async create(settings) {
        const { token, ...info } = await sessions.create(checked(newSession, settings));
        return { ...sessionOf(opened, info, token), token };
      },
      async resume(token) {
        checked(z.object({ token: z.string() }), { token });
        const { session } = await credentialOf(core.services, token);
        return { ...sessionOf(opened, await sessions.get(session.id), token), token };
      },
      async open(id) {
        const { proof } = await sessions.open(id);
        return sessionOf(opened, await sessions.get(id), proof);
      },
      rotateToken: whileOpen(async (id) => {
        const { token, ...info } = await sessions.replaceToken(id);
        return { ...sessionOf(opened, info, token), token };
      }),
      get: whileOpen((id) => sessions.get(id)),
      list: whileOpen((page = {}) => sessions.list(checked(paging, page))),
      update: whileOpen((id, changes) => sessions.update(id, checked(sessionChanges, changes))),
      delete: whileOpen((id) => sessions.delete(id)),
    },
    approvals: {
      list: whileOpen(async (filter = {}) =>
        (await waitingCalls(core.services, checked(bySession, filter).session)).map(shownApproval),
      ),
      decide: whileOpen((id, approve, more = {}) => decide(core.services, id, checked(decision, { ...more, approve }))),
    },
    audit: {
      list: whileOpen((filter = {}) => {
        const { count, ...wanted } = checked(auditQuery, filter);
        return core.services.audit.read(count, wanted);
      }),
    },
    servers: { list: whileOpen(() => serversOf(core.services)) },
    use(middleware) {
      checked(z.object({ middleware: callback }), { middleware });
      core.services.middleware.use(middleware);
    },
    on(name, listener) {
      checked(subscription, { name, listener });
      return core.services.events.on(name, listener);
    },
    configure: whileOpen(async (config) => core.configure(checkedConfig(config, core.services.config))),
    async listen(given = {}) {
      if (core.services.calls.isDraining) throw shuttingDown();
      const { host = core.services.config.http.host, port = core.services.config.http.port } = checked(address, given);
      const started = service.listen(host, port);
      listening = Promise.allSettled([listening, started]);
      return { url: reachable(await started) };
    },
    fetch: handler((request) => service.fetch(request)),
    fetchMcp: handler((request) => service.fetchMcp(request)),
    async close(options = {}) {
      const { drainSeconds } = checked(closing, options);
      void core.services.calls.drain(0);
      // A server that is closed before it has bound its port would never say so.
      await listening;
      await service.close(delayOf(drainSeconds));
    },
  };
}
