import { within } from "../../async/time.js";
import type { Frame } from "../../protocol/framing.js";
import { Rejected } from "../channel.js";
import { readEvents } from "./events.js";
import { HttpChannel } from "./http-channel.js";
import { discard, isEventStream, type Reply } from "../../http/client.js";

const ENDPOINT_TIMEOUT_MS = 5000;

/** The HTTP+SSE transport of 2024-11-05. One stream carries all that the server says, and first where to post. */
export class SseChannel extends HttpChannel {
  private postUrl: Promise<URL> | undefined;

  protected async post(body: string, signal: AbortSignal): Promise<Reply> {
    this.postUrl ??= new Promise((resolve, reject) => void this.listen(resolve).catch(reject));
    // A Streamable HTTP server may also answer a GET with a stream, and never names an endpoint on it.
    const url = await (this.spec.server.findsTransport ? within(ENDPOINT_TIMEOUT_MS, this.postUrl) : this.postUrl);
    if (!url) throw new Rejected("its event stream names no endpoint; check its url");
    const headers = { "content-type": "application/json", ...this.legacyHeaders() };
    return this.endpoint.send({ method: "POST", headers, body, signal }, url);
  }

  protected async receive(reply: Reply): Promise<void> {
    discard(reply);
  }

  private async listen(onPostUrl: (url: URL) => void): Promise<void> {
    const headers = { accept: "text/event-stream" };
    const reply = await this.endpoint.send({ method: "GET", headers, signal: this.lifetime.signal });
    if (!isEventStream(reply)) {
      discard(reply);
      throw reply.statusCode < 300
        ? new Rejected("it sent no event stream; check its url")
        : this.rejection(reply.statusCode, true);
    }
    const base = this.endpoint.url;
    const onEndpoint = (data: Frame): void => {
      const url = typeof data === "string" && URL.canParse(data, base.href) ? new URL(data, base) : undefined;
      if (url?.origin === base.origin) onPostUrl(url);
      else this.events.closed("asked for its messages at another origin, where its credentials must not go");
    };
    await readEvents(reply, this.spec, {}, (data) => this.events.message(data), onEndpoint);
    this.events.closed("closed its event stream");
  }
}
