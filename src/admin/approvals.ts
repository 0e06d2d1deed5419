// Held calls as a host sees them, over HTTP or through the library.
import { Failure } from "../errors.js";
import type { Gateway } from "../gateway/gateway.js";
import type { Approval } from "../policy/approvals.js";

type ApprovalInfo = Omit<Approval, "argumentsText" | "createdAt"> & { createdAt: string };

/** All but the arguments. */
export function infoOfApproval({ id, session, tool, workingDir, rule, createdAt }: Approval): ApprovalInfo {
  return { id, session, tool, workingDir, rule, createdAt: new Date(createdAt).toISOString() };
}

/** The JSON text of the calls that wait, oldest first. Their arguments are never parsed, so no number is rounded. */
export async function approvalsText({ approvals }: Gateway): Promise<string> {
  const texts = ((await approvals?.list()) ?? []).map(
    (approval) => `${JSON.stringify(infoOfApproval(approval)).slice(0, -1)},"arguments":${approval.argumentsText}}`,
  );
  return `[${texts.join(",")}]`;
}

export async function decide({ approvals }: Gateway, id: string, approve: boolean): Promise<void> {
  if (await approvals?.decide(id, approve)) return;
  throw new Failure("not_found", `No call is waiting under '${id}'. It may have been decided, cancelled or timed out.`);
}
