import { EnvHttpProxyAgent, fetch, Headers, Request, type Response } from "undici";
import { Failure, messageOf } from "../../../errors.js";
import { checkHost } from "../../../policy/hosts.js";
import type { Policy } from "../../../policy/policy.js";
import type { Answer } from "../../tool.js";
import { describeResponse } from "./response.js";

export interface HttpRequest {
  readonly url: string;
  readonly method?: string;
  readonly headers?: Record<string, string>;
  readonly body?: string;
}

interface Hop {
  readonly url: URL;
  readonly method: string;
  readonly headers: Headers;
  readonly body: string | undefined;
}

const MOST_REDIRECTS = 10;
const REDIRECTS = new Set([301, 302, 303, 307, 308]);
/** Any other header may be a credential, as `X-Api-Key` is, and stays with the origin that it was meant for. */
const CROSSES_ORIGINS = /^(?:accept(?:-language|-encoding)?|content-type|range|user-agent)$/;

export async function send(
  request: HttpRequest,
  policy: Policy,
  cancel: AbortSignal,
  timeoutMs = 60_000,
): Promise<Answer> {
  let hop = firstHop(request);
  // Connections are not shared between calls, so nothing of one session's reaches another.
  const dispatcher = new EnvHttpProxyAgent({ noProxy: noProxy() });
  const stop = new AbortController();
  const abort = (): void => stop.abort();
  const timer = setTimeout(abort, timeoutMs);
  cancel.addEventListener("abort", abort);
  try {
    cancel.throwIfAborted();
    for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
      checkHost(policy, hop.url);
      const { url, ...init } = hop;
      const response = await fetch(url, { ...init, redirect: "manual", dispatcher, signal: stop.signal });
      const location = REDIRECTS.has(response.status) ? response.headers.get("location") : null;
      if (location === null) return await describeResponse(response, url);
      await response.body?.cancel();
      hop = nextHop(hop, response, location);
    }
    throw new Failure("io_error", `${request.url} redirected more than ${MOST_REDIRECTS} times.`);
  } catch (error) {
    if (error instanceof Failure) throw error;
    if (cancel.aborted) throw new Failure("io_error", "The request was cancelled.");
    if (stop.signal.aborted)
      throw new Failure("timeout", `${hop.url.host} did not finish within ${timeoutMs / 1000} s.`);
    throw new Failure("io_error", `The request to ${hop.url.host} failed: ${causeOf(error)}.`);
  } finally {
    clearTimeout(timer);
    cancel.removeEventListener("abort", abort);
    await dispatcher.destroy();
  }
}

function firstHop({ url, body, method = body ? "POST" : "GET", headers: given }: HttpRequest): Hop {
  try {
    const hop = {
      url: webAddress(url),
      method: method.toUpperCase(),
      headers: new Headers(given),
      body: body || undefined,
    };
    // One address may serve many sites, and this header would pick among them.
    if (hop.headers.has("host")) throw new Error("The Host header comes from the URL, and cannot be set.");
    return { ...hop, method: new Request(hop.url, hop).method };
  } catch (error) {
    throw new Failure("invalid_arguments", messageOf(error));
  }
}

function nextHop({ url: from, method, headers, body }: Hop, { status }: Response, location: string): Hop {
  const url = webAddress(location, from);
  const becomesGet = status === 303 ? method !== "HEAD" : status <= 302 && method === "POST";
  const kept = [...headers].filter(
    ([name]) =>
      (url.origin === from.origin || CROSSES_ORIGINS.test(name)) && !(becomesGet && name.startsWith("content-")),
  );
  return { url, headers: new Headers(kept), method: becomesGet ? "GET" : method, body: becomesGet ? undefined : body };
}

function webAddress(text: string, base?: URL): URL {
  const url = URL.canParse(text, base?.href) ? new URL(text, base) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:") {
    throw new Error(`'${text.slice(0, 200)}' is not an http:// or https:// URL`);
  }
  if (url.username || url.password) throw new Error("A URL may not hold credentials; use an Authorization header");
  return url;
}

/** A proxy's loopback is not ours. */
function noProxy(): string {
  const configured = process.env.no_proxy ?? process.env.NO_PROXY ?? "";
  return configured === "*" ? configured : `${configured},localhost,127.0.0.1,[::1]`;
}

/** fetch says only "fetch failed", and keeps the reason a level or two down. */
function causeOf(error: unknown): string {
  if (error instanceof AggregateError) return causeOf(error.errors[0]);
  return error instanceof Error && error.cause instanceof Error ? causeOf(error.cause) : messageOf(error);
}
