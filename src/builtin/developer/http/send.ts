import { type Dispatcher, fetch, Request } from "undici";
import { Failure, messageOf } from "../../../errors.js";
import { causeOf, HttpClient } from "../../../http/client.js";
import { sessionDispatcher } from "../../../network/dispatcher.js";
import { checkHost } from "../../../policy/hosts.js";
import type { ToolCall } from "../../server.js";
import type { Answer } from "../../tool.js";
import { describeResponse } from "./response.js";

interface Input {
  readonly url: string;
  readonly method?: string;
  readonly headers?: Record<string, string>;
  readonly body?: string;
}

const MAX_REDIRECTS = 10;
/** Any other header may be a credential, as `X-Api-Key` is, and stays with the origin that it was meant for. */
const CROSSES_ORIGINS = /^(?:accept(?:-language|-encoding)?|content-(?:type|length)|range|user-agent)$/i;

export async function send(input: Input, call: ToolCall, timeoutMs = 60_000): Promise<Answer> {
  const request = requestOf(input);
  const { policy, tempDir } = call.context;
  const timeout = AbortSignal.timeout(timeoutMs);
  const signal = AbortSignal.any([call.signal, timeout]);
  // Connections are not shared between calls, so nothing of one session's reaches another.
  const client = new HttpClient();
  const own =
    typeof policy.network === "object"
      ? sessionDispatcher(policy.network, tempDir, (facts) => call.report(facts), signal)
      : undefined;
  let url = new URL(request.url);
  let hasLeftOrigin = false;
  let redirects = 0;
  // `fetch` follows redirects itself, and each hop comes through here before anything is sent.
  const dispatch: Dispatcher["dispatch"] = (hop, handler) => {
    if (redirects++ > MAX_REDIRECTS)
      throw new Failure("io_error", `${input.url} redirected more than ${MAX_REDIRECTS} times.`);
    const next = new URL(hop.origin ?? "");
    hasLeftOrigin ||= next.origin !== url.origin;
    url = next;
    checkHost(policy, url);
    const headers = Object.entries(hop.headers ?? {}).filter(([name]) => !hasLeftOrigin || CROSSES_ORIGINS.test(name));
    return (own ?? client.dispatcherFor(url)).dispatch({ ...hop, headers: Object.fromEntries(headers) }, handler);
  };
  try {
    const response = await fetch(request, { dispatcher: { dispatch } as Dispatcher, signal });
    return await describeResponse(response, call.pageLimit);
  } catch (error) {
    if (error instanceof Error && error.cause instanceof Failure) throw error.cause;
    if (call.signal.aborted) throw new Failure("io_error", "The request was cancelled.");
    if (timeout.aborted) throw new Failure("timeout", `${url.host} did not finish within ${timeoutMs / 1000} s.`);
    throw new Failure("io_error", `The request to ${url.host} failed: ${causeOf(error)}.`);
  } finally {
    await Promise.all([client.close(), own?.destroy()]);
  }
}

function requestOf({ url, body, method = body ? "POST" : "GET", headers }: Input): Request {
  try {
    if (!/^\s*https?:\/\//i.test(url)) throw new Error(`'${url.slice(0, 200)}' is not an http:// or https:// URL`);
    const request = new Request(url, { method: method.toUpperCase(), headers, body: body || undefined });
    // One address may serve many sites, and this header would pick among them.
    if (request.headers.has("host")) throw new Error("The Host header comes from the URL, and cannot be set.");
    return request;
  } catch (error) {
    throw new Failure("invalid_arguments", messageOf(error));
  }
}
