import { randomUUID } from "node:crypto";
import { mkdirSync, readlinkSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import path from "node:path";
import { Failure } from "../../errors.js";
import { attempt, smallText } from "../../platform/files.js";
import { isInside } from "../../platform/paths.js";
import { type ProcessEntry, readProcessTable, withDescendants } from "../../platform/process-table.js";
import { killAll, type ProcessTree, send } from "../../platform/process-tree.js";
import { hostRunner, type Job, type Runner } from "../../platform/runner.js";
import { ensureTempDir } from "../../platform/temp.js";
import type { Sandbox, SandboxLaunch } from "../backend.js";
import { accessUnder, type View } from "../view.js";
import { type Profile, profileOf } from "./profile.js";

const TAG_VARIABLE = "WORKGATE_SANDBOX";

/** One profile, under which each program is started by a sandbox-exec of its own. Nothing runs while no program does. */
export class SeatbeltSandbox implements Sandbox {
  readonly #program: string;
  readonly #view: View;
  readonly #profile: Profile;
  readonly #runner: Runner;
  readonly #tag = randomUUID();
  /** The process groups that were started here. */
  readonly #groups = new Map<number, { readonly isServer: boolean; hasExited: boolean }>();
  #starting = 0;
  isOpen = true;

  constructor(program: string, view: View, proxyPort: number | undefined) {
    this.#program = program;
    this.#view = view;
    this.#profile = profileOf(view, proxyPort);
    this.#runner = hostRunner(view.ownFolder);
  }

  async start({ isServer = false, command, args, env, ...launch }: SandboxLaunch, tree: ProcessTree): Promise<Job> {
    if (!this.isOpen) throw new Failure("sandbox_unavailable", "Nothing was run: the sandbox has ended. Try again.");
    writeOwnFiles(this.#view);
    const confined = {
      command: this.#program,
      args: [...argumentsFor(this.#profile), command, ...args],
      env: { ...env, [TAG_VARIABLE]: this.#tagOf(isServer) },
    };
    this.#starting++;
    const job = await this.#runner.start({ ...launch, ...confined }, tree).finally(() => this.#starting--);
    const { pid } = job;
    if (pid === undefined) return job;
    const group = { isServer, hasExited: false };
    this.#groups.set(pid, group);
    void job.exited.then(() => {
      group.hasExited = true;
      this.#forgetEmptyGroups();
    });
    return job;
  }

  /** A profile cannot be changed once it is in force, so what could read a file that is now hidden has to end. */
  async applyMasks(view: View): Promise<boolean> {
    const exposed = view.rules.find(
      (rule) =>
        !rule.incidental &&
        rule.identity &&
        accessUnder(rule) === "hidden" &&
        this.#view.accessTo(rule.path) !== "hidden",
    );
    if (exposed) throw new Error(`macOS cannot hide ${exposed.path} from a program that already runs`);
    return false;
  }

  /** Its rules go by name, and so hold for whatever file takes that name. */
  shows(): boolean {
    return true;
  }

  async isIdle(): Promise<boolean> {
    return (await this.processes()).length === 0 && this.#starting === 0;
  }

  close(): Promise<void> {
    this.isOpen = false;
    return killAll(() => this.processes());
  }

  /** They are known by their group, by their parents, and by a tag in their environment. */
  async processes({ withServers = true } = {}): Promise<ProcessEntry[]> {
    const kinds = withServers ? [false, true] : [false];
    const table = await readProcessTable();
    this.#forgetEmptyGroups();
    return withDescendants(table, ({ group, environment }) =>
      kinds.some(
        (isServer) => this.#groups.get(group)?.isServer === isServer || environment.includes(this.#tagOf(isServer)),
      ),
    );
  }

  #tagOf(isServer: boolean): string {
    return `${isServer ? "server" : "command"}-${this.#tag}`;
  }

  /** The number of an empty group may go to a stranger. */
  #forgetEmptyGroups(): void {
    for (const [group, { hasExited }] of this.#groups) if (hasExited && !send(-group, 0)) this.#groups.delete(group);
  }
}

function argumentsFor({ text, parameters }: Profile): string[] {
  return ["-p", text, ...Object.entries(parameters).map(([name, value]) => `-D${name}=${value}`), "--"];
}

/** A session's sandboxes share this folder, and the system may clean it, so it is brought up to date for each program. */
function writeOwnFiles({ rules, ownFolder }: View): void {
  ensureTempDir(ownFolder);
  const draft = path.join(ownFolder, "draft");
  for (const rule of rules.filter((each) => isInside(ownFolder, each.path))) {
    const wanted = "source" in rule ? rule.source : "text" in rule ? rule.text : "";
    if (wanted === ("source" in rule ? attempt(() => readlinkSync(rule.path)) : smallText(rule.path))) continue;
    mkdirSync(path.dirname(rule.path), { recursive: true });
    rmSync(draft, { force: true });
    if ("source" in rule) symlinkSync(wanted, draft);
    else writeFileSync(draft, wanted);
    renameSync(draft, rule.path);
  }
}
