// Whether what is already running may go on under a policy that has changed.
import { isInside } from "../platform/paths.js";
import { SYSTEM } from "../platform/traits.js";
import type { CallContext } from "../policy/context.js";
import type { Policy } from "../policy/policy.js";

/** The part of a session's confinement that a saved configuration, or a policy tool, can change. */
export type Terms = Pick<CallContext, "policy" | "allowedPaths">;

/** A clause that says why nothing may run in this root any more, if that is so. */
export function whyRootIsForbidden(root: string | undefined, { allowedPaths }: Terms): string | undefined {
  if (root === undefined || !allowedPaths || allowedPaths.some((allowed) => isInside(allowed, root))) return undefined;
  return `${root} is no longer in workspace.allowedPaths`;
}

/**
 * A clause that says what a running sandbox allows and the new terms do not, if there is anything. Its mounts cannot be
 * changed, so its processes must then end. Lists of hosts and limits are applied to it while it runs.
 */
export function whySandboxIsForbidden(
  started: CallContext,
  now: Terms,
  hasOwnLoopback = SYSTEM.sandbox !== "seatbelt",
): string | undefined {
  const [before, after] = [started.policy, now.policy];
  const roots = [started.root, ...started.otherRoots].filter((root) => root !== undefined);
  const forbiddenRoot = roots.map((root) => whyRootIsForbidden(root, now)).find(Boolean);
  if (forbiddenRoot !== undefined) return forbiddenRoot;
  if (after.readOnly && !before.readOnly) return "policy.readOnly was turned on";
  if (before.sshAgent && !after.sshAgent) return "policy.sshAgent was turned off";
  if (before.network !== false && after.network === false) return "policy.network was turned off";
  if (before.network === true && after.network !== true) return "policy.network was restricted";
  const [had, has] = [before.network, after.network].map((rules) =>
    typeof rules === "object" ? rules.localPorts : undefined,
  );
  const lost = hasOwnLoopback || has === undefined ? undefined : had?.find((port) => !has.includes(port));
  if (lost !== undefined) return `${lost} is no longer in policy.network.localPorts`;
  if (hasNewSecrets(before, after)) return "policy.exclude.secrets was extended";
  for (const list of before.readOnly ? (["readable"] as const) : (["readable", "writable"] as const)) {
    const open = [...roots, ...after.paths[list]];
    const closed = before.paths[list].find((place) => !open.some((folder) => isInside(folder, place)));
    if (closed !== undefined) return `${closed} is no longer in policy.paths.${list}`;
  }
  return undefined;
}

/** Taking a `!` pattern away hides more, as adding a plain one does. */
function hasNewSecrets(before: Policy, after: Policy): boolean {
  const isException = (pattern: string): boolean => pattern.startsWith("!");
  const isCoveredBy = (list: readonly string[], earlier: readonly string[]): boolean =>
    list.every((pattern) => isException(pattern) || earlier.includes(pattern)) &&
    earlier.every((pattern) => !isException(pattern) || list.includes(pattern));
  return after.exclude.secrets.some(
    (list) => list.length > 0 && !before.exclude.secrets.some((earlier) => isCoveredBy(list, earlier)),
  );
}
