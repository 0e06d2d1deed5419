import type { Cancellation } from "../async/cancellation.js";
import { headOf } from "../protocol/head.js";
import { failureErrorOf, responseText } from "../protocol/message.js";

/** Sends an agent the messages that belong to one of its requests. */
export interface Reply {
  /** Sends a message ahead of the response, and says whether it could. A `droppable` one is left out for an agent that is behind. */
  send(text: string, droppable?: boolean): boolean;
  /** Sends the response, or without `text` ends with none. `status` matters over HTTP only. */
  finish(text: string | undefined, status?: number): void;
  /** Whether nothing more can be sent. A pipe has none, since its whole connection closes. */
  isClosed?(): boolean;
  /** Cancels the work if the agent withdraws this request. Gives a function that stops watching, to be called once. */
  watch(cancellation: Cancellation): () => void;
}

/** What a transport gives a connection to answer on. The connection adds the way to cancel. */
export type ReplySink = Omit<Reply, "watch">;

/** Answers a batch in one array, once all of its `count` requests have ended. The array is one message, with one limit. */
export function batchSink(sink: ReplySink, count: number, messageBytes: number): ReplySink {
  const responses: string[] = [];
  const message = `The batch's results together are larger than limits.messageBytes (${messageBytes}). The request ran; send fewer in a batch.`;
  let waiting = count;
  let room = messageBytes;
  return {
    send: (text, droppable) => sink.send(text, droppable),
    finish(text) {
      if (text !== undefined && text.length > room) {
        // The id is a copy, which does not keep the response alive.
        responses.push(responseText(headOf(text).id, failureErrorOf("too_large", message)));
      } else if (text !== undefined) {
        room -= text.length;
        responses.push(text);
      }
      if (--waiting === 0) sink.finish(responses.length > 0 ? `[${responses.join(",")}]` : undefined);
    },
  };
}
