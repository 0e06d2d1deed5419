import type { FetchLike } from "@modelcontextprotocol/client";
import { readText } from "../../../http/body.js";
import { causeOf, type HttpClient, Redirected } from "../../../http/client.js";

/** This is shorter than a lock may be held, so that nobody takes over a refresh that is still under way. */
const TIMEOUT_MS = 20_000;
const MAX_BYTES = 1 << 20;

/** A `fetch` for the SDK's OAuth requests, with our proxies and redirect rules, and a bound on time and size. */
export function fetchOver(http: HttpClient): FetchLike {
  return async (input, init) => {
    const url = new URL(input);
    const request = new Request(url, init);
    try {
      const reply = await http.request(url, {
        method: request.method,
        headers: Object.fromEntries(request.headers),
        body: request.body ? await request.text() : undefined,
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      const body = await readText(reply.body, MAX_BYTES);
      if (body === undefined) throw new Error("its answer is too large");
      return new Response(body || null, { status: reply.statusCode });
    } catch (error) {
      // Discovery tries several addresses, and some sites send every unknown one to their home page.
      if (error instanceof Redirected && request.method === "GET") return new Response(null, { status: 404 });
      // The SDK takes any other kind of error to mean that a document does not exist.
      throw new TypeError(`${url.origin} gave no answer (${causeOf(error)})`);
    }
  };
}
