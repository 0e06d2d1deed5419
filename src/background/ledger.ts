import { memberNamed, objectText, stringAt } from "../protocol/members.js";
import {
  errorOf,
  INTERNAL_ERROR,
  type Message,
  type Request,
  readMessage,
  requestText,
  responseText,
  resultOf,
} from "../protocol/message.js";

const REPLAY_ID = '"workgate-replay"';
const MOST_REPLAYED = 2048;

/** What an agent has asked of a background gateway: the requests still unanswered, and what a new gateway must be told again. */
export class Ledger {
  /** Methods by id. An agent may use one id twice at once. */
  private readonly unanswered = new Map<string, string[]>();
  private readonly settings = new Map<string, string>();
  private calls = 0;
  private everAnswered = false;

  /** Not while calls are in flight, since the proof would have to wait behind their results. */
  get wantsProofOfLife(): boolean {
    return this.calls === 0 && this.everAnswered;
  }

  get owed(): number {
    return this.calls;
  }

  sent(line: string): void {
    for (const message of messagesIn(line)) {
      if (message.kind === "request") this.add(message);
      if (message.kind === "notification" && message.method === "notifications/cancelled")
        this.remove(memberNamed(message.params, "requestId")?.text);
    }
  }

  /** Says whether the line is for the agent. */
  received(line: string): boolean {
    const ids = messagesIn(line).flatMap((message) => (message.kind === "response" ? [message.id] : []));
    for (const id of ids) this.remove(id);
    this.everAnswered = true;
    return ids[0] !== REPLAY_ID;
  }

  replay(): Iterable<string> {
    return this.settings.values();
  }

  /** An answer for each request that has had none. */
  failAll(message: string): string[] {
    const meta = { "workgate/error": { code: "server_unavailable" } };
    const result = resultOf({
      resultType: "complete",
      content: [{ type: "text", text: message }],
      isError: true,
      _meta: meta,
    });
    const error = errorOf({ code: INTERNAL_ERROR, message, data: meta });
    const answers = [...this.unanswered].flatMap(([id, methods]) =>
      methods.map((method) => responseText(id, method === "tools/call" ? result : error)),
    );
    this.unanswered.clear();
    this.calls = 0;
    return answers;
  }

  private add({ id, method, params }: Request): void {
    if (!this.unanswered.get(id)?.push(method)) this.unanswered.set(id, [method]);
    if (method !== "subscriptions/listen") this.calls++;
    const key = method.startsWith("resources/") ? `uri ${stringAt(params, "uri")}` : method;
    if (method === "resources/unsubscribe") this.settings.delete(key);
    const isSetting = method === "initialize" || method === "logging/setLevel" || method === "resources/subscribe";
    if (isSetting && this.settings.size < MOST_REPLAYED)
      this.settings.set(key, requestText(REPLAY_ID, method, objectText(params)));
  }

  private remove(id: string | undefined = ""): void {
    const methods = this.unanswered.get(id);
    const method = methods?.shift();
    if (methods?.length === 0) this.unanswered.delete(id);
    if (method !== undefined && method !== "subscriptions/listen") this.calls--;
  }
}

function messagesIn(line: string): readonly Message[] {
  const message = readMessage(line);
  return message.kind === "batch" ? message.messages : [message];
}
