// Decides which instances are offered exactly what a request's agent has declared.
import type { CallContext } from "../../policy/context.js";
import { ANY_AGENT, offerOf } from "../../protocol/offer.js";
import type { Session } from "../../session/session.js";
import type { AgentRequest } from "../request.js";

export type AgentOffer = Pick<CallContext, "offer" | "offerScopes">;

export const NO_AGENT: AgentOffer = { offer: ANY_AGENT, offerScopes: [] };
const OVER_HTTP = ["session"];
const UNDER_CONNECT = ["session", "directory"];
const IN_OWN_PROCESS = ["session", "directory", "shared"];

export function agentOfferOf({ agent, id, method }: AgentRequest, { kind }: Session): AgentOffer {
  const { launch } = agent.origin;
  const isOnlyAgent = launch?.pid === process.pid;
  // A stateless session is shared by agents. A host's own request has no id, and an agent may use its session next.
  if (kind === "stateless" || (id === undefined && !(isOnlyAgent && method === "tools/call"))) return NO_AGENT;
  const offer = offerOf(agent.capabilities, agent.modern ? "modern" : "legacy");
  return { offer, offerScopes: isOnlyAgent ? IN_OWN_PROCESS : launch ? UNDER_CONNECT : OVER_HTTP };
}
