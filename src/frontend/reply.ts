import type { Cancellation } from "../cancellation.js";
import { headOf } from "../protocol/head.js";
import { errorOf, INTERNAL_ERROR, responseText } from "../protocol/message.js";

/** The way back to an agent for one request. */
export interface Reply {
  /** Sends a message ahead of the response, and says whether it could. A `droppable` one is left out for an agent that is behind. */
  send(text: string, droppable?: boolean): boolean;
  /** Sends the response, or without `text` ends with none. `status` matters over HTTP only. */
  finish(text: string | undefined, status?: number): void;
  /** Cancels the work if the agent withdraws this request. Gives a function that stops watching, to be called once. */
  watch(cancellation: Cancellation): () => void;
}

/** The same, before it is known how the request can be withdrawn. */
export type Outlet = Omit<Reply, "watch">;

/** Answers a batch in one array, once all of its `count` requests have ended. The array is one message, with one limit. */
export function gather(outlet: Outlet, count: number, messageBytes: number): Outlet {
  const responses: string[] = [];
  const message = `The batch's results together are larger than limits.messageBytes (${messageBytes}). The request ran; send fewer in a batch.`;
  const error = { code: INTERNAL_ERROR, message, data: { "workgate/error": { code: "too_large" } } };
  let waiting = count;
  let room = messageBytes;
  return {
    send: (text, droppable) => outlet.send(text, droppable),
    finish(text) {
      if (text !== undefined && text.length > room) {
        // The id is a copy, which does not keep the response alive.
        responses.push(responseText(headOf(text).id, errorOf(error)));
      } else if (text !== undefined) {
        room -= text.length;
        responses.push(text);
      }
      if (--waiting === 0) outlet.finish(responses.length > 0 ? `[${responses.join(",")}]` : undefined);
    },
  };
}
