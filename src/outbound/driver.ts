import type { Cancellation } from "../async/cancellation.js";
import type { CallContext } from "../policy/context.js";
import type { Member } from "../protocol/json.js";
import type { Offer } from "../protocol/offer.js";
import type { Hello, Link, LinkEvents } from "./link.js";
import type { Entry, Listing } from "./listing.js";

/**
 * How one kind of server is started, and what the gateway may take for granted about it. `Launcher` is the driver of
 * programs and remote servers, and `BuiltinDriver` that of the servers in the gateway's own process.
 */
export interface Driver {
  /** A shared instance has no context. It rejects with a `Failure` that says why, and leaves nothing running. */
  start(context: CallContext | undefined, events: LinkEvents, until: Cancellation, offer: Offer): Promise<Link>;
  /** Tells it how the server answered this offer last time, to try that era and transport first. */
  expect?(hello: Hello, offer: Offer): void;
  /** The names of the tool arguments that hold paths, and of those that hold shell commands. */
  readonly pathArguments: readonly string[];
  readonly commandArguments: readonly string[];
  /** The server gets each call's context and permit. It holds its arguments to the policy, and asks a person, itself. */
  readonly enforcesPolicy: boolean;
  /** Its results and failures have `success`, `code` and the rest in `structuredContent`. */
  readonly answersInOurFormat: boolean;
  /** Its lists change only with workgate's version, so a cached copy is as good as a fresh one. */
  readonly hasFixedLists: boolean;
  /** Its lists, if they are known without starting it. */
  readonly listing?: Listing | undefined;
  /** A call's parameters as the tool will take them, for a server that makes allowances for how models write arguments. */
  understand?(tool: Entry, params: readonly Member[]): readonly Member[];
  /** Whether a tool that is not marked `readOnlyHint` still changes nothing in a read-only session. */
  keepsReadOnly(tool: string): boolean;
  /** Instructions for one session alone, which never enter the list cache. */
  sessionInstructions?(context: CallContext, maxChars: number, signal: AbortSignal): Promise<string | undefined>;
}
