// The library's calls, which come over no HTTP exchange that could be passed on.
import { type Cancellation, Withdrawn } from "../cancellation.js";
import { StatusFailure } from "../errors.js";
import type { Exchange } from "../frontend/http/exchange.js";
import { type LocalOptions, requestLocally } from "../frontend/local.js";
import { Outbox } from "../frontend/outbox.js";
import type { Gateway } from "../gateway/gateway.js";
import { LineSplitter } from "../protocol/framing.js";
import { objectText } from "../protocol/members.js";
import {
  errorOf,
  notificationText,
  type Outcome,
  onOneLine,
  RpcError,
  readMessage,
  responseText,
} from "../protocol/message.js";
import { CUT_OFF, MISDIRECTED } from "./forward.js";
import type { Ownership } from "./ownership.js";
import type { Peer } from "./peers.js";

export interface HostCall {
  readonly token: string;
  readonly method: string;
  /** JSON text. */
  readonly params: string;
  readonly wantsProgress: boolean;
}

/** Gives nothing if it is certain that the peer did nothing. */
export function sendHostCall(
  peer: Peer,
  call: HostCall,
  onProgress: LocalOptions["onProgress"],
  cancellation: Cancellation,
): Promise<Outcome | undefined> {
  let outcome: Outcome | undefined;
  let mayHaveRun = false;
  const lines = new LineSplitter(
    () => Number.POSITIVE_INFINITY,
    (line) => {
      const message = readMessage(line as string);
      if (message.kind === "response") outcome = message.outcome;
      else if (message.kind === "notification") onProgress?.(message.params);
    },
  );
  return new Promise((resolve, reject) => {
    const end = (): void => {
      if (outcome || !mayHaveRun) resolve(outcome);
      else reject(cancellation.reason ?? new StatusFailure(503, "server_unavailable", CUT_OFF));
    };
    peer.dispatch({ ...peer.errandOf("call"), body: JSON.stringify(call) }, cancellation, {
      onRequestStart: () => (mayHaveRun = true),
      onResponseStart: (_controller, status) => (mayHaveRun = status !== MISDIRECTED),
      onResponseData: (_controller, chunk) => lines.push(chunk),
      onResponseEnd: end,
      onResponseError: end,
    });
  });
}

/** Answers with a line for each progress notification, and one for the response. */
export async function serveHostCall(
  gateway: Gateway,
  ownership: Ownership,
  exchange: Exchange,
  text: string,
): Promise<void> {
  const { token, method, params, wantsProgress } = JSON.parse(text) as HostCall;
  const gone = new AbortController();
  exchange.onClose(() => gone.abort(new Withdrawn("The caller has gone.")));
  const pinned = await gateway.sessions.authenticate(token).catch(() => undefined);
  if (!pinned || gateway.draining || !ownership.isHeld(pinned.session.address)) return exchange.respond(MISDIRECTED);
  const outbox = new Outbox(exchange.open(200, { "content-type": "application/jsonl" }), gateway.config.stateDir);
  const onProgress: LocalOptions["onProgress"] = (members) => {
    if (!outbox.isBehind)
      outbox.write(`${onOneLine(notificationText("notifications/progress", objectText(members)))}\n`);
  };
  const options = { signal: gone.signal, onProgress: wantsProgress ? onProgress : undefined };
  const outcome = await requestLocally(gateway, { pinned }, method, params, options).catch((error: unknown) => {
    if (!(error instanceof RpcError)) throw error;
    return errorOf(error);
  });
  outbox.write(`${onOneLine(responseText("0", outcome))}\n`);
  outbox.end();
}
