import { FifoMap } from "toad-cache";
import type { ErrorCode } from "../errors.js";
import { memberNamed, membersAt, objectText, rawMember, replacing, stringAt, without } from "../protocol/members.js";
import {
  failureErrorOf,
  messagesOf,
  type Outcome,
  type Request,
  readMessage,
  requestText,
  responseText,
  resultOf,
} from "../protocol/message.js";
import { CALLER_TOOL, CLAUDE_TOOL_USE_KEY } from "../protocol/params.js";

export const REPLAY_ID = '"workgate-replay"';
const MAX_REPLAYED_REQUESTS = 2048;
/** A call that the user has declined never comes, so its announcement stays until newer ones push it out. */
const MAX_ANNOUNCEMENTS = 256;

/** The requests that set a legacy connection up, which a new gateway must be sent again. */
export class ConnectionSettings {
  /** By what they set. */
  private readonly requests = new Map<string, string>();

  note({ method, params }: Request): void {
    const key = method.startsWith("resources/") ? `uri ${stringAt(params, "uri")}` : method;
    if (method === "resources/unsubscribe") this.requests.delete(key);
    const isSetting = method === "initialize" || method === "logging/setLevel" || method === "resources/subscribe";
    if (isSetting && this.requests.size < MAX_REPLAYED_REQUESTS)
      this.requests.set(key, requestText(REPLAY_ID, method, objectText(params)));
  }

  /** `initialize` is the first. */
  replay(): string[] {
    return [...this.requests.values()];
  }
}

/** What an agent has asked of a background gateway: the requests still unanswered, and what a new gateway must be told again. */
export class PendingRequests {
  private readonly settings = new ConnectionSettings();
  /** What Claude Code's hook has said of calls that are yet to come, by their ids. The user may take long to allow one. */
  private readonly announcements = new FifoMap<string>(MAX_ANNOUNCEMENTS);
  /** Methods by id. An agent may use one id twice at once. */
  private readonly unanswered = new Map<string, string[]>();
  /** Ids of the calls that the gateway says are waiting, with nothing done. */
  private readonly held = new Set<string>();
  private calls = 0;
  private everAnswered = false;

  /** There is no ping while calls are in flight, since its echo would have to wait behind their results. */
  get shouldPingFirst(): boolean {
    return this.calls === 0 && this.everAnswered;
  }

  get callsInFlight(): number {
    return this.calls;
  }

  /** What a new gateway must be sent before anything else. */
  replay(): string[] {
    const announced = [...this.announcements.keys()].flatMap((id) => this.announcements.get(id) ?? []);
    return [...this.settings.replay(), ...announced];
  }

  sent(line: string): void {
    for (const message of messagesOf(readMessage(line))) {
      if (message.kind === "request") this.add(message);
      if (message.kind === "notification" && message.method === "notifications/cancelled")
        this.remove(memberNamed(message.params, "requestId")?.text);
    }
  }

  /** Says whether the line is for the agent. */
  received(line: string): boolean {
    const ids = messagesOf(readMessage(line)).flatMap((message) => (message.kind === "response" ? [message.id] : []));
    for (const id of ids) this.remove(id);
    this.everAnswered = true;
    return ids[0] !== REPLAY_ID;
  }

  /** Where an id is in use twice, there is no telling which of the calls is held. */
  setHeld(id: string, isHeld: boolean): void {
    if (isHeld && this.unanswered.get(id)?.length === 1) this.held.add(id);
    else this.held.delete(id);
  }

  /** An answer for each request that has had none. One that was held gets `heldMessage`. */
  failAll(message: string, heldMessage = message): string[] {
    const answers = [...this.unanswered].flatMap(([id, methods]) =>
      methods.map((method) => responseText(id, failureOf(method, this.held.has(id) ? heldMessage : message))),
    );
    this.held.clear();
    this.unanswered.clear();
    this.calls = 0;
    return answers;
  }

  private add(request: Request): void {
    const { id, method } = request;
    this.held.delete(id);
    if (!this.unanswered.get(id)?.push(method)) this.unanswered.set(id, [method]);
    if (method !== "subscriptions/listen") this.calls++;
    this.settings.note(request);
    if (method === "tools/call") this.noteAnnouncement(request);
  }

  private noteAnnouncement({ method, params }: Request): void {
    const { announcements } = this;
    if (stringAt(params, "name") !== CALLER_TOOL) {
      if (announcements.size > 0) announcements.delete(stringAt(membersAt(params, "_meta"), CLAUDE_TOOL_USE_KEY) ?? "");
      return;
    }
    const given = membersAt(params, "arguments");
    // A read of a resource carries no id, so nothing shows that it has come, and its URI must not be announced twice.
    const again = replacing(params, rawMember("arguments", objectText(without(given, "uri"))));
    announcements.set(stringAt(given, "toolUseId") ?? "", requestText(REPLAY_ID, method, objectText(again)));
  }

  private remove(id: string | undefined = ""): void {
    this.held.delete(id);
    const methods = this.unanswered.get(id);
    const method = methods?.shift();
    if (methods?.length === 0) this.unanswered.delete(id);
    if (method !== undefined && method !== "subscriptions/listen") this.calls--;
  }
}

export function failureOf(method: string, message: string, code: ErrorCode = "server_unavailable"): Outcome {
  if (method !== "tools/call") return failureErrorOf(code, message);
  const meta = { "workgate/error": { code } };
  return resultOf({ resultType: "complete", content: [{ type: "text", text: message }], isError: true, _meta: meta });
}
