import { Failure } from "../../errors.js";
import { VERSION } from "../../version.js";
import { Unreached } from "../channel.js";
import { fill } from "../placement.js";
import { cameBeforeSending, causeOf, discard, type HttpRequest, Network, Redirected, type Reply } from "./network.js";
import type { RemoteOptions } from "./options.js";

/** A remote server's address and credentials. Errors show its origin alone, since a path or query may hold a key. */
export class Endpoint {
  readonly url: URL;
  private readonly network = new Network();
  private readonly headers: Record<string, string> = { "user-agent": `workgate/${VERSION}` };

  constructor(private readonly options: RemoteOptions) {
    const { server, launch, placement } = options;
    this.url = new URL(launch.url);
    for (const [name, template] of Object.entries(launch.headers)) {
      const value = fill(template, placement);
      if (/[^\t\x20-\x7e\x80-\xff]/.test(value)) {
        throw new Unreached(
          `The header ${name} of server '${server.name}' holds a line break or another character that no header can. The host must correct the session's variable.`,
        );
      }
      this.headers[name.toLowerCase()] = value;
    }
  }

  /** Rejects with a `Failure` if there is no reply, or the reply turns our credentials down. */
  async send(request: HttpRequest, url = this.url): Promise<Reply> {
    const reply = await this.attempt(url, request);
    if (reply.statusCode !== 401) return reply;
    discard(reply);
    throw new Unreached(
      `Server '${this.options.server.name}' did not accept the credentials (HTTP 401). The user should check its headers in the configuration.`,
    );
  }

  /** For a request that went out and will get no answer. `reason` completes "The server …". */
  unanswered(reason: string): Failure {
    return new Failure(
      "server_unavailable",
      `Server '${this.options.server.name}' ${this.options.surroundings.redact(reason)}. The call may or may not have run: check before you try again.`,
    );
  }

  close(): Promise<void> {
    return this.network.close();
  }

  private async attempt(url: URL, request: HttpRequest): Promise<Reply> {
    try {
      return await this.network.request(url, { ...request, headers: { ...this.headers, ...request.headers } });
    } catch (error) {
      const { server, surroundings } = this.options;
      if (error instanceof Redirected) {
        throw new Unreached(
          `Server '${server.name}' ${error.message}. If that is where it now lives, the user should change its url.`,
        );
      }
      if (!cameBeforeSending(error)) throw this.unanswered(`broke the connection (${causeOf(error)})`);
      throw new Unreached(
        `Server '${server.name}' cannot be reached at ${url.origin} (${surroundings.redact(causeOf(error))}). Nothing was sent. The user should check that it is running, and its url.`,
      );
    }
  }
}
