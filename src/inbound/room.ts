// `limits.bytesInFlight`: past its first 64 KiB, an agent's message is read only once there is room for it.
import { ByteBudget, type Claim } from "../async/byte-budget.js";
import type { Services } from "../pipeline/services.js";
import { type Frame, SMALL_MESSAGE_LENGTH } from "../protocol/framing.js";
import type { LineReader } from "../protocol/line-reader.js";

/** A pipe waits only briefly, since the agent's cancellations and other calls are behind the line that waits. */
const PIPE_TIMEOUT_MS = 1000;

const budgets = { direct: new WeakMap<Services, ByteBudget>(), forwarded: new WeakMap<Services, ByteBudget>() };

/**
 * `size` is what the message says of itself, if anything. What another node has forwarded has a budget of its own, or two
 * nodes could fill theirs with requests that wait for each other.
 */
export function claimRoom(services: Services, size = 0, party?: string, lane: keyof typeof budgets = "direct"): Claim {
  const budget = budgets[lane].get(services) ?? new ByteBudget(() => services.config.limits.bytesInFlight);
  budgets[lane].set(services, budget);
  return budget.claim(Math.min(size || budget.limit() / 4, services.config.limits.messageBytes), party);
}

/** Claims room for each large line of a pipe. */
export class PipeRoom {
  private claim: Claim | undefined;
  private hasWaitedInVain = false;

  constructor(
    private readonly services: Services,
    private readonly reader: LineReader,
  ) {}

  /** `length` is what has come of the present line. */
  note(length: number): void {
    if (length === 0) this.take("")?.release();
    if (this.claim || length < SMALL_MESSAGE_LENGTH) return;
    const claim = (this.claim = claimRoom(this.services));
    if (!claim.admitted) return void (this.hasWaitedInVain = false);
    const insist = (): void => {
      this.hasWaitedInVain = true;
      claim.insist();
    };
    const timer = setTimeout(insist, this.hasWaitedInVain ? 0 : PIPE_TIMEOUT_MS);
    this.reader.hold(true, claim);
    void claim.admitted.then(() => {
      clearTimeout(timer);
      this.reader.hold(false, claim);
    });
  }

  /** Hands over the claim of a line that has ended. */
  take(line: Frame): Claim | undefined {
    const { claim } = this;
    this.claim = undefined;
    claim?.resize(typeof line === "string" ? line.length : 0);
    return claim;
  }
}
