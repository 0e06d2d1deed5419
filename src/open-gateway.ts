import type { Config } from "./config/config.js";
import { ensureOwnerToken } from "./inbound/http/owner-token.js";
import type { Requester } from "./inbound/local.js";
import { Gateway, type GatewayOptions } from "./gateway.js";
import { HttpService } from "./http-service.js";
import { LocalApprovals } from "./policy/approvals.js";
import { prepareStateDirectory } from "./store/files.js";
import { createLog } from "./telemetry/log.js";
import { redactValues } from "./telemetry/redact.js";

export interface OpenGateway {
  readonly gateway: Gateway;
  /** Closing it closes the gateway. */
  readonly service: HttpService;
  readonly request: Requester;
}

/** A gateway for a host, as `serve` and the library make it: alone, or with `cluster.redisUrl` as one node of several. */
export async function openGateway(
  config: Config,
  { logLevel = "info", logger, noAuth = false }: Pick<GatewayOptions, "logLevel" | "logger"> & { noAuth?: boolean },
): Promise<OpenGateway> {
  const log = createLog({ level: logLevel, logger, redact: (text) => redactValues(text, config.secrets) });
  prepareStateDirectory(config.stateDir);
  const ownerToken = await ensureOwnerToken(config.stateDir, log);
  const cluster = config.cluster && new (await import("./cluster/cluster.js")).Cluster(config.cluster, ownerToken, log);
  const shared = cluster
    ? {
        store: cluster.store,
        approvals: cluster.approvals,
        budgets: cluster.budgets,
        tickets: cluster.tickets,
        ownership: cluster,
      }
    : { approvals: new LocalApprovals() };
  const gateway = new Gateway(config, { logLevel, logger, ownerToken, ...shared });
  const service = new HttpService(gateway, ownerToken, noAuth, cluster);
  try {
    await cluster?.join(gateway.services);
    return { gateway, service, request: service.request };
  } catch (error) {
    await service.close(0);
    throw error;
  }
}
