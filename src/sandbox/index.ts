import { Failure } from "../errors.js";
import { loadModule } from "../platform/headroom.js";
import { ProcessTree } from "../platform/process-tree.js";
import type { Launch, RunningProcess } from "../platform/processes.js";
import type { Runner } from "../platform/runner.js";
import { SYSTEM } from "../platform/traits.js";
import type { CallContext } from "../policy/context.js";
import type { Policy } from "../policy/policy.js";
import type { Terms } from "./allowance.js";
import type { Backend, SandboxStatus } from "./backend.js";
import { CommandLimits } from "./limits.js";
import type { Confined, Sandboxes, WatchedRunner } from "./sandboxes.js";
import { shortageIn } from "./shortage.js";

/** Keeps an owner's sandboxes open, and its commands within their limits, until it is released. */
export interface SandboxHold {
  /** @param server What the sandbox is for, if that is a server, whose own files it must then show. */
  current(context: CallContext, env: Readonly<NodeJS.ProcessEnv>, server?: Launch): Promise<Confined>;
  /** `runner`, for a command without a sandbox. It counts against the same limits as the others. */
  unconfined(context: CallContext, runner: Runner): WatchedRunner;
  /** Ends all that runs in the sandboxes which these terms forbid, daemons that have left their tree included. */
  closeForbidden(terms: Terms): Promise<void>;
  release(): Promise<void>;
}

/** What the holds of one owner share. */
interface Held {
  readonly limits: CommandLimits;
  sandboxes?: Promise<Sandboxes> | undefined;
  /** Once the policy is known to have changed. A call that began earlier must not bring the old limits back. */
  policy?: Policy;
  holds: number;
}

const PINNED_ADVICE =
  ' For a pinned session, "auto" means "required" too. A host that trusts its sessions can set policy.sandbox to "off".';

const held = new Map<string, Held>();
let status: Promise<SandboxStatus> | undefined;
let canMount = false;

async function loadBackend(): Promise<Backend> {
  if (SYSTEM.sandbox === "seatbelt") return (await loadModule(() => import("./seatbelt/index.js"))).seatbelt();
  return (await loadModule(() => import("./bubblewrap/index.js"))).bubblewrap;
}

/** Whether a sandbox works on this machine. It is tried once, unless the trial itself cannot be made. */
export function sandboxStatus({ afresh = false } = {}): Promise<SandboxStatus> {
  status ??= loadBackend()
    .then((backend) => {
      canMount = backend.canMount;
      return backend.probe(afresh);
    })
    .catch((error: unknown) => {
      status = undefined;
      throw shortageIn(error) ?? error;
    });
  return status;
}

/** Whether commands under this policy run in a sandbox. */
export async function isConfined(policy: Policy): Promise<boolean> {
  return policy.sandbox !== "off" && (await sandboxStatus()).available;
}

/** Whether `/tmp` means the session's own temporary directory to commands under this policy. */
export async function hasOwnTmp(policy: Policy): Promise<boolean> {
  return (await isConfined(policy)) && canMount;
}

/** Like `isConfined`, but throws `sandbox_unavailable` where the policy lets no command run without one. */
export async function confinesCommands(policy: Policy): Promise<boolean> {
  if (policy.readOnly) await requireSandbox(policy, "policy.readOnly");
  if (policy.network === false) await requireSandbox(policy, "policy.network false");
  if (policy.sandbox === "required") await requireSandbox(policy, 'policy.sandbox "required"', PINNED_ADVICE);
  if (policy.network !== true) await requireSandbox(policy, "a restricted policy.network");
  return isConfined(policy);
}

/** Throws `sandbox_unavailable` unless there is a sandbox for `what`, the setting that needs one. */
async function requireSandbox(policy: Policy, what: string, advice = ""): Promise<void> {
  const found = policy.sandbox === "off" ? undefined : await sandboxStatus();
  if (found?.available) return;
  const reason = found?.reason ?? "policy.sandbox is off. The user can set it to auto.";
  throw new Failure("sandbox_unavailable", `Nothing was run: ${what} needs a sandbox, and ${reason}${advice}`);
}

export function holdSandbox(leaseId: string): SandboxHold {
  const shared = held.get(leaseId) ?? { limits: new CommandLimits(), holds: 0 };
  held.set(leaseId, shared);
  shared.holds++;
  const { limits } = shared;
  const setLimits = ({ policy }: CallContext): void => limits.set((shared.policy ?? policy).limits);
  let released: Promise<void> | undefined;
  const release = async (): Promise<void> => {
    if (--shared.holds > 0) return;
    held.delete(leaseId);
    await (await shared.sandboxes?.catch(() => undefined))?.close();
    await limits.close();
  };
  return {
    async current(context, env, server) {
      if (shared.holds === 0) throw new Failure("sandbox_unavailable", "The session has ended.");
      setLimits(context);
      return (await (shared.sandboxes ??= loadSandboxes(shared))).current(context, env, server);
    },
    unconfined(context, runner) {
      setLimits(context);
      return {
        start(launch, tree) {
          const { trunk } = tree;
          limits.count(trunk, () => trunk.members());
          return limits.start(runner, launch, tree);
        },
        watch: () => Promise.resolve(limits.watch()),
      };
    },
    closeForbidden: async (terms) => (await shared.sandboxes)?.closeForbidden(terms),
    release: () => (released ??= release()),
  };
}

/** Applies new limits and network rules to what `leaseId` has running. */
export async function policyChanged(leaseId: string, policy: Policy): Promise<void> {
  const shared = held.get(leaseId);
  if (shared === undefined) return;
  shared.policy = policy;
  shared.limits.set(policy.limits);
  await (await shared.sandboxes)?.setPolicy(policy);
}

async function loadSandboxes(shared: Held): Promise<Sandboxes> {
  try {
    const sandboxes = new (await loadModule(() => import("./sandboxes.js"))).Sandboxes(
      await loadBackend(),
      shared.limits,
    );
    if (shared.policy) await sandboxes.setPolicy(shared.policy);
    return sandboxes;
  } catch (error) {
    shared.sandboxes = undefined;
    throw shortageIn(error) ?? error;
  }
}

/**
 * Starts a server in the sandbox that `leaseId`'s commands share, or throws `sandbox_unavailable`.
 * Its `pid` is the one inside the sandbox, so end it only through `end`.
 */
export async function startConfined(leaseId: string, context: CallContext, launch: Launch): Promise<RunningProcess> {
  await requireSandbox(context.policy, 'a server with "sandbox": true');
  const hold = holdSandbox(leaseId);
  const tree = new ProcessTree();
  const end = async (graceMs?: number): Promise<void> => {
    await tree.end(graceMs);
    await hold.release();
  };
  try {
    const sandbox = await hold.current(context, launch.env, launch);
    const job = await sandbox.start({ ...launch, streams: "standard", isServer: true }, tree);
    void job.exited.then(() => tree.forgetWhenEmpty()).then(() => hold.release());
    return { ...job, end };
  } catch (error) {
    await end(0);
    throw error;
  }
}
