// Puts a held call before a person, in the inbox and in their agent. The first answer wins.
import { Cancellation, Withdrawn } from "../async/cancellation.js";
import { messageOf } from "../errors.js";
import { type Answer, type Approval, type HeldCall, shownApproval } from "../policy/approvals.js";
import { member, memberNamed, stringAt } from "../protocol/members.js";
import { onOneLine } from "../protocol/message.js";
import { ELICIT, missingCapability, type Question } from "../protocol/questions.js";
import type { ApprovalEvent } from "../telemetry/event-types.js";
import { printable } from "../telemetry/printable.js";
import type { Agent, AgentRequest, RoutedCall } from "./request.js";
import type { Services } from "./services.js";

/** The SDKs' clients give up after a minute without progress. */
const PROGRESS_INTERVAL_MS = 10_000;
/** Progress must rise, so these steps stay below any that the tool itself will report. */
const PROGRESS_STEP = 2 ** -24;
/** Where Goose and Codex put their own id for a call. */
const TOOL_CALL_KEYS = ["agent-tool-call-request-id", "callId"];
const GONE_CHECK_MS = 500;
const MAX_ID_LENGTH = 200;

interface Asking {
  readonly request: AgentRequest;
  readonly held: HeldCall;
  readonly isPinned: boolean;
}

export function describeCall(
  { params: { toolUseId, meta } }: AgentRequest,
  { id, name, params }: RoutedCall,
): Pick<HeldCall, "callId" | "toolCallId" | "tool" | "argumentsText"> {
  const toolCallId = toolUseId ?? TOOL_CALL_KEYS.map((key) => stringAt(meta, key)).find(Boolean);
  return {
    callId: id,
    toolCallId: toolCallId?.slice(0, MAX_ID_LENGTH) ?? null,
    tool: name,
    argumentsText: legible(memberNamed(params, "arguments")?.text ?? "{}"),
  };
}

/** Gives nothing if there is no way to ask. It rejects once `until` is cancelled, and `whyEnded` then says why. */
export async function askPerson(
  { config, approvals, events }: Pick<Services, "config" | "approvals" | "events">,
  { request: { agent }, held, isPinned }: Asking,
  until: Cancellation,
  whyEnded: () => string,
): Promise<Answer | undefined> {
  const question = questionAbout(held);
  // A pinned session's agent is not the host, and could answer for itself.
  const mayAskAgent = config.approvals.via === "both" && !isPinned && !missingCapability(agent.capabilities, question);
  if (!approvals && !mayAskAgent) return undefined;

  const stopProgress = sendProgress(agent, held);
  const inAgent = new Cancellation();
  let queued: Approval | undefined;
  const watching = setInterval(() => {
    if (!queued || !agent.hasGone) return;
    clearInterval(watching);
    approvals?.noteAgentGone(queued).catch(() => {});
  }, GONE_CHECK_MS);
  const announce = (state: ApprovalEvent["state"], by?: string, reason?: string): void => {
    if (queued && events.isWanted("approval")) events.emit("approval", { state, by, reason, ...shownApproval(queued) });
  };
  try {
    if (!approvals) return await until.race(askAgent(agent, question, held, inAgent));
    const answer = await approvals.hold(held, until, (approval) => {
      queued = approval;
      announce("waiting");
      if (!mayAskAgent) return;
      // The agent's answer goes through the inbox too, which takes only the first. If that fails, the call waits on.
      askAgent(agent, question, held, inAgent)
        .then((given) => given && approvals.decide(approval.id, given))
        .catch(() => {});
    });
    announce(answer.approve ? "approved" : "refused", answer.by, answer.reason);
    return answer;
  } catch (error) {
    announce("withdrawn", undefined, whyEnded() || messageOf(error));
    throw error;
  } finally {
    stopProgress();
    clearInterval(watching);
    inAgent.cancel(new Withdrawn("The question needs no answer any more."));
  }
}

function questionAbout({ tool, workingDir, rule, argumentsText }: HeldCall): Question {
  const lines = [`Allow this call to ${tool}?`, `Directory: ${workingDir ?? "not set"}`, `Rule: ${rule}`];
  const message = [...lines.map(printable), `Arguments: ${argumentsText}`].join("\n");
  const form = [member("message", message), member("requestedSchema", { type: "object", properties: {} })];
  return { key: "approval", method: ELICIT, params: form };
}

/** An agent that cannot put the question has given no answer. */
async function askAgent(
  agent: Agent,
  question: Question,
  held: HeldCall,
  until: Cancellation,
): Promise<Answer | undefined> {
  const [answer] = await agent.ask([question], until).catch(() => []);
  if (answer?.kind !== "result") return undefined;
  return { approve: stringAt(answer.members, "action") === "accept", by: `the user of ${held.agent ?? "the agent"}` };
}

/** Gives a function that stops it. */
function sendProgress(agent: Agent, { rule, expiresAt }: HeldCall): () => void {
  let steps = 0;
  const send = (): void => {
    const seconds = Math.round((expiresAt - Date.now()) / 1000);
    const message = `Waiting for a person's approval (${printable(rule)}). ${seconds} s are left.`;
    agent.notify("notifications/progress", [member("progress", steps++ * PROGRESS_STEP), member("message", message)]);
  };
  send();
  const timer = setInterval(send, PROGRESS_INTERVAL_MS);
  return () => clearInterval(timer);
}

/** The same JSON value, with needless escapes undone so that they hide no word, and invisible characters spelt out. */
function legible(json: string): string {
  const unescaped = onOneLine(json)
    .replaceAll("\t", " ")
    .replace(/\\(?:u([\da-fA-F]{4})|.)/g, (escape, hex?: string) => {
      const character = hex === undefined ? "" : String.fromCharCode(Number.parseInt(hex, 16));
      return /^[^"\\\p{C}]$/u.test(character) ? character : escape;
    });
  return printable(unescaped);
}
