import { Failure } from "../errors.js";
import type { CallContext } from "../policy/context.js";
import type { Session } from "../session/session.js";
import type { Services } from "./services.js";

/** Throws `busy` if the session, or an ancestor whose budget it shares, has made too many calls in the last minute. */
export async function spendCall(
  { budgets }: Pick<Services, "budgets">,
  session: Session,
  context: CallContext,
): Promise<void> {
  const family = [...context.ancestors, { address: context.sessionAddress, policy: context.policy }];
  // A host may give a deleted session's id to another customer, whose budget is a new one.
  const starts = [...session.ancestors, session.state].map(({ host, createdAt }) => (host ? `:${createdAt}` : ""));
  const limited = family.flatMap(({ address, policy: { callsPerMinute: perMinute } }, index) =>
    perMinute === undefined ? [] : { key: address + (starts[index] ?? ""), perMinute },
  );
  const waitMs = await budgets.take(limited);
  if (waitMs === 0) return;
  const retryAfterSeconds = Math.ceil(waitMs / 1000);
  const text = `This session has used its calls for this minute (policy.limits.callsPerMinute). Try again in ${retryAfterSeconds} s.`;
  throw new Failure("busy", text, { retryAfterSeconds });
}
