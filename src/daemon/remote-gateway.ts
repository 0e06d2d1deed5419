// The HTTP side of `connect --url`: one agent's Streamable HTTP connection to a gateway that somebody else runs.
import { setTimeout as sleep } from "node:timers/promises";
import { backoffMs } from "../async/backoff.js";
import { Failure } from "../errors.js";
import {
  cameBeforeSending,
  causeOf,
  discard,
  headerOf,
  HttpClient,
  isEventStream,
  type Reply,
} from "../http/client.js";
import { POST_HEADERS } from "../outbound/remote/request-headers.js";
import { EventStreamParser } from "../protocol/event-stream.js";
import { membersAt, membersOf, stringAt } from "../protocol/members.js";
import { messagesOf, notificationText, readMessage } from "../protocol/message.js";
import { LIST_KINDS } from "../protocol/versions.js";
import { ConnectionSettings } from "./pending-requests.js";

/** How long a message waits for a gateway that takes no connections, as during its restart. */
const RESTART_TIMEOUT_MS = 10_000;
const FAREWELL_TIMEOUT_MS = 1000;
const SESSION_LOST =
  "The gateway has ended this session, perhaps by restarting, so its terminals and any change of directory are gone. This call did not run. Check the directory, and send it again.";

type Headers = Readonly<Record<string, string>>;

export class RemoteGateway {
  readonly settings = new ConnectionSettings();
  private readonly http = new HttpClient();
  private readonly lifetime = new AbortController();
  /** The headers of the legacy connection, once there is one. */
  private connection: Headers = {};
  private reopening: Promise<void> | undefined;
  private isListening = false;
  /** The next call must not run as if it were still where the agent had moved to. */
  private hasLostSession = false;

  constructor(
    private readonly url: URL,
    private readonly token: string | undefined,
    /** Takes what the gateway says between requests. */
    private readonly toAgent: (text: string) => Promise<void>,
  ) {}

  /** Gives the messages of the reply. Without `modernHeaders`, the text goes on the legacy connection. */
  async *post(body: string, signal: AbortSignal, modernHeaders?: Headers, isCall = false): AsyncIterable<string> {
    if (!modernHeaders) await this.reopening;
    const { connection } = this;
    const send = (): Promise<Reply> => {
      if (!isCall || !this.hasLostSession) return this.send("POST", modernHeaders ?? this.connection, signal, body);
      this.hasLostSession = false;
      throw new Failure("state_lost", SESSION_LOST);
    };
    let reply = await send();
    // The gateway has forgotten the connection, and so has not acted on the message.
    if (reply.statusCode === 404 && !modernHeaders && connection["mcp-session-id"]) {
      discard(reply);
      await this.reopen(connection);
      reply = await send();
    }
    yield* this.messagesIn(reply);
  }

  /** Opens a legacy connection, and gives the answer to `initialize`. */
  async initialize(body: string): Promise<string> {
    const reply = await this.send("POST", {}, this.lifetime.signal, body);
    let answer = "";
    for await (answer of this.messagesIn(reply));
    const id = headerOf(reply, "mcp-session-id");
    const version = id && stringAt(membersAt(membersOf(answer), "result"), "protocolVersion");
    if (id && version) this.connection = { "mcp-session-id": id, "mcp-protocol-version": version };
    return answer;
  }

  /** Keeps the legacy connection's own stream open from now on. */
  async listen(): Promise<void> {
    if (this.isListening || !this.connection["mcp-session-id"]) return;
    this.isListening = true;
    const { signal } = this.lifetime;
    for (let failures = 0, hasListened = false; !signal.aborted; failures++) {
      try {
        const { connection } = this;
        const reply = await this.send("GET", connection, signal);
        if (isEventStream(reply)) {
          if (hasListened) await this.catchUp();
          [failures, hasListened] = [0, true];
          for await (const text of this.messagesIn(reply)) await this.toAgent(text);
        } else discard(reply);
        if (reply.statusCode === 401) return;
        if (reply.statusCode === 404) await this.reopen(connection);
      } catch {
        // The agent's next request meets the same fault, and reports it.
      }
      await sleep(backoffMs(failures, 250, 10_000), undefined, { signal }).catch(() => {});
    }
  }

  async close(): Promise<void> {
    this.lifetime.abort();
    if (this.connection["mcp-session-id"])
      await this.send("DELETE", this.connection, AbortSignal.timeout(FAREWELL_TIMEOUT_MS)).then(discard, () => {});
    await this.http.close();
  }

  /** Opens a connection in place of `lost`, once for all the messages that found it gone. */
  private async reopen(lost: Headers): Promise<void> {
    if (this.connection !== lost) return;
    const open = async (): Promise<void> => {
      this.hasLostSession = !this.url.searchParams.has("session");
      await this.initialize(this.settings.replay()[0] ?? "");
      discard(
        await this.send("POST", this.connection, this.lifetime.signal, notificationText("notifications/initialized")),
      );
    };
    await (this.reopening ??= open().finally(() => (this.reopening = undefined)));
  }

  /** A gateway that has restarted knows no log level or subscription, and may offer other things. */
  private async catchUp(): Promise<void> {
    for (const body of this.settings.replay().slice(1))
      discard(await this.send("POST", this.connection, this.lifetime.signal, body));
    for (const kind of LIST_KINDS) await this.toAgent(notificationText(`notifications/${kind}/list_changed`));
  }

  /** It tries again only while it is certain that nothing has left. */
  private async send(method: string, given: Headers, signal: AbortSignal, body?: string): Promise<Reply> {
    const headers = { ...POST_HEADERS, ...given, ...(this.token && { authorization: `Bearer ${this.token}` }) };
    for (let failures = 0, deadline = Date.now() + RESTART_TIMEOUT_MS; ; failures++) {
      try {
        return await this.http.request(this.url, { method, headers, body, signal });
      } catch (error) {
        if (!cameBeforeSending(error)) throw error;
        const problem = `The gateway at ${this.url.origin} cannot be reached (${causeOf(error)}), so the request did not run.`;
        if (Date.now() > deadline) throw new Failure("server_unavailable", problem);
      }
      await sleep(backoffMs(failures, 50, 1000), undefined, { signal });
    }
  }

  private async *messagesIn(reply: Reply): AsyncIterable<string> {
    if (!isEventStream(reply)) {
      const text = await reply.body.text();
      if (reply.statusCode === 202) return;
      if (messagesOf(readMessage(text)).some(({ kind }) => kind !== "response"))
        throw this.refusal(reply.statusCode, text);
      yield text;
      return;
    }
    const messages: string[] = [];
    const parser = new EventStreamParser(
      () => Infinity,
      (_type, data) => data !== "" && messages.push(data as string),
    );
    for await (const chunk of reply.body) {
      parser.push(chunk as Buffer);
      yield* messages.splice(0);
    }
  }

  private refusal(status: number, body: string): Failure {
    const answered = `The gateway at ${this.url.origin} answered ${status}.`;
    if (status === 401)
      return new Failure(
        "session_required",
        `${answered} Set WORKGATE_TOKEN to the token of a session that still exists, and start the agent again.`,
      );
    const remedy =
      /"message":"((?:[^"\\]|\\.)*)"/.exec(body)?.[1] ??
      (status < 500 ? "Check --url." : "The request may or may not have run.");
    return new Failure(status === 429 ? "busy" : "server_unavailable", `${answered} ${remedy}`);
  }
}
