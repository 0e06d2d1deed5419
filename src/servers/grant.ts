import type { Confinement } from "../policy/confinement.js";

export const GRANT_KEY = "workgate/grant";

export interface Project {
  readonly name: string;
  readonly path: string;
}

/** What the gateway entrusts to a bundled server for one call, in `_meta`. It never leaves the process. */
export interface Grant {
  /** Whose terminals, outputs and edits these are. Unlike the session's id, no two sessions share it. */
  readonly owner: string;
  readonly confinement: Confinement;
  /** What commands inherit from, before secrets are taken out. */
  readonly environment: Readonly<NodeJS.ProcessEnv>;
  readonly commandBytes: number;
  readonly projects: {
    /** `workspace.projectCommands` */
    readonly commands: readonly string[];
    /** The projects of a root that still exist. */
    list(root: string): Promise<Project[]>;
    add(root: string, project: Project): Promise<void>;
  };
  /** The confinement that the session would have if it moved to `path`. Throws a `Failure` where it could not. */
  visit(path: string): Confinement;
  /** Holds the call for a person, because of `rule`. Throws `approval_denied` unless they agree. */
  approve(rule: string): Promise<void>;
}
