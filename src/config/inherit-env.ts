import { matchesGlob } from "../policy/glob.js";

/** Whether a server's `inheritEnv` passes a variable on. An item that begins with `!` is an exception to the globs. */
export function listsVariable(inheritEnv: readonly string[], name: string): boolean {
  const matches = inheritEnv.filter((item) => matchesGlob(item.replace(/^!/, ""), name));
  return inheritEnv.includes(name) || (matches.length > 0 && !matches.some((item) => item.startsWith("!")));
}
