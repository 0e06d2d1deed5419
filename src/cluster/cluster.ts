import { hostname, networkInterfaces } from "node:os";
import type { Config } from "../config/config.js";
import type { Endpoint } from "../inbound/http/endpoint.js";
import type { SessionActivity } from "../session/activity.js";
import type { Services } from "../pipeline/services.js";
import type { ApprovalQueue } from "../policy/approvals.js";
import type { CallBudgets } from "../session/call-budgets.js";
import type { SessionOwnership } from "../session/cluster-ownership.js";
import { SESSIONS } from "../session/record.js";
import type { Session } from "../session/session.js";
import type { Store } from "../store/store.js";
import type { Tickets } from "../store/tickets.js";
import type { Log } from "../telemetry/log.js";
import { askUntilEnded } from "./deletions.js";
import { Membership } from "./membership.js";
import { askForActivity } from "./activity.js";
import { RedisBudgets } from "./redis-budgets.js";
import { Redis } from "./redis.js";
import { RedisApprovals } from "./redis-approvals.js";
import { PARENT_CHANGED, RedisStore } from "./redis-store.js";
import { RedisTickets } from "./redis-tickets.js";
import { ClusterRouter } from "./router.js";
import { Secrets } from "./secrets.js";
import { SharedEvents } from "./shared-events.js";

const SESSIONS_PER_BATCH = 256;

/** This node's part in a cluster. Make the gateway with it, then the HTTP side with `createRouter`, and then `join`. */
export class Cluster implements SessionOwnership {
  readonly store: Store;
  readonly approvals: ApprovalQueue;
  readonly budgets: CallBudgets;
  readonly tickets: Tickets;
  readonly checkClock: () => void;
  private router: ClusterRouter | undefined;
  private events: SharedEvents | undefined;
  private readonly secrets: Secrets;
  private readonly redis: Redis;
  private readonly membership: Membership;

  constructor(
    private readonly settings: NonNullable<Config["cluster"]>,
    ownerToken: string,
    private readonly log: Log,
  ) {
    this.secrets = new Secrets(ownerToken);
    this.redis = new Redis(settings.redisUrl, this.secrets.fingerprint, log);
    this.membership = new Membership(this.redis, settings.nodeId ?? hostname(), settings.nodeUrl ?? "", log);
    this.checkClock = this.membership.checkClock;
    const isMember = (): Promise<boolean> => this.membership.require().then(Boolean, () => false);
    this.store = new RedisStore(this.redis, this.secrets, log, isMember);
    this.budgets = new RedisBudgets(this.redis);
    this.tickets = new RedisTickets(this.redis, this.secrets);
    this.approvals = new RedisApprovals(this.redis, this.secrets, this.membership);
  }

  createRouter(services: Services, endpoint: Endpoint): ClusterRouter {
    this.router = new ClusterRouter(services, endpoint, this.membership, this.secrets, this.redis);
    return this.router;
  }

  /** If Redis is down, the node starts all the same, and is not ready until it is back. */
  async join(services: Services): Promise<void> {
    const { sessions, listeners } = services;
    this.events = new SharedEvents(services, this.redis, this.secrets);
    await this.redis.open();
    followSessions(services, this.redis);
    await this.membership.join(() => {
      this.router?.claims.forget();
      const freed = [...sessions.live.values()].map((session) => sessions.free(session, false));
      for (const listener of listeners) listener.close();
      return Promise.all(freed);
    });
  }

  hold(session: Session): Promise<void> | undefined {
    return this.router?.claims.hold(session);
  }

  async activityElsewhere(addresses: readonly string[]): Promise<Map<string, SessionActivity>> {
    return this.router ? askForActivity(addresses, this.router.claims, this.router.nodeClients) : new Map();
  }

  async untilEnded(addresses: readonly string[], hadChildren: boolean): Promise<void> {
    if (this.router) await askUntilEnded(addresses, hadChildren, this.router, this.membership);
  }

  /** Tells the other nodes that this one now listens at `url`. */
  advertise(url: string): Promise<void> {
    return this.membership.advertise(this.settings.nodeUrl ?? reachableUrl(url, this.log));
  }

  /** The node takes no more calls, so other nodes can have each session that has none left. */
  handOver(): void {
    this.router?.claims.handOver();
  }

  async leave(): Promise<void> {
    this.router?.claims.close();
    await Promise.all([this.events?.close(), this.membership.leave()]);
    this.router?.close();
    this.redis.close();
  }
}

/** Rereads a session when another node changes it. Each call does so anyway, but a deletion must end what is running at once. */
function followSessions({ sessions }: Services, redis: Redis): void {
  const check = (addresses: readonly string[]): Promise<unknown> =>
    Promise.allSettled(
      addresses.filter((each) => sessions.live.get(each)?.saved).map((each) => sessions.current(each)),
    );
  const checkAll = async (): Promise<void> => {
    const addresses = [...sessions.live.keys()];
    for (let from = 0; from < addresses.length; from += SESSIONS_PER_BATCH)
      await check(addresses.slice(from, from + SESSIONS_PER_BATCH));
  };
  redis.follow(SESSIONS.collection, (address) => check([address]));
  redis.follow(PARENT_CHANGED, (address) => sessions.refresh(address).catch(() => {}));
  redis.on("connected", () => void checkAll());
}

/** A node that listens on every address must pick one to tell the others. */
function reachableUrl(listening: string, log: Log): string {
  const url = new URL(listening);
  if (url.hostname !== "0.0.0.0" && url.hostname !== "[::]") return listening;
  const first = Object.values(networkInterfaces())
    .flat()
    .find((each) => each?.family === "IPv4" && !each.internal);
  url.hostname = first?.address ?? "127.0.0.1";
  log.warn(`Other nodes will look for this one at ${url.origin}. If that is wrong, set cluster.nodeUrl.`);
  return url.href;
}
