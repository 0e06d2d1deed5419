import { onTestFinished, vi } from "vitest";
import { scratch } from "./scratch.js";

/** A scratch directory whose `home` folder is this process's home for one test, with no workgate settings in force. */
export function scratchHome(variables: Record<string, string | undefined> = {}) {
  const files = scratch();
  const home = files.dir("home");
  const unset = { WORKGATE_CONFIG: undefined, WORKGATE_STATE_DIR: undefined };
  const env = { ...unset, XDG_CONFIG_HOME: undefined, XDG_STATE_HOME: undefined, HOME: home, ...variables };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  return { ...files, home };
}
