// Forwards the library's calls. They have no HTTP request that could be forwarded as it is, so they travel as an RPC.
import { randomUUID } from "node:crypto";
import { type Cancellation, Withdrawn } from "../async/cancellation.js";
import type { Exchange } from "../inbound/http/exchange.js";
import { type LocalOptions, requestLocally } from "../inbound/local.js";
import { Outbox } from "../inbound/outbox.js";
import type { Services } from "../pipeline/services.js";
import { LineSplitter } from "../protocol/framing.js";
import { objectText } from "../protocol/members.js";
import {
  errorOf,
  notificationText,
  onOneLine,
  type Outcome,
  readMessage,
  responseText,
  RpcError,
} from "../protocol/message.js";
import type { Origin, Proof } from "../session/origin.js";
import type { HeldCalls } from "./held-calls.js";
import { unavailable } from "./redis.js";
import type { SessionClaims } from "./session-claims.js";
import { CALL_HEADER, MISDIRECTED, type NodeClient, RPC_HEADER } from "./node-clients.js";

interface LibraryCall {
  readonly proof: Proof;
  readonly method: string;
  /** JSON text. */
  readonly params: string;
  readonly wantsProgress: boolean;
}

/** Gives nothing if it is certain that the other node did nothing. */
export async function sendLibraryCall(
  node: NodeClient,
  heldCalls: HeldCalls,
  call: LibraryCall,
  onProgress: LocalOptions["onProgress"],
  cancellation: Cancellation,
): Promise<Outcome | undefined> {
  let outcome: Outcome | undefined;
  const callId = randomUUID();
  const lines = new LineSplitter(
    () => Number.POSITIVE_INFINITY,
    (line) => {
      const message = readMessage(line as string);
      if (message.kind === "response") outcome = message.outcome;
      else if (message.kind === "notification") onProgress?.(message.params);
    },
  );
  const headers = { [RPC_HEADER]: "call", [CALL_HEADER]: callId };
  try {
    const reply = await node.send({ method: "POST", headers, body: JSON.stringify(call) }, cancellation);
    if (!reply) return undefined;
    for await (const chunk of reply.body) lines.push(chunk as Buffer);
  } catch {
    cancellation.check();
  }
  if (outcome) return outcome;
  throw unavailable(await heldCalls.giveUp(callId));
}

/** Answers with a line for each progress notification, and one for the response. */
export async function serveLibraryCall(
  services: Services,
  claims: SessionClaims,
  origin: Origin,
  exchange: Exchange,
  text: string,
): Promise<void> {
  const { proof, method, params, wantsProgress } = JSON.parse(text) as LibraryCall;
  const gone = new AbortController();
  exchange.onClose(() => gone.abort(new Withdrawn("The caller has gone.")));
  const pinned = await services.sessions.authenticate(proof).catch(() => undefined);
  if (!pinned || services.calls.isDraining || !claims.isHeld(pinned.session.address))
    return exchange.respond(MISDIRECTED);
  const outbox = new Outbox(exchange.open(200, { "content-type": "application/jsonl" }), services.config.stateDir);
  const onProgress: LocalOptions["onProgress"] = (members) => {
    if (!outbox.isBehind)
      outbox.write(`${onOneLine(notificationText("notifications/progress", objectText(members)))}\n`);
  };
  const options = { signal: gone.signal, onProgress: wantsProgress ? onProgress : undefined };
  const outcome = await requestLocally(services, { ...origin, pinned }, method, params, options).catch(
    (error: unknown) => {
      if (!(error instanceof RpcError)) throw error;
      return errorOf(error);
    },
  );
  outbox.write(`${onOneLine(responseText("0", outcome))}\n`);
  outbox.end();
}
