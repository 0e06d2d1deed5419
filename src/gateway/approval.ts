import { Cancellation } from "../cancellation.js";
import { Failure } from "../errors.js";
import { member, memberNamed, stringAt } from "../protocol/members.js";
import { onOneLine } from "../protocol/message.js";
import { ELICIT, missingCapability, type Question } from "../protocol/questions.js";
import { printable } from "../telemetry/printable.js";
import { delayOf } from "../time.js";
import type { Call } from "./call.js";
import type { Gateway } from "./gateway.js";
import type { Seat } from "./seat.js";

/** Holds the call until a person approves it, once. Throws `approval_denied` otherwise. */
export async function approve(gateway: Gateway, call: Call, rule: string): Promise<void> {
  if (call.approved) return;
  const seat = call.seat as Seat;
  const { approvalSeconds } = gateway.config.limits;
  const denied = (why: string): Failure =>
    new Failure(
      "approval_denied",
      `This call needs a person's approval (${rule}), and ${why}. Do not retry unless the user says so.`,
    );
  const waiting = new Cancellation();
  const timer = setTimeout(
    () => waiting.cancel(denied(`nobody answered within ${approvalSeconds} s`)),
    delayOf(approvalSeconds),
  );
  const stopListening = call.cancellation.onCancel((reason) => waiting.cancel(reason));
  try {
    call.cancellation.check();
    const answer = await answerOf(gateway, call, seat, rule, waiting);
    if (answer === undefined) throw denied("there is no way to ask one here");
    if (!answer) throw denied("it was refused");
  } finally {
    clearTimeout(timer);
    stopListening();
  }
  // The wait may have been long.
  call.cancellation.check();
  seat.checkAfterWait();
  call.approved = true;
}

async function answerOf(
  { approvals }: Gateway,
  call: Call,
  seat: Seat,
  rule: string,
  waiting: Cancellation,
): Promise<boolean | undefined> {
  const argumentsText = legible(memberNamed(call.params.members, "arguments")?.text ?? "{}");
  const workingDir = seat.workingDir ?? null;
  const lines = [`Allow this call to ${call.name}?`, `Directory: ${workingDir ?? "not set"}`, `Rule: ${rule}`];
  const message = [...lines.map(printable), `Arguments: ${argumentsText}`].join("\n");
  const params = [member("message", message), member("requestedSchema", { type: "object", properties: {} })];
  const question: Question = { key: "approval", method: ELICIT, params };
  // A pinned session's agent is not the host, and could answer for itself.
  if (seat.pinned || missingCapability(call.agent.capabilities, question)) {
    return approvals?.hold({ session: seat.sessionId, tool: call.name, argumentsText, workingDir, rule }, waiting);
  }
  try {
    const [answer] = await call.agent.ask([question], waiting);
    return answer?.kind === "result" && stringAt(answer.members, "action") === "accept";
  } catch {
    waiting.check();
    return undefined;
  }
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
