// Held calls as a host sees them, over HTTP or through the library.
import { Failure } from "../errors.js";
import type { Services } from "../pipeline/services.js";
import type { Answer, Approval } from "../policy/approvals.js";

export async function waitingCalls({ approvals }: Services, session: string | undefined): Promise<Approval[]> {
  return ((await approvals?.list()) ?? []).filter((approval) => session === undefined || approval.session === session);
}

/** The JSON text of the calls that wait, oldest first. Their arguments are never parsed, so no number is rounded. */
export async function approvalsText(services: Services, session: string | undefined): Promise<string> {
  const texts = (await waitingCalls(services, session)).map(({ argumentsText, createdAt, expiresAt, ...rest }) => {
    const info = { ...rest, createdAt: new Date(createdAt), expiresAt: new Date(expiresAt) };
    return `${JSON.stringify(info).slice(0, -1)},"arguments":${argumentsText}}`;
  });
  return `[${texts.join(",")}]`;
}

export async function decide({ approvals }: Services, id: string, answer: Answer): Promise<void> {
  if (answer.remember) {
    const held = (await approvals?.list())?.find((approval) => approval.id === id);
    if (!answer.approve) throw new Failure("invalid_arguments", "remember: only an approval can be remembered.");
    if (held?.canRemember === false) {
      const text = "remember: leaving the sandbox, or changing a guarded file, needs an approval every time.";
      throw new Failure("invalid_arguments", text);
    }
  }
  if (await approvals?.decide(id, answer)) return;
  const causes = "It may have been answered, its time may have run out, or its agent may have gone.";
  throw new Failure("not_found", `No call is waiting under '${id}'. ${causes}`);
}
