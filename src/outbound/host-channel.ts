import type { ServerFactory } from "../config/server-schema.js";
import { messageOf } from "../errors.js";
import { type Channel, type ChannelEvents, unavailable } from "./channel.js";
import type { InstanceSpec } from "./server-deps.js";

/** The part of the SDK's `Transport` that both of its generations use. */
interface Transport {
  start(): Promise<void>;
  send(message: { id?: unknown; method?: unknown }, options?: { relatedRequestId?: unknown }): Promise<void>;
  close(): Promise<void>;
  onmessage?: (message: unknown) => void;
  onclose?: () => void;
}

/**
 * Connects to a server in the host's own process. The SDK's in-memory transport would not say which call a question
 * belongs to. It rejects with words that complete "The server …".
 */
export async function openHostChannel(
  { server, deps }: InstanceSpec,
  create: ServerFactory,
  events: ChannelEvents,
): Promise<Channel> {
  let isClosed = false;
  const transport: Transport = {
    async start() {},
    async send(message, { relatedRequestId: parent } = {}) {
      const isResponse = message.method === undefined;
      try {
        const text = JSON.stringify(message);
        const frame = text.length > deps.messageBytes() ? { id: JSON.stringify(message.id), isResponse } : text;
        if (!isClosed) events.message(frame, typeof parent === "number" ? parent : undefined);
      } catch (error) {
        if (!isResponse) throw error;
        events.failed(
          Number(message.id),
          unavailable(server.name, `gave a result that is not JSON: ${messageOf(error)}`),
        );
      }
    },
    async close() {
      if (isClosed) return;
      isClosed = true;
      events.closed("closed its connection");
      transport.onclose?.();
    },
  };
  try {
    await (await create()).connect(transport);
  } catch (error) {
    throw new Error(`could not be made (${messageOf(error)}). Its function must make a new server each time`);
  }
  const deliver = (text: string): void => {
    try {
      if (!isClosed) transport.onmessage?.(JSON.parse(text));
    } catch (error) {
      events.closed(`threw an error (${messageOf(error)})`);
    }
  };
  return {
    // The host's code must not run inside the call that sends to it.
    send: (text) => queueMicrotask(() => deliver(text)),
    close: () =>
      transport.close().catch((error: unknown) => {
        deps.log.warn("A server's onclose threw an error", { server: server.name, reason: messageOf(error) });
      }),
  };
}
