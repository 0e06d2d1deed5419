import { hostname, networkInterfaces } from "node:os";
import type { Config } from "../config/config.js";
import type { Endpoint } from "../frontend/http/endpoint.js";
import type { Requester } from "../frontend/local.js";
import type { Gateway } from "../gateway/gateway.js";
import type { ApprovalQueue } from "../policy/approvals.js";
import { SESSIONS } from "../session/record.js";
import type { Store } from "../store/store.js";
import type { Log } from "../telemetry/log.js";
import { connectionIdOf } from "./destination.js";
import { Guests } from "./guests.js";
import { Membership } from "./membership.js";
import { Ownership } from "./ownership.js";
import { Peers } from "./peers.js";
import { Redis } from "./redis.js";
import { RedisApprovals } from "./redis-approvals.js";
import { RedisStore } from "./redis-store.js";
import { Routing } from "./routing.js";
import { Secrets } from "./secrets.js";

const CHECKED_AT_ONCE = 256;
const SESSION_NEWS = `${SESSIONS.shelf}:`;

/** This node's part in a cluster. A gateway is made with its `store` and `approvals`, and then joins. */
export class Cluster {
  readonly store: Store;
  readonly approvals: ApprovalQueue;
  private readonly secrets: Secrets;
  private readonly redis: Redis;
  private readonly membership: Membership;

  constructor(
    private readonly settings: NonNullable<Config["cluster"]>,
    ownerToken: string,
    log: Log,
  ) {
    this.secrets = new Secrets(ownerToken);
    this.redis = new Redis(settings.redisUrl, this.secrets.fingerprint, log);
    this.membership = new Membership(this.redis, settings.nodeId ?? hostname(), log);
    this.membership.url = settings.nodeUrl ?? "";
    const isMember = (): Promise<boolean> => this.membership.require().then(Boolean, () => false);
    this.store = new RedisStore(this.redis, this.secrets, log, isMember);
    this.approvals = new RedisApprovals(this.redis, this.secrets, this.membership);
  }

  /** If Redis is away, the node starts all the same, and is not ready until it is back. */
  async join(gateway: Gateway, endpoint: Endpoint): Promise<Requester> {
    const { redis, membership, secrets, settings } = this;
    await redis.open();
    const ownership = new Ownership(gateway, redis, membership);
    const peers = new Peers(membership, secrets);
    const guests = new Guests(gateway, endpoint.connections, membership, peers);
    const routing = new Routing({ gateway, endpoint, secrets, membership, ownership, peers, guests });
    membership.events = {
      lost() {
        ownership.forget();
        const { sessions, listeners } = gateway;
        const freed = [...sessions.live.values()].map((session) => sessions.free(session, false));
        for (const listener of listeners) listener.close();
        return Promise.all(freed);
      },
      gone(term) {
        peers.drop(term);
        guests.nodeGone(term);
      },
    };
    gateway.leases = ownership;
    endpoint.router = {
      takes: (exchange) => routing.takes(exchange),
      diverts: (exchange, origin, posted) => routing.diverts(exchange, origin, posted),
      connectionId: (origin) => connectionIdOf(membership.term ?? "", origin),
      listening(url) {
        membership.url = settings.nodeUrl ?? outward(url, gateway.log);
        return membership.beat();
      },
      handOver: () => ownership.handOver(),
      async close() {
        ownership.close();
        await membership.leave();
        guests.close();
        peers.close();
        redis.close();
      },
    };
    followSessions(gateway, redis);
    await membership.join();
    return routing.request;
  }
}

/** Each call reads its session anyway. This is for what cannot wait for a call: a deletion ends what is running. */
function followSessions({ sessions }: Gateway, redis: Redis): void {
  const check = (addresses: readonly string[]): Promise<unknown> =>
    Promise.allSettled(
      addresses.filter((each) => sessions.live.get(each)?.saved).map((each) => sessions.current(each)),
    );
  const checkAll = async (): Promise<void> => {
    const addresses = [...sessions.live.keys()];
    for (let from = 0; from < addresses.length; from += CHECKED_AT_ONCE)
      await check(addresses.slice(from, from + CHECKED_AT_ONCE));
  };
  redis.on("news", (news) => news.startsWith(SESSION_NEWS) && void check([news.slice(SESSION_NEWS.length)]));
  redis.on("connected", () => void checkAll());
}

/** Listening on every address says nothing of which one to use. */
function outward(listening: string, log: Log): string {
  const url = new URL(listening);
  if (url.hostname !== "0.0.0.0" && url.hostname !== "[::]") return listening;
  const first = Object.values(networkInterfaces())
    .flat()
    .find((each) => each?.family === "IPv4" && !each.internal);
  url.hostname = first?.address ?? "127.0.0.1";
  log.warn(`Other nodes will look for this one at ${url.origin}. If that is wrong, set cluster.nodeUrl.`);
  return url.href;
}
