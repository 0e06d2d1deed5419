// Claude Code's subagents share their parent's connection, and no request says who made it. So before each tool call, a
// hook calls an unlisted tool with the caller's directory and the id that the call will carry.
import { LruMap } from "toad-cache";
import { Failure } from "../../errors.js";
import { membersAt, stringAt } from "../../protocol/members.js";
import { type Outcome, resultOf } from "../../protocol/message.js";
import { type Caller, storeCaller, storedCaller } from "../../session/announcements.js";
import type { Session } from "../../session/session.js";
import type { Store } from "../../store/store.js";
import type { AgentRequest } from "../request.js";

/** An announcement stays until newer ones push it out, since a person may take long to allow its call. */
const MAX_ANNOUNCEMENTS = 4096;
const MAX_TEXT_LENGTH = 8192;
/** A read of a resource carries no id, only its URI, so its announcement is trusted for a short time. */
const READ_TIMEOUT_MS = 10_000;

/** `unknown` is a call of Claude Code's that no hook announced. */
export type CallerClaim = Caller | "unknown" | undefined;

interface Announcement {
  readonly caller: Caller | "unknown";
  readonly at: number;
  /** For a URI: how many reads of it have been announced, and have not come yet. */
  readonly reads: number;
}

export class Callers {
  readonly #owners = new LruMap<Announcement>(MAX_ANNOUNCEMENTS);
  /** Apart from the owner's, so that no pinned session can push out another's. */
  readonly #pinned = new WeakMap<Session, LruMap<Announcement>>();

  /** Answers the hook. The result is empty, since Claude Code would read a text in it as the hook's decision. */
  async announce(request: AgentRequest, store: Store): Promise<Outcome> {
    const given = membersAt(request.params.members, "arguments");
    const texts = ["toolUseId", "cwd", "agentId", "uri"].map((name) => stringAt(given, name) ?? "");
    const [toolUseId = "", directory = "", agentId = "", uri = ""] = texts;
    if (toolUseId === "" || directory === "" || toolUseId.length + directory.length > MAX_TEXT_LENGTH)
      throw new Failure("invalid_arguments", "The hook must give toolUseId and cwd. Run: workgate install claude");
    const caller = { directory, isSubagent: agentId !== "" };
    const known = this.#announcementsFor(request);
    known.set(keyOf(request, "call", toolUseId), { caller, at: Date.now(), reads: 0 });
    if (uri !== "" && uri.length <= MAX_TEXT_LENGTH) {
      const key = keyOf(request, "read", uri);
      const { caller: rival = caller, reads = 0 } = awaitedRead(known.get(key)) ?? {};
      // When two directories want one URI at once, nothing tells their reads apart.
      const isAlike = rival !== "unknown" && rival.directory === directory;
      known.set(key, { caller: isAlike ? caller : "unknown", at: Date.now(), reads: reads + 1 });
    }
    // A launched gateway ends with its agent, or is told again by `connect`. A full disk must not stop the call.
    const { origin } = request.agent;
    if (!origin.launch) await storeCaller(store, origin, toolUseId, caller).catch(() => {});
    return resultOf({ content: [] });
  }

  /** Gives nothing for another agent's request, or one that says where it runs. */
  callerOf(request: AgentRequest): CallerClaim {
    const { toolUseId, directory, members } = request.params;
    if (directory !== undefined) return undefined;
    if (toolUseId !== undefined)
      return this.#announcementsFor(request).get(keyOf(request, "call", toolUseId))?.caller ?? "unknown";
    if (request.method !== "resources/read" || !request.agent.clientInfo?.includes('"claude-code"')) return undefined;
    const key = keyOf(request, "read", stringAt(members, "uri") ?? "");
    const known = this.#announcementsFor(request);
    const read = awaitedRead(known.get(key));
    if (read) known.set(key, { ...read, reads: read.reads - 1 });
    return read?.caller ?? "unknown";
  }

  /** For an `unknown` call, which may have been announced to an earlier gateway or to another node. */
  async recall({ agent: { origin }, params: { toolUseId } }: AgentRequest, store: Store): Promise<CallerClaim> {
    if (origin.launch || toolUseId === undefined) return "unknown";
    return (await storedCaller(store, origin, toolUseId)) ?? "unknown";
  }

  #announcementsFor({ agent: { origin } }: AgentRequest): LruMap<Announcement> {
    if (!origin.pinned) return this.#owners;
    const own = this.#pinned.get(origin.pinned.session) ?? new LruMap<Announcement>(MAX_ANNOUNCEMENTS / 16);
    this.#pinned.set(origin.pinned.session, own);
    return own;
  }
}

function awaitedRead(known: Announcement | undefined): Announcement | undefined {
  return known && known.reads > 0 && Date.now() - known.at < READ_TIMEOUT_MS ? known : undefined;
}

/** An announcement counts only for requests that come the same way in. */
function keyOf({ agent: { origin, connection } }: AgentRequest, kind: "call" | "read", name: string): string {
  return JSON.stringify([connection?.id, origin.session, origin.profile, origin.dir, kind, name]);
}
