// What both eras do to a server's notifications and questions on their way to an agent.
import type { Member } from "../protocol/json.js";
import { member, memberNamed, membersAt, objectText, rawMember, replacing, stringAt } from "../protocol/members.js";
import { notificationText } from "../protocol/message.js";
import { type Params, SESSION_ID_KEY } from "../protocol/params.js";
import { ELICIT, type Question } from "../protocol/questions.js";
import { LOG_LEVELS, SUBSCRIPTION_KEY } from "../protocol/versions.js";

export const GOOSE_CALL_KEY = "agent-tool-call-request-id";

/** Gives nothing for progress that the agent did not ask for, or a log below its level. */
export function relayedNotification(
  method: string,
  params: readonly Member[],
  progressToken: string | undefined,
  logLevel: string | undefined,
): string | undefined {
  if (method === "notifications/progress") {
    return progressToken === undefined
      ? undefined
      : notificationText(method, objectText(replacing(params, rawMember("progressToken", progressToken))));
  }
  const isTooDetailed =
    method === "notifications/message" &&
    LOG_LEVELS.indexOf(stringAt(params, "level") ?? "") < LOG_LEVELS.indexOf(logLevel ?? "");
  return isTooDetailed ? undefined : notificationText(method, objectText(params));
}

/** Goose finds the chat that an elicitation belongs to by two keys of the call's `_meta`. */
export function questionParams({ method, params }: Question, call: Params): readonly Member[] {
  const callKey = method === ELICIT ? memberNamed(call.meta, GOOSE_CALL_KEY) : undefined;
  if (!callKey) return params;
  const echoed = [callKey, ...(call.sessionId === undefined ? [] : [member(SESSION_ID_KEY, call.sessionId)])];
  return replacing(params, rawMember("_meta", objectText(echoed.reduce(replacing, membersAt(params, "_meta")))));
}

/** Marks what is sent as part of the stream that the agent's request `id` opened. */
export function tagged(members: readonly Member[], id: string): Member[] {
  const meta = replacing(membersAt(members, "_meta"), rawMember(SUBSCRIPTION_KEY, id));
  return replacing(members, rawMember("_meta", objectText(meta)));
}
