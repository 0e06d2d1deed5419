import type { Cancellation } from "../cancellation.js";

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

/** Answers a batch in one array, once all of its `count` requests have ended. */
export function gather(outlet: Outlet, count: number): Outlet {
  const responses: string[] = [];
  let waiting = count;
  return {
    send: (text, droppable) => outlet.send(text, droppable),
    finish(text) {
      if (text !== undefined) responses.push(text);
      if (--waiting === 0) outlet.finish(responses.length > 0 ? `[${responses.join(",")}]` : undefined);
    },
  };
}
