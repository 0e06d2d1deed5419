import { z } from "zod";
import { decide, infoOfApproval } from "../admin/approvals.js";
import { checked } from "../admin/input.js";
import { reachable } from "../admin/public-url.js";
import { decision, newSession, paging, sessionChanges } from "../admin/schemas.js";
import { HostSessions, shuttingDown } from "../admin/sessions.js";
import { resolveConfig } from "../config/load.js";
import type { GatewayConfig } from "../config/schema.js";
import { text } from "../config/value-schemas.js";
import { type OpenGateway, openGateway } from "../open-gateway.js";
import { delayOf } from "../time.js";
import { credentialOf, sessionOf } from "./session.js";
import type { Approval, Gateway } from "./types.js";

const address = z.strictObject({ host: text.optional(), port: z.int().min(0).max(65_535).optional() });
const closing = z.strictObject({ drainSeconds: z.number().min(0).default(0) });

/**
 * A gateway in this process. `config` is what a configuration file holds, and its relative paths start at the
 * process's directory. Only errors are logged, unless `WORKGATE_LOG_LEVEL` says otherwise.
 *
 * @example
 * const gateway = await createGateway({ workspace: { allowedPaths: ["/work"] } });
 * const session = await gateway.sessions.create({ workingDir: "/work/tree-7" });
 * const result = await session.callTool("developer__execute_command", { command: "git status" });
 * await gateway.close();
 */
export async function createGateway(config: GatewayConfig = {}): Promise<Gateway> {
  const resolved = resolveConfig(config, { baseDir: process.cwd() });
  return facadeOf(await openGateway(resolved, { logLevel: "error" }));
}

function facadeOf(opened: OpenGateway): Gateway {
  const { gateway: core, service } = opened;
  const sessions = new HostSessions(core);
  let listening: Promise<unknown> = Promise.resolve();
  const whileOpen =
    <Input extends unknown[], Output>(work: (...input: Input) => Promise<Output>) =>
    async (...input: Input): Promise<Output> => {
      if (core.closing.aborted) throw shuttingDown();
      return work(...input);
    };
  return {
    sessions: {
      async create(settings) {
        const { token, ...info } = await sessions.create(checked(newSession, settings));
        return sessionOf(opened, info, token);
      },
      async resume(token) {
        const { session } = await credentialOf(core, token);
        return sessionOf(opened, await sessions.get(session.id), token);
      },
      get: whileOpen((id) => sessions.get(id)),
      list: whileOpen((page = {}) => sessions.list(checked(paging, page))),
      update: whileOpen((id, changes) => sessions.update(id, checked(sessionChanges, changes))),
      delete: whileOpen((id) => core.hosting.delete(id)),
    },
    approvals: {
      list: whileOpen(async () =>
        ((await core.approvals?.list()) ?? []).map((approval) => ({
          ...infoOfApproval(approval),
          arguments: JSON.parse(approval.argumentsText) as Approval["arguments"],
          argumentsText: approval.argumentsText,
        })),
      ),
      decide: whileOpen((id, approve) => decide(core, id, checked(decision, { approve }).approve)),
    },
    async listen(given = {}) {
      if (core.draining) throw shuttingDown();
      const { host = core.config.http.host, port = core.config.http.port } = checked(address, given);
      const started = service.listen(host, port);
      listening = Promise.allSettled([listening, started]);
      return { url: reachable(await started) };
    },
    async fetch(request) {
      if (!core.closing.aborted) return service.fetch(request);
      const { status, code, message } = shuttingDown();
      return Response.json({ error: { code, message } }, { status });
    },
    async close(options = {}) {
      const { drainSeconds } = checked(closing, options);
      core.draining = true;
      // A server that is closed before it has bound its port would never say so.
      await listening;
      await service.close(delayOf(drainSeconds));
    },
  };
}
