// Held calls as a host sees them, over HTTP or through the library.
import { Failure } from "../errors.js";
import type { Gateway } from "../gateway/gateway.js";

/** The JSON text of the calls that wait, oldest first. Their arguments are never parsed, so no number is rounded. */
export async function approvalsText({ approvals }: Gateway): Promise<string> {
  const texts = ((await approvals?.list()) ?? []).map(
    ({ id, session, tool, argumentsText, workingDir, rule, createdAt }) => {
      const rest = JSON.stringify({ id, session, tool, workingDir, rule, createdAt: new Date(createdAt) });
      return `${rest.slice(0, -1)},"arguments":${argumentsText}}`;
    },
  );
  return `[${texts.join(",")}]`;
}

export async function decide({ approvals }: Gateway, id: string, approve: boolean): Promise<void> {
  if (await approvals?.decide(id, approve)) return;
  throw new Failure("not_found", `No call is waiting under '${id}'. It may have been decided, cancelled or timed out.`);
}
