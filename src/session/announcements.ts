// Over HTTP, the gateway that hears of a call from Claude Code's hook may have gone by the time that the user allows it.
import { z } from "zod";
import { digestOf } from "../digest.js";
import type { Format, Store } from "../store/store.js";
import type { Origin } from "./origin.js";

/** Which of an agent's workers made a call. */
export interface Caller {
  /** As it was announced, not yet checked in any way. */
  readonly directory: string;
  readonly isSubagent: boolean;
}

interface Announcements {
  readonly version: 1;
  readonly calls: readonly (Caller & { readonly id: string })[];
}

const ANNOUNCEMENTS: Format<Announcements> = {
  collection: "callers",
  version: 1,
  schema: z.lazy(() =>
    z.object({
      version: z.literal(1),
      calls: z.array(z.object({ id: z.string(), directory: z.string(), isSubagent: z.boolean() })),
    }),
  ),
};
/** Calls are spread over 256 documents that each keep their latest, so writers seldom meet and nothing needs sweeping. */
const KEY_LENGTH = 2;
const CALLS_PER_DOCUMENT = 32;

export async function storeCaller(store: Store, origin: Origin, toolUseId: string, caller: Caller): Promise<void> {
  const id = idOf(origin, toolUseId);
  await store.update(ANNOUNCEMENTS, id.slice(0, KEY_LENGTH), (stored) => ({
    version: 1 as const,
    calls: [...(stored?.calls ?? []), { id, ...caller }].slice(-CALLS_PER_DOCUMENT),
  }));
}

export async function storedCaller(store: Store, origin: Origin, toolUseId: string): Promise<Caller | undefined> {
  const id = idOf(origin, toolUseId);
  return (await store.get(ANNOUNCEMENTS, id.slice(0, KEY_LENGTH)))?.calls.findLast((call) => call.id === id);
}

/** The connection is left out, since the agent opens a new one after a restart. */
function idOf({ pinned, session, profile, dir }: Origin, toolUseId: string): string {
  return digestOf([pinned?.session.address, session, profile, dir, toolUseId]);
}
