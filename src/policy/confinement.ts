import type { Policy } from "./policy.js";

/** Where one call may reach. Every path in it is real and absolute. */
export interface Confinement {
  /** Both are absent while the session is not set. */
  readonly root: string | undefined;
  readonly workingDir: string | undefined;
  /** What the model or the user can do about `directory_not_set` here, as a sentence. */
  readonly notSetRemedy: string;
  /** `workspace.allowedPaths`; absent means no restriction. */
  readonly allowedPaths: readonly string[] | undefined;
  /** A host made the session, and it stays in its root. */
  readonly pinned: boolean;
  /** The session's own temporary directory. `ensureTempDir` makes it; the gateway removes it. */
  readonly tempDir: string;
  readonly stateDir: string;
  readonly configFile: string | undefined;
  readonly policy: Policy;
}
