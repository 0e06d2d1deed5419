// Only the node that holds a session knows what it is doing, and a host may ask any node.
import { activityOf } from "../admin/activity.js";
import type { Exchange } from "../inbound/http/exchange.js";
import type { SessionActivity } from "../session/activity.js";
import type { Services } from "../pipeline/services.js";
import type { SessionClaims } from "./session-claims.js";
import type { NodeClients } from "./node-clients.js";

export const ACTIVITY_RPC = "activity";

type ActivityByAddress = [string, SessionActivity][];

/** Asks each node once. The sessions of a node that does not answer show as idle. */
export async function askForActivity(
  addresses: readonly string[],
  claims: SessionClaims,
  nodeClients: NodeClients,
): Promise<Map<string, SessionActivity>> {
  const elsewhere = addresses.filter((address) => !claims.isHeld(address));
  const epochs = await Promise.all(elsewhere.map((address) => claims.find(address, false)));
  const ask = async (epoch: string): Promise<ActivityByAddress> => {
    const held = elsewhere.filter((_, index) => epochs[index] === epoch);
    const node = await nodeClients.of(epoch).catch(() => undefined);
    const answer = await node?.rpc(ACTIVITY_RPC, "", JSON.stringify(held));
    return answer?.status === 200 ? (JSON.parse(answer.text) as ActivityByAddress) : [];
  };
  const answers = await Promise.all([...new Set(epochs)].filter((epoch) => epoch !== undefined).map(ask));
  return new Map(answers.flat());
}

export async function serveActivity(services: Services, exchange: Exchange, text: string): Promise<void> {
  const sessions = (JSON.parse(text) as string[]).flatMap((address) => services.sessions.live.get(address) ?? []);
  exchange.respond(200, JSON.stringify([...(await activityOf(services, sessions, sessions.length > 1))]));
}
