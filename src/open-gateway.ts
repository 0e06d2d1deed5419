import type { Config } from "./config/config.js";
import { ensureOwnerToken } from "./frontend/http/owner-token.js";
import { type Requester, requestLocally } from "./frontend/local.js";
import { Gateway } from "./gateway/gateway.js";
import { HttpService } from "./http-service.js";
import { LocalApprovals } from "./policy/approvals.js";
import { prepareStateDirectory } from "./store/files.js";
import { createLog, type LogOptions } from "./telemetry/log.js";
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
  { logLevel = "info", noAuth = false }: { logLevel?: LogOptions["level"]; noAuth?: boolean },
): Promise<OpenGateway> {
  const log = createLog({ level: logLevel, redact: (text) => redactValues(text, config.secrets) });
  prepareStateDirectory(config.stateDir);
  const ownerToken = await ensureOwnerToken(config.stateDir, log);
  const cluster = config.cluster && new (await import("./cluster/cluster.js")).Cluster(config.cluster, ownerToken, log);
  const shared = cluster ? { store: cluster.store, approvals: cluster.approvals } : { approvals: new LocalApprovals() };
  const gateway = new Gateway(config, { logLevel, ...shared });
  const service = new HttpService(gateway, ownerToken, noAuth);
  try {
    const forwarding = await cluster?.join(gateway, service.endpoint);
    return {
      gateway,
      service,
      request: forwarding ?? ((pinned, ...rest) => requestLocally(gateway, { pinned }, ...rest)),
    };
  } catch (error) {
    await service.close(0);
    throw error;
  }
}
