import type { RemoteLaunch } from "../../../config/config.js";
import {
  causeOf,
  discard,
  headerOf,
  type HttpClient,
  type HttpRequest,
  Redirected,
  type Reply,
} from "../../../http/client.js";
import { requestText } from "../../../protocol/message.js";
import { NEWEST_LEGACY_VERSION } from "../../../protocol/versions.js";
import { IDENTITY } from "../../../version.js";
import { discovery } from "../../handshake.js";
import { configuredHeaders, modernHeaders, POST_HEADERS } from "../request-headers.js";
import { type Challenge, challengeOf } from "./challenge.js";

const PROBE_MS = 20_000;

type Probe = Omit<HttpRequest, "signal">;

/** Knocks without a token, in each way that the gateway would, until the server gives its challenge or lets us in. */
export async function probe(server: string, launch: RemoteLaunch, http: HttpClient): Promise<Challenge | undefined> {
  const url = new URL(launch.url);
  const configured = configuredHeaders(server, launch, undefined);
  const send = async (request: Probe): Promise<Reply> => {
    const headers = { ...configured, ...request.headers };
    const reply = await http.request(url, { ...request, headers, signal: AbortSignal.timeout(PROBE_MS) });
    discard(reply);
    return reply;
  };
  const openings = openingsOf(launch);
  const errors: unknown[] = [];
  for (const opening of openings) {
    const reply = await send(opening).catch((error: unknown) => void errors.push(error));
    if (!reply) continue;
    const challenge = challengeOf(reply);
    if (challenge) return challenge;
    if (reply.statusCode >= 300) continue;
    const session = headerOf(reply, "mcp-session-id");
    if (session !== undefined) await send({ method: "DELETE", headers: { "mcp-session-id": session } }).catch(() => {});
    return undefined;
  }
  if (errors.length < openings.length) return undefined;
  const [error] = errors;
  const what = error instanceof Redirected ? error.message : `gave no answer at ${url.origin} (${causeOf(error)})`;
  throw new Error(`it ${what}. Check its url`);
}

function openingsOf({ kind }: RemoteLaunch): Probe[] {
  const sse = { method: "GET", headers: { accept: "text/event-stream" } };
  if (kind === "sse") return [sse];
  const post = (headers: Probe["headers"], method: string, params: object): Probe => ({
    method: "POST",
    headers,
    body: requestText("1", method, JSON.stringify(params)),
  });
  const method = "server/discover";
  const hello = { protocolVersion: NEWEST_LEGACY_VERSION, capabilities: {}, clientInfo: IDENTITY };
  return [
    post(modernHeaders({ method, params: [], definition: undefined }), method, discovery({})),
    post(POST_HEADERS, "initialize", hello),
    sse,
  ];
}
