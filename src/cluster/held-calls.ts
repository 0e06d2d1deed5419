import type { Origin } from "../session/origin.js";
import { sessionIsElsewhere } from "./session-claims.js";
import { PREFIX, type Redis } from "./redis.js";

const HELD = `${PREFIX}held:`;
/** A mark outlasts the longest call by this much. */
const MARGIN_SECONDS = 60;

const CUT_OFF =
  "The node that served this session was lost while the request ran. It may or may not have taken effect.";
const NEVER_RAN = "The node that served this session was lost while the call was still waiting, so it did not run.";

/**
 * A forwarded call is marked in Redis while it waits at the serving node with nothing done. Whichever node removes the mark
 * decides the call's fate: the serving node removes it to run the call, and the forwarding node to say that it never will.
 */
export class HeldCalls {
  constructor(
    private readonly redis: Redis,
    private readonly callSeconds: () => number,
  ) {}

  /** For the serving node. */
  reporterFor(callId: string): Origin["onHeld"] {
    return async (_requestId, isHeld) => {
      const seconds = String(Math.ceil(this.callSeconds()) + MARGIN_SECONDS);
      if (isHeld) await this.redis.send(["SET", HELD + callId, "", "EX", seconds]);
      else if (!(await this.unmark(callId))) throw sessionIsElsewhere();
    };
  }

  /** For the forwarding node, once it has lost the other. It gives what to tell the agent, and never rejects. */
  async giveUp(callId: string | undefined): Promise<string> {
    return callId !== undefined && (await this.unmark(callId)) ? NEVER_RAN : CUT_OFF;
  }

  private async unmark(callId: string): Promise<boolean> {
    return (await this.redis.send<number>(["DEL", HELD + callId]).catch(() => 0)) === 1;
  }
}
