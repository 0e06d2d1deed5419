import type { Loopback } from "../network/loopback.js";
import type { ProcessEntry } from "../platform/process-table.js";
import type { ProcessTree } from "../platform/process-tree.js";
import type { Job, JobLaunch } from "../platform/runner.js";
import type { View } from "./view.js";

export type SandboxStatus = ({ available: true } | { available: false; reason: string }) & {
  /** The results of a self-test, if one was run. */
  report?: string;
};

/** One system's way to confine programs. What they may see is decided apart from it, as a `View`. */
export interface Backend {
  /** Whether it can show one file in the place of another, and so give a session a `/tmp` of its own. */
  readonly canMount: boolean;
  /** Tries a sandbox out. A reason includes the remedy. With `afresh`, no earlier result is relied on. */
  probe(afresh?: boolean): Promise<SandboxStatus>;
  /** Nothing is started until a sandbox is opened in it. */
  createGroup(): SandboxGroup;
}

/**
 * One session's sandboxes. Their programs share a network, and cannot use each other's view.
 * Its sandboxes are opened, changed and closed one at a time.
 */
export interface SandboxGroup {
  /** Where their proxy is served, once one of them is kept from the machine's network. */
  readonly network: Loopback | undefined;
  /** If not, this view needs a new group. */
  canOpen(view: View): boolean;
  /** Throws unless every rule of the view is in force. */
  open(view: View): Promise<Sandbox>;
  /** What its commands have running. Servers and the back end's own processes are left out. */
  commandProcesses(): Promise<ProcessEntry[]>;
  /** Ends all that runs in it. */
  close(): Promise<void>;
}

export interface SandboxLaunch extends JobLaunch {
  readonly isServer?: boolean;
}

export interface Sandbox {
  readonly isOpen: boolean;
  start(launch: SandboxLaunch, tree: ProcessTree): Promise<Job>;
  /** Hides and protects what `view` does, where that is exposed here. Tells whether anything was, and throws if it stays so. */
  applyMasks(view: View): Promise<boolean>;
  /** Whether it shows the files of `view`, which has the same rules as its own but was made for other files. */
  shows(view: View): boolean;
  /** Whether nothing runs in it. */
  isIdle(): Promise<boolean>;
  /** Ends all that runs in it. */
  close(): Promise<void>;
}
