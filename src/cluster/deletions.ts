// Every node ends a deleted session's work by itself. This lets the node that deleted it wait for that.
import type { Exchange } from "../inbound/http/exchange.js";
import type { Services } from "../pipeline/services.js";
import type { Membership } from "./membership.js";
import { type NodeClients, RPC_HEADER } from "./node-clients.js";
import type { SessionClaims } from "./session-claims.js";

export const ENDED_RPC = "ended";

/** It never rejects, since the deletion holds anyway. It has no time limit, since a node that hangs loses its membership. */
export async function askUntilEnded(
  addresses: readonly string[],
  hadChildren: boolean,
  { claims, nodeClients }: { readonly claims: SessionClaims; readonly nodeClients: NodeClients },
  membership: Membership,
): Promise<void> {
  const owners = await Promise.all(addresses.map((address) => claims.find(address, false).catch(() => undefined)));
  // Descendants may be on any node.
  const epochs = new Set([...owners, ...(hadChildren ? await membership.liveEpochs() : [])]);
  const ask = async (epoch: string | undefined): Promise<void> => {
    const node = epoch === undefined || epoch === membership.epoch ? undefined : await nodeClients.of(epoch);
    const body = JSON.stringify(addresses);
    await (await node?.send({ method: "POST", headers: { [RPC_HEADER]: ENDED_RPC }, body }))?.body.text();
  };
  await Promise.allSettled([...epochs].map(ask));
}

export async function serveEnded({ sessions }: Services, exchange: Exchange, text: string): Promise<void> {
  for (const address of JSON.parse(text) as string[]) {
    // The news of the deletion may not have come yet.
    await sessions.current(address);
    await sessions.whenFreed(address);
  }
  exchange.respond(204);
}
