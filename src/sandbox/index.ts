import { Failure } from "../errors.js";
import { ProcessTree } from "../platform/process-tree.js";
import type { Launch, RunningProcess } from "../platform/processes.js";
import type { Confinement } from "../policy/confinement.js";
import type { Policy } from "../policy/policy.js";
import type { Backend, SandboxStatus } from "./backend.js";
import type { Confined, Sandboxes } from "./sandboxes.js";

/** Keeps an owner's sandbox open until it is released. */
export interface SandboxHold {
  current(confinement: Confinement, env: Readonly<NodeJS.ProcessEnv>): Promise<Confined>;
  release(): Promise<void>;
}

const held = new Map<string, { readonly sandboxes: Promise<Sandboxes>; holds: number }>();
let status: Promise<SandboxStatus> | undefined;

async function loadBackend(): Promise<Backend> {
  return (await import("./bubblewrap/index.js")).bubblewrap;
}

/** Whether a sandbox works on this machine. It is tried once, unless the trial itself cannot be made. */
export function sandboxStatus(): Promise<SandboxStatus> {
  status ??= loadBackend()
    .then((backend) => backend.probe())
    .catch((error: unknown) => {
      status = undefined;
      throw error;
    });
  return status;
}

/** Whether commands under this policy run in a sandbox. */
export async function isConfined(policy: Policy): Promise<boolean> {
  return policy.sandbox !== "off" && (await sandboxStatus()).available;
}

/** The same, but throws `sandbox_unavailable` where the policy lets no command run without one. */
export async function confinesCommands(policy: Policy): Promise<boolean> {
  if (policy.sandbox === "required") await requireSandbox(policy, 'policy.sandbox "required"');
  if (policy.readOnly) await requireSandbox(policy, "policy.readOnly");
  if (!policy.network) await requireSandbox(policy, "policy.network false");
  return isConfined(policy);
}

/** Throws `sandbox_unavailable` unless there is a sandbox for `what`, the setting that needs one. */
async function requireSandbox(policy: Policy, what: string): Promise<void> {
  const found = policy.sandbox === "off" ? undefined : await sandboxStatus();
  if (found?.available) return;
  const reason = found?.reason ?? "policy.sandbox is off. The user can set it to auto.";
  throw new Failure("sandbox_unavailable", `Nothing was run: ${what} needs a sandbox, and ${reason}`);
}

export function holdSandbox(owner: string): SandboxHold {
  const load = async (): Promise<Sandboxes> => new (await import("./sandboxes.js")).Sandboxes(await loadBackend());
  const shared = held.get(owner) ?? { sandboxes: load(), holds: 0 };
  held.set(owner, shared);
  shared.holds++;
  let released: Promise<void> | undefined;
  const release = async (): Promise<void> => {
    if (--shared.holds > 0) return;
    held.delete(owner);
    await (await shared.sandboxes).close();
  };
  return {
    current: async (confinement, env) => (await shared.sandboxes).current(confinement, env),
    release: () => (released ??= release()),
  };
}

/**
 * Starts a server in the sandbox that `owner`'s commands share, or throws `sandbox_unavailable`.
 * Its `pid` is the one inside the sandbox, so end it only through `end`.
 */
export async function startConfined(owner: string, confinement: Confinement, launch: Launch): Promise<RunningProcess> {
  await requireSandbox(confinement.policy, 'a server with "sandbox": true');
  const hold = holdSandbox(owner);
  const tree = new ProcessTree();
  const end = async (graceMs?: number): Promise<void> => {
    await tree.end(graceMs);
    await hold.release();
  };
  try {
    const sandbox = await hold.current(confinement, launch.env);
    const job = await sandbox.start({ ...launch, streams: "standard" }, tree);
    void job.exited.then(() => tree.forgetWhenEmpty()).then(() => hold.release());
    return { ...job, end };
  } catch (error) {
    await end(0);
    throw error;
  }
}
