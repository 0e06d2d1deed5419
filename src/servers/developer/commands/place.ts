import type { Runner } from "../../../platform/runner.js";
import type { Confined } from "../../../sandbox/sandboxes.js";

/** Where, and with what, one call's command starts. */
export interface Place extends Runner {
  readonly workingDir: string;
  readonly env: Readonly<NodeJS.ProcessEnv>;
  readonly sandbox: Confined | undefined;
}
