import { Failure } from "../errors.js";
import type { Member } from "../protocol/json.js";
import type { Offer } from "../protocol/offer.js";
import type { Policy } from "./policy.js";

/**
 * Who makes a call, where it runs and what binds it. The resolve phase makes one for each call, and it never changes, so a
 * call in flight keeps its directory and policy. Every path in it is real and absolute.
 */
export interface CallContext extends Location {
  /** The id that agents, hosts and servers see. Sessions under different profiles may share it. */
  readonly sessionId: string;
  /** Unique in this process, even against an earlier life of the same stored session. */
  readonly sessionKey: string;
  /** Where the session registry finds the session. */
  readonly sessionAddress: string;
  /** Whose terminals, outputs and sandbox the call uses. A session gets a new one with each new root. */
  readonly leaseId: string;
  /** A host made the session, and it stays in its root. */
  readonly pinned: boolean;
  /** The host's values for `${session:NAME}`. */
  readonly vars: Readonly<Record<string, string>> | undefined;
  /** The host's variables for the session's commands. */
  readonly env: Readonly<Record<string, string>> | undefined;
  /** The host's keys for `_meta`. */
  readonly meta: readonly Member[] | undefined;
  /** The sessions that a host made this one a child of, from the top down. It is never wider than any of them. */
  readonly ancestors: readonly Ancestor[];
  /** The environment of the process that connected, or else the gateway's own. */
  readonly environment: Readonly<NodeJS.ProcessEnv>;
  /** The session's own temporary directory. `ensureTempDir` makes it, and the gateway removes it. */
  readonly tempDir: string;
  /** While there is no working directory: a sentence on what the model or the user can do about that. */
  readonly notSetRemedy: string;
  /** What the agent can do, and the scopes whose instances serve no agent that can do something else. */
  readonly offer: Offer;
  readonly offerScopes: readonly string[];
  readonly policy: Policy;
  /** `workspace.allowedPaths`. Absent means no restriction. */
  readonly allowedPaths: readonly string[] | undefined;
  readonly stateDir: string;
  readonly configFile: string | undefined;
}

export interface Ancestor extends Pick<CallContext, "policy" | "vars"> {
  readonly address: string;
  readonly root: string;
}

/** The part of a context that says where the call runs, and why there. */
export interface Location {
  /** Absent while the session is not set. A pinned session has a root even then. */
  readonly workingDir: string | undefined;
  readonly root: string | undefined;
  /** The further folders of an editor's workspace, which the session may use as it uses its root. */
  readonly otherRoots: readonly string[];
  /** Where the working directory, or the bad value, came from. */
  readonly source: string | undefined;
  /** The directory that the agent reports, good or bad, whether or not a move overrides it. */
  readonly report: string | null;
  readonly reportIsGood: boolean;
  /** The client has not been asked for its roots, so this directory may not be the one that it means. */
  readonly tentative: boolean;
  /** Why a source's value was no good. */
  readonly problem: string | undefined;
  /** The directory was good once, and cannot be used now. */
  readonly broken: Failure | undefined;
  /** The session's move has ended, because the agent reports another directory now. */
  readonly moveEnded: boolean;
  /** Where the worker that made the call says that it works, if its agent has several. */
  readonly callerDir?: string | undefined;
  /** The call is a subagent's, in a session that belongs to its parent. */
  readonly isBorrowed?: boolean | undefined;
}

/** Nothing is started in a directory that has been deleted or replaced. */
export function usableDirectory({ workingDir, broken }: Location): string | undefined {
  return broken ? undefined : workingDir;
}

export function directoryNotSet({ notSetRemedy }: CallContext): Failure {
  return new Failure("directory_not_set", `This session has no working directory. ${notSetRemedy}`);
}
