import { LruMap } from "toad-cache";
import type { Config } from "../config/config.js";
import { Failure } from "../errors.js";
import { isInside } from "../platform/paths.js";
import type { Ancestor, CallContext, Location } from "../policy/context.js";
import { createPolicy, narrowPolicy, type Policy, type PolicySettings } from "../policy/policy.js";
import { addressOf, type SessionRecord } from "./record.js";
import type { Session } from "./session.js";
import { settingsOf } from "./settings.js";

const MAX_SHARED_POLICIES = 1000;

/** A session's policy, with those of its ancestors from the top down. */
export type Binding = Pick<CallContext, "policy" | "ancestors">;

/** The part of a location that decides which profiles apply by `appliesTo`. */
export type Whereabouts = Pick<Location, "root" | "workingDir" | "otherRoots" | "report">;

/** A profile's policy for the owner's sessions, and for pinned ones. */
interface ProfileBindings {
  readonly text: string;
  readonly usual: Binding;
  readonly pinned: Binding;
}

interface Worked {
  readonly config: Config;
  readonly state: SessionRecord;
  readonly ancestors: readonly SessionRecord[];
  readonly applied: string;
  readonly binding: Binding;
}

const NONE: readonly never[] = [];

/** The policy of each session. A policy that has not changed stays the same object, even across a reload. */
export class Policies {
  private byProfile = new Map<string | undefined, ProfileBindings>();
  private readonly worked = new WeakMap<Session, Worked>();
  /** Sessions with equal policies share one object, and so share all that is worked out from it. */
  private readonly shared = new LruMap<Policy>(MAX_SHARED_POLICIES);
  private readonly keys = new WeakMap<Policy, string>();

  constructor(private config: Config) {
    this.configure(config);
  }

  /** Whether a session's policy can depend on its directory. */
  get variesByDirectory(): boolean {
    return this.config.directoryProfiles.length > 0;
  }

  configure(config: Config): void {
    const before = this.byProfile;
    const base = createPolicy(config.policy);
    this.config = config;
    this.byProfile = new Map();
    for (const [name, profile] of [[undefined, undefined] as const, ...config.profiles]) {
      const usual = profile ? narrowPolicy(base, profile) : base;
      const pinned = withPinnedDefaults(usual);
      // `allowedPaths` decides what a sandbox hides, so a change to it counts as a change of policy.
      const text = JSON.stringify([usual, pinned, config.workspace.allowedPaths]);
      const known = before.get(name);
      const bindings = { text, usual: { policy: usual, ancestors: NONE }, pinned: { policy: pinned, ancestors: NONE } };
      this.byProfile.set(name, known?.text === text ? known : bindings);
    }
  }

  /** Throws for a profile that the configuration does not have. */
  checkProfile(profile: string | undefined): void {
    if (!this.byProfile.has(profile)) throw this.noSuchProfile(profile);
  }

  /** The name of a profile that the session needs, and the configuration no longer has. */
  missingProfileOf({ ancestors, state }: Session): string | undefined {
    return [...ancestors, state].find(({ profile }) => !this.byProfile.has(profile))?.profile;
  }

  of(session: Session, where: Whereabouts): Binding {
    const { state, ancestors } = session;
    const applied = this.profilesAt(where);
    const isPlain =
      ancestors.length + applied.length === 0 &&
      !state.host?.policy &&
      !state.blockedCommands &&
      !state.allowedDirectories;
    if (isPlain) return this.ofProfile(state.profile, session.kind === "pinned");
    const now = { config: this.config, state, ancestors, applied: applied.join("\0") };
    const known = this.worked.get(session);
    if (
      known?.config === now.config &&
      known.state === state &&
      known.ancestors === ancestors &&
      known.applied === now.applied
    )
      return known.binding;
    const binding = this.workOut(session, applied, known?.binding.policy);
    this.worked.set(session, { ...now, binding });
    return binding;
  }

  /** Each generation narrows the one above it, so a child is never wider than its parent. */
  private workOut(
    { kind, state, ancestors }: Session,
    applied: readonly string[],
    before: Policy | undefined,
  ): Binding {
    const lineage = [...ancestors, state];
    let policy = this.ofProfile(lineage[0]?.profile, kind === "pinned").policy;
    const above: Ancestor[] = [];
    for (const [index, record] of lineage.entries()) {
      const named = index > 0 && record.profile !== undefined ? [record.profile] : [];
      const profiles = [...named, ...(record === state ? applied : this.profilesOfAncestor(record))];
      const blocked = record.blockedCommands && { commands: { deny: [...record.blockedCommands] } };
      const lacksDefaults = kind === "pinned" && policy.sandbox === "off";
      for (const layer of [...profiles.map((name) => this.profileNamed(name)), record.host?.policy, blocked])
        if (layer) policy = narrowPolicy(policy, layer);
      if (lacksDefaults) policy = withPinnedDefaults(policy);
      if (record !== state && record.host)
        above.push({
          address: addressOf(record.id),
          root: record.host.root,
          policy,
          vars: settingsOf(lineage.slice(0, index + 1)).vars,
        });
    }
    const added = state.allowedDirectories ?? [];
    const paths = { readable: [...policy.paths.readable, ...added], writable: [...policy.paths.writable, ...added] };
    const key = JSON.stringify([{ ...policy, paths }, this.config.workspace.allowedPaths]);
    const isSame = before && this.keys.get(before) === key;
    const result = isSame ? before : (this.shared.get(key) ?? { ...policy, paths });
    this.shared.set(key, result);
    this.keys.set(result, key);
    return { policy: result, ancestors: above };
  }

  /** Each of a workspace's folders counts, and so does the agent's own directory, so that no move sheds a profile. */
  private profilesAt({ root, workingDir, otherRoots, report }: Whereabouts): readonly string[] {
    const { directoryProfiles } = this.config;
    if (directoryProfiles.length === 0) return NONE;
    const places = [root ?? [], workingDir ?? [], report ?? [], otherRoots].flat();
    return directoryProfiles.flatMap(({ name, directories }) =>
      directories.some((directory) => places.some((place) => isInside(directory, place))) ? name : [],
    );
  }

  private profilesOfAncestor({ host }: SessionRecord): readonly string[] {
    return this.profilesAt({ root: host?.root, workingDir: undefined, otherRoots: NONE, report: null });
  }

  private ofProfile(profile: string | undefined, isPinned: boolean): Binding {
    const known = this.byProfile.get(profile);
    if (!known) throw this.noSuchProfile(profile);
    return isPinned ? known.pinned : known.usual;
  }

  private profileNamed(profile: string): PolicySettings {
    const settings = this.config.profiles.get(profile);
    if (!settings) throw this.noSuchProfile(profile);
    return settings;
  }

  private noSuchProfile(profile = ""): Failure {
    return new Failure("session_required", unknownProfile(profile, this.config));
  }
}

export function unknownProfile(profile: string, { profiles }: Config): string {
  return `There is no profile named '${profile}'. The configuration has: ${[...profiles.keys()].join(", ") || "none"}.`;
}

/**
 * Without a sandbox, a pinned session's command could read the owner token. On the machine's network, it would meet its
 * neighbours' dev servers and the host's databases.
 */
function withPinnedDefaults(policy: Policy): Policy {
  if (policy.sandbox === "off") return policy;
  const isNetworkSet = policy.layers.some(({ network }) => network !== undefined);
  return narrowPolicy(policy, { sandbox: "required", network: isNetworkSet ? undefined : { allow: ["*"] } });
}
