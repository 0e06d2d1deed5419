import { EventStreamParser } from "../../protocol/event-stream.js";
import type { Frame } from "../../protocol/framing.js";
import type { Reply } from "../../http/client.js";
import type { InstanceSpec } from "../server-deps.js";

/** Where a stream can be taken up again. */
export interface StreamPosition {
  lastEventId?: string | undefined;
  retryMs?: number | undefined;
}

/** Resolves when the stream ends or breaks, which to a client are the same. Events without data are passed over. */
export async function readEvents(
  { body }: Reply,
  { deps }: InstanceSpec,
  position: StreamPosition,
  onMessage: (data: Frame) => void,
  onEndpoint?: (data: Frame) => void,
): Promise<void> {
  const parser = new EventStreamParser(deps.messageBytes, (type, data) => {
    if (type === "message" && data !== "") onMessage(data);
    if (type === "endpoint" && data !== "") onEndpoint?.(data);
  });
  try {
    for await (const chunk of body) parser.push(chunk as Buffer);
  } catch {}
  position.lastEventId = parser.lastEventId ?? position.lastEventId;
  position.retryMs = parser.retryMs ?? position.retryMs;
}
