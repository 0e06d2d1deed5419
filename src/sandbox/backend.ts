import type { Runner } from "../platform/runner.js";
import type { View } from "./view.js";

export type SandboxStatus = { available: true } | { available: false; reason: string };

/** One system's way to confine programs. What they may see is decided apart from it, as a `View`. */
export interface Backend {
  /** Tries a sandbox out. A reason includes the remedy. */
  probe(): Promise<SandboxStatus>;
  /** Throws unless every rule of the view is in force. */
  open(view: View): Promise<Sandbox>;
}

/** The programs started in one sandbox can see and signal each other, and no others. */
export interface Sandbox extends Runner {
  readonly isOpen: boolean;
  /** Whether nothing runs in it. */
  isIdle(): Promise<boolean>;
  /** Ends all that runs in it. */
  close(): Promise<void>;
}
