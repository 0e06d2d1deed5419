import type { Cancellation } from "../cancellation.js";
import type { Placement } from "../downstream/placement.js";
import { Failure } from "../errors.js";
import type { Confinement } from "../policy/confinement.js";
import type { Policy } from "../policy/policy.js";
import { allowsToolName } from "../policy/tools.js";
import { faultOfKnown, identityOf } from "../session/directory.js";
import type { Place } from "../session/locate.js";
import type { Origin } from "../session/origin.js";
import type { Session } from "../session/session.js";
import type { Gateway } from "./gateway.js";
import type { Tenure } from "./tenures.js";

/** A session as one request finds it: its directory and policy at that moment, which the request then keeps. */
export class Seat implements Placement {
  readonly policy: Policy;
  readonly vars: Placement["vars"];
  private tenure: Tenure | undefined = undefined;
  private directoryIdentity: string | undefined = undefined;
  private slot: number | undefined = undefined;
  private left = false;

  constructor(
    private readonly gateway: Gateway,
    readonly session: Session,
    readonly place: Place,
    private readonly origin: Origin,
  ) {
    this.policy = gateway.policies.of(session);
    this.vars = session.state.host?.vars;
  }

  get sessionKey(): string {
    return this.session.key;
  }

  get sessionId(): string {
    return this.session.id;
  }

  get pinned(): boolean {
    return this.session.kind === "pinned";
  }

  get environment(): Placement["environment"] {
    return this.origin.launch?.env;
  }

  get root(): string | undefined {
    return this.place.root;
  }

  /** Nothing is started in a directory that has gone bad. */
  get workingDir(): string | undefined {
    return this.place.broken ? undefined : this.place.workingDir;
  }

  /** Whose terminals and sandbox the request uses. */
  get owner(): string {
    if (!this.tenure) {
      this.tenure = this.gateway.tenures.enter(this.session, this.root, this.policy);
      if (this.left) this.gateway.tenures.leave(this.tenure);
    }
    return this.tenure.owner;
  }

  get confinement(): Confinement {
    const { config, tenures } = this.gateway;
    return {
      root: this.root,
      workingDir: this.place.workingDir,
      notSetRemedy: this.notSetRemedy(),
      allowedPaths: config.workspace.allowedPaths,
      pinned: this.pinned,
      tempDir: tenures.tempDirOf(this.session),
      stateDir: config.stateDir,
      configFile: config.file,
      policy: this.policy,
    };
  }

  identity(): string {
    this.directoryIdentity ??= identityOf(this.workingDir ?? "");
    return this.directoryIdentity;
  }

  sandbox(): { owner: string; confinement: Confinement } {
    return { owner: this.owner, confinement: this.confinement };
  }

  hasOwnTool(name: "get_current_directory" | "set_current_directory"): boolean {
    return this.gateway.config.gateway.toolsets.includes("directory") && allowsToolName(this.policy, name);
  }

  /** Throws if the directory was deleted or swapped while the request waited for a person. */
  checkAfterWait(): void {
    const fault = this.workingDir === undefined ? undefined : faultOfKnown(this.workingDir);
    if (fault) throw fault;
  }

  notSet(): Failure {
    return new Failure("directory_not_set", `This session has no working directory. ${this.notSetRemedy()}`);
  }

  notSetRemedy(): string {
    const { problem, source, root } = this.place;
    const cause = problem === undefined ? "" : `Its ${source} was no good: ${problem} `;
    const open = root === undefined ? this.gateway.config.workspace.allowedPaths : [root];
    if (open?.length && this.session.kind !== "stateless" && this.hasOwnTool("set_current_directory")) {
      return `${cause}Call set_current_directory with a directory in: ${open.join(", ")}.`;
    }
    return `${cause}Ask the user to ${this.usersRemedy()}, or to have the agent send _meta["agent-working-dir"].`;
  }

  private usersRemedy(): string {
    const { problem, source } = this.place;
    // A bad value hides every later source, so starting somewhere else would not help.
    if (problem !== undefined && source !== "launch directory") return "correct that";
    if (!this.origin.launch) return "add ?dir= with the project's folder to the gateway's URL";
    const setting = this.gateway.standsIn ? "set MCP_WORKSPACE to it" : "add --dir to workgate's arguments";
    return `start the agent in the project's folder, or ${setting}`;
  }

  /** Counts the request among the session's calls, until `leave`. */
  take(cancellation: Cancellation): void {
    this.slot = this.session.calls.add(cancellation);
  }

  /** The request is over. */
  leave(): void {
    if (this.left) return;
    if (this.slot !== undefined) this.session.calls.remove(this.slot);
    this.session.usedAt = Date.now();
    if (this.tenure) this.gateway.tenures.leave(this.tenure);
    this.left = true;
  }
}
