import { EventStreamParser } from "../../protocol/event-stream.js";
import { type Frame, FrameBuffer } from "../../protocol/framing.js";
import type { Reply } from "./network.js";

/** Where a stream can be taken up again. */
export interface Bookmark {
  lastEventId?: string | undefined;
  retryMs?: number | undefined;
}

/** The whole body, or `undefined` as soon as it passes the limit. */
export async function readBody({ body }: Reply, limit: number): Promise<string | undefined> {
  const buffer = new FrameBuffer(() => limit);
  for await (const chunk of body) {
    buffer.push(chunk as Buffer);
    if (buffer.overflowed) return undefined;
  }
  return buffer.take() as string;
}

/** Resolves when the stream ends or breaks, which to a client are the same. Events without data are passed over. */
export async function readEvents(
  { body }: Reply,
  limit: () => number,
  onEvent: (type: string, data: Frame) => void,
  bookmark: Bookmark = {},
): Promise<void> {
  const parser = new EventStreamParser(limit, (type, data) => data !== "" && onEvent(type, data));
  try {
    for await (const chunk of body) parser.push(chunk as Buffer);
  } catch {}
  bookmark.lastEventId = parser.lastEventId ?? bookmark.lastEventId;
  bookmark.retryMs = parser.retryMs ?? bookmark.retryMs;
}
