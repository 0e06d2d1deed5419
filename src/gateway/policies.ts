import type { Config } from "../config/config.js";
import { Failure } from "../errors.js";
import { createPolicy, narrowPolicy, type Policy } from "../policy/policy.js";
import { unknownProfile } from "../session/hosting.js";
import type { Session } from "../session/session.js";

/** The policy of each session. A policy that has not changed stays the same object, even across a reload. */
export class Policies {
  private byProfile = new Map<string | undefined, { text: string; policy: Policy }>();
  private readonly amended = new WeakMap<Session, { base: Policy; text: string; policy: Policy }>();

  constructor(private config: Config) {
    this.configure(config);
  }

  configure(config: Config): void {
    const before = this.byProfile;
    const base = createPolicy(config.policy);
    const narrowed = [...config.profiles].map(([name, profile]) => [name, narrowPolicy(base, profile)] as const);
    this.config = config;
    this.byProfile = new Map();
    for (const [name, policy] of [[undefined, base] as const, ...narrowed]) {
      // `allowedPaths` decides what a sandbox hides, so a change to it counts as a change of policy.
      const text = JSON.stringify([policy, config.workspace.allowedPaths]);
      const known = before.get(name);
      this.byProfile.set(name, known?.text === text ? known : { text, policy });
    }
  }

  ofProfile(profile: string | undefined): Policy {
    const known = this.byProfile.get(profile);
    if (!known) throw new Failure("session_required", unknownProfile(profile ?? "", this.config));
    return known.policy;
  }

  of(session: Session): Policy {
    const { profile, blockedCommands, allowedDirectories } = session.state;
    const base = this.ofProfile(profile);
    if (!blockedCommands && !allowedDirectories) return base;
    const text = JSON.stringify([blockedCommands, allowedDirectories]);
    const known = this.amended.get(session);
    if (known?.base === base && known.text === text) return known.policy;
    const added = allowedDirectories ?? [];
    const paths = { readable: [...base.paths.readable, ...added], writable: [...base.paths.writable, ...added] };
    const policy = { ...narrowPolicy(base, { commands: { deny: [...(blockedCommands ?? [])] } }), paths };
    this.amended.set(session, { base, text, policy });
    return policy;
  }
}
