import type { Failure } from "../errors.js";

/** What policy says about one call. `rule` is the configured pattern that matched. */
export type Decision =
  | { readonly verdict: "allow" }
  | { readonly verdict: "ask"; readonly rule: string }
  | { readonly verdict: "deny"; readonly failure: Failure };

export const ALLOW: Decision = { verdict: "allow" };
