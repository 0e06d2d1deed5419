import type { Frame } from "../../protocol/framing.js";
import { Rejected } from "../channel.js";
import { readEvents } from "./bodies.js";
import { HttpChannel } from "./http-channel.js";
import { discard, isEventStream, type Reply } from "./network.js";

/** The HTTP+SSE transport of 2024-11-05. One stream carries all that the server says, and first where to post. */
export class SseChannel extends HttpChannel {
  private postUrl: Promise<URL> | undefined;

  protected get hasSession(): boolean {
    return true;
  }

  protected async post(body: string, signal: AbortSignal): Promise<Reply> {
    this.postUrl ??= new Promise((resolve, reject) => void this.listen(resolve).catch(reject));
    const url = await this.postUrl;
    const headers = {
      "content-type": "application/json",
      ...(this.version !== undefined && { "mcp-protocol-version": this.version }),
    };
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
    const onEvent = (type: string, data: Frame): void => {
      if (type === "message") this.events.message(data);
      if (type !== "endpoint") return;
      const url = typeof data === "string" && URL.canParse(data, base.href) ? new URL(data, base) : undefined;
      if (url?.origin === base.origin) onPostUrl(url);
      else this.events.closed("asked for its messages at another origin, where its credentials must not go");
    };
    await readEvents(reply, this.options.surroundings.messageBytes, onEvent);
    this.events.closed("closed its event stream");
  }
}
