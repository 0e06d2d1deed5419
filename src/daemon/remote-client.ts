import { once } from "node:events";
import type { Readable, Writable } from "node:stream";
import { FifoMap } from "toad-cache";
import { within } from "../async/time.js";
import { Failure } from "../errors.js";
import { causeOf } from "../http/client.js";
import { modernHeaders } from "../outbound/remote/request-headers.js";
import { type Frame, LineSplitter } from "../protocol/framing.js";
import { END_OF_INPUT_TIMEOUT_MS, LineReader } from "../protocol/line-reader.js";
import { memberNamed, membersAt, objectText, rawMember, stringAt, valueAt } from "../protocol/members.js";
import {
  type Batch,
  errorCodeOf,
  errorOf,
  HEADER_MISMATCH,
  type Message,
  messagesOf,
  onOneLine,
  readMessage,
  type Request,
  requestText,
  responseText,
  tooLarge,
} from "../protocol/message.js";
import { CALLER_TOOL, CLAUDE_TOOL_USE_KEY } from "../protocol/params.js";
import { VERSION_KEY } from "../protocol/versions.js";
import { failureOf, REPLAY_ID } from "./pending-requests.js";
import { RemoteGateway } from "./remote-gateway.js";

/** The most that any gateway's `limits.messageBytes` allows. The gateway applies its own. */
const MAX_MESSAGE_BYTES = 256 << 20;
const MAX_POSTS = 4096;
/** An agent that has left this much unread gets to ask no more questions. */
const MAX_UNREAD_BYTES = 64 << 20;
const UNANNOUNCED =
  "Nothing was run: the gateway was out of reach when Claude Code's hook said where this call is to run. Send the call again.";

interface Post {
  readonly requests: readonly Request[];
  readonly stop: AbortController;
  readonly isModern: boolean;
}

/** Carries a stdio agent's lines to a gateway's HTTP address, each as a POST, and what comes of them back. */
export class RemoteClient {
  private readonly gateway: RemoteGateway;
  private readonly posts = new Map<Post, Promise<void>>();
  private postedBytes = 0;
  /** POSTs can overtake each other, so each waits for the handshake and the notifications before it. */
  private earlier: Promise<unknown> = Promise.resolve();
  private drained: Promise<unknown> | undefined;
  private reader: LineReader | undefined;
  /** The definitions of the tools that want arguments repeated in headers, as of the last time that one was refused. */
  private markedTools = new Map<string | undefined, string>();
  /** The ids of the calls whose announcement by Claude Code's hook has failed, or has had no answer yet. */
  private readonly unannounced = new FifoMap<true>(MAX_POSTS);

  constructor(
    url: URL,
    token: string | undefined,
    private readonly output: Writable,
  ) {
    this.gateway = new RemoteGateway(url, token, (text) => this.toAgent(text));
  }

  /** Resolves when the agent has gone, or `stopped` has resolved. */
  async run(input: Readable, stopped: Promise<unknown>): Promise<void> {
    const lines = new LineSplitter(
      () => MAX_MESSAGE_BYTES,
      (line) => this.fromAgent(line),
    );
    this.reader = new LineReader(input, lines);
    const answered = once(input, "end").then(() => {
      lines.end();
      const calls = [...this.posts].filter(([{ requests }]) => requests[0]?.method !== "subscriptions/listen");
      return within(END_OF_INPUT_TIMEOUT_MS, Promise.all(calls.map(([, done]) => done)));
    });
    await Promise.race([answered, stopped, once(this.output, "error")]).catch(() => {});
    await this.gateway.close();
  }

  private fromAgent(line: Frame): void {
    const message = typeof line === "string" ? readMessage(line) : tooLarge(line, MAX_MESSAGE_BYTES);
    if (message.kind === "unreadable") {
      const error = errorOf(message.error);
      // The call that waits for this answer must hear that it will not come.
      if (message.isResponse && message.id !== undefined) this.fromAgent(responseText(message.id, error));
      return void this.toAgent(responseText(message.isResponse ? undefined : message.id, error));
    }
    const text = line as string;
    const requests = messagesOf(message).filter((each) => each.kind === "request");
    if (this.posts.size >= MAX_POSTS * (requests.length > 0 ? 1 : 2))
      return this.fail(requests, new Failure("busy", `${MAX_POSTS} requests are still unanswered. Wait for them.`));
    if (this.closeCancelled(message)) return;
    const isModern =
      message.kind === "request" && memberNamed(membersAt(message.params, "_meta"), VERSION_KEY) !== undefined;
    const post = { requests, stop: new AbortController(), isModern };
    for (const request of requests) this.gateway.settings.note(request);
    const done = this.earlier.then(async () => {
      await this.relay(text, message, post);
      this.posts.delete(post);
      this.postedBytes -= text.length;
      this.regulateInput();
    });
    if (message.kind === "notification" || requests[0]?.method === "initialize") this.earlier = done;
    this.posts.set(post, done);
    this.postedBytes += text.length;
    this.regulateInput();
  }

  /** Closes the request that the message cancels. Says whether that is all it takes, as it is for a modern one. */
  private closeCancelled(message: Message | Batch): boolean {
    if (message.kind !== "notification" || message.method !== "notifications/cancelled") return false;
    const id = memberNamed(message.params, "requestId")?.text;
    const named = [...this.posts.keys()].filter(({ requests }) => requests.length === 1 && requests[0]?.id === id);
    for (const { stop } of named) stop.abort();
    return named.some(({ isModern }) => isModern);
  }

  /** It never rejects, and each request that is not cancelled gets one answer. */
  private async relay(
    text: string,
    message: Message | Batch,
    { requests, stop: { signal }, isModern }: Post,
  ): Promise<void> {
    const [request] = requests;
    const isCall = request?.method === "tools/call";
    const isHook = isCall && stringAt(request.params, "name") === CALLER_TOOL;
    const announced = isHook ? stringAt(membersAt(request.params, "arguments"), "toolUseId") : undefined;
    let isAnswered = false;
    try {
      if (announced !== undefined) this.unannounced.set(announced, true);
      else if (isCall && this.unannounced.get(stringAt(membersAt(request.params, "_meta"), CLAUDE_TOOL_USE_KEY) ?? ""))
        throw new Failure("directory_not_set", UNANNOUNCED);
      if (message.kind === "request" && message.method === "initialize") {
        await this.toAgent(await this.gateway.initialize(text));
        return void this.gateway.listen();
      }
      // The model never sees the hook's answer, so the news of a lost session waits for the call itself.
      for await (const reply of request && isModern
        ? this.postModern(text, request, signal)
        : this.gateway.post(text, signal, undefined, isCall && !isHook)) {
        const read = readMessage(reply);
        // Nothing answers a notification, and an error without an id is about the request that was posted.
        if (!request || isAnswered) continue;
        isAnswered = read.kind === "response" || read.kind === "batch";
        if (announced !== undefined && read.kind === "response" && read.outcome.kind === "result")
          this.unannounced.delete(announced);
        await this.toAgent(
          read.kind === "response" && read.id === "null" ? responseText(request.id, read.outcome) : reply,
        );
      }
      if (!isAnswered) throw new Error("it ended without an answer");
    } catch (error) {
      const problem = `The connection to the gateway broke (${causeOf(error)}). The request may or may not have run.`;
      if (!isAnswered && !signal.aborted)
        this.fail(requests, error instanceof Failure ? error : new Failure("server_unavailable", problem));
    }
  }

  /** A tool may want some arguments repeated in headers. A call without them is refused before it runs, and is sent again. */
  private async *postModern(text: string, { method, params }: Request, signal: AbortSignal): AsyncIterable<string> {
    const meta = membersAt(params, "_meta");
    const headers = (): Record<string, string> => ({
      ...modernHeaders({
        method,
        params,
        definition: method === "tools/call" ? this.markedTools.get(stringAt(params, "name")) : undefined,
      }),
      "mcp-protocol-version": stringAt(meta, VERSION_KEY) ?? "",
    });
    for await (const reply of this.gateway.post(text, signal, headers())) {
      const read = method === "tools/call" && reply.includes(String(HEADER_MISMATCH)) ? readMessage(reply) : undefined;
      const lacksHeaders =
        read?.kind === "response" && errorCodeOf(read.outcome) === HEADER_MISMATCH && reply.includes("The Mcp-Param-");
      if (!lacksHeaders) yield reply;
      else {
        await this.readMarkedTools(objectText([rawMember("_meta", objectText(meta))]), signal);
        yield* this.gateway.post(text, signal, headers());
      }
    }
  }

  private async readMarkedTools(params: string, signal: AbortSignal): Promise<void> {
    const headers = modernHeaders({ method: "tools/list", params: [], definition: undefined });
    for await (const reply of this.gateway.post(requestText(REPLAY_ID, "tools/list", params), signal, headers)) {
      const read = readMessage(reply);
      if (read.kind !== "response") continue;
      const tools = (valueAt(read.outcome.members, "tools") ?? []) as { name: string }[];
      const definitions = tools.map((tool) => [tool.name, JSON.stringify(tool)] as const);
      this.markedTools = new Map(definitions.filter(([, definition]) => definition.includes("x-mcp-header")));
    }
  }

  private fail(requests: readonly Request[], { code, message }: Failure): void {
    for (const { id, method } of requests) void this.toAgent(responseText(id, failureOf(method, message, code)));
  }

  /** Resolves once the agent can take more. */
  private async toAgent(text: string): Promise<void> {
    if (this.output.write(`${onOneLine(text)}\n`)) return;
    this.drained ??= new Promise((resolve) => this.output.once("drain", resolve)).then(() => {
      this.drained = undefined;
      this.regulateInput();
    });
    this.regulateInput();
    await this.drained;
  }

  private regulateInput(): void {
    this.reader?.hold(this.postedBytes > MAX_MESSAGE_BYTES || this.output.writableLength > MAX_UNREAD_BYTES);
  }
}
