import { randomUUID } from "node:crypto";
import type { Writable } from "node:stream";
import { finished } from "node:stream/promises";
import type { Cancellation } from "../async/cancellation.js";
import { isEventStream } from "../http/client.js";
import { type Exchange, type HeaderList, respondWithError } from "../inbound/http/exchange.js";
import type { Posted } from "../inbound/http/router.js";
import { SMALL_MESSAGE_LENGTH } from "../protocol/framing.js";
import { failureErrorOf, responseText } from "../protocol/message.js";
import type { HeldCalls } from "./held-calls.js";
import { CALL_HEADER, RPC_HEADER, type NodeClient } from "./node-clients.js";

/** These are not forwarded. `Host` and `Origin` were checked where the request came in. */
const HOP_HEADERS = new Set([
  ..."connection keep-alive transfer-encoding te trailer upgrade expect content-length date host origin".split(" "),
  RPC_HEADER,
  CALL_HEADER,
]);

/** Resolves once the exchange is over, or with nothing if it is certain that the other node did nothing. */
export async function forward(
  exchange: Exchange,
  posted: Posted | undefined,
  node: NodeClient,
  heldCalls: HeldCalls,
  until: Cancellation,
): Promise<true | undefined> {
  const message = posted?.message.kind === "request" ? posted.message : undefined;
  const callId = message?.method === "tools/call" ? randomUUID() : undefined;
  const headers = endToEnd(exchange.headerNames(), (name) => exchange.header(name));
  if (callId !== undefined) headers[CALL_HEADER] = callId;
  let stream: Writable | undefined;
  let isBetweenEvents = false;
  try {
    const { method, query: search } = exchange;
    const reply = await node.send({ method, search, headers, body: posted?.text ?? null }, until);
    if (!reply) return undefined;
    const { statusCode, body, headers: given } = reply;
    const passed = endToEnd(Object.keys(given), (name) => given[name]);
    if (Number(given["content-length"]) < SMALL_MESSAGE_LENGTH) {
      for (const [name, value] of Object.entries(passed)) if (name !== "content-type") exchange.setHeader(name, value);
      exchange.respond(statusCode, (await body.text()) || undefined);
      return true;
    }
    stream = body.pipe(exchange.open(statusCode, passed));
    if (isEventStream(reply))
      body.on("data", (chunk: Buffer) => (isBetweenEvents = chunk.toString("latin1", chunk.length - 2) === "\n\n"));
    await finished(body);
  } catch {
    const fate = await heldCalls.giveUp(callId);
    if (!stream) respondWithError(exchange, 503, "server_unavailable", fate);
    else if (!isBetweenEvents) stream.destroy();
    // An agent whose stream merely ends may go on waiting for its answer.
    else
      stream.end(
        message && `event: message\ndata: ${responseText(message.id, failureErrorOf("server_unavailable", fate))}\n\n`,
      );
  }
  return true;
}

function endToEnd(names: Iterable<string>, valueOf: (name: string) => unknown): HeaderList {
  const headers: HeaderList = {};
  for (const name of names) if (!HOP_HEADERS.has(name)) headers[name] = String(valueOf(name));
  return headers;
}
