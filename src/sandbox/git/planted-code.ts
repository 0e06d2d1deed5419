import fs from "node:fs";
import path from "node:path";
import { errnoOf } from "../../errors.js";
import { commonOf, isRecordOf, repositoryAt } from "../../git/repository.js";
import { formatSettings, parseSettings, type Setting } from "../../git/settings.js";
import { inFolderOf, statsOf } from "../../platform/files.js";
import { isInside } from "../../platform/paths.js";
import { foldersAbove, realPathIfThere } from "../../platform/real-path.js";
import { type Reading, recordReads } from "../../platform/remembered.js";
import { printable } from "../../telemetry/printable.js";
import type { CommandWatch, Observations } from "../command-watch.js";
import { asideSuffix, setAside, shownIn } from "../set-aside.js";
import type { Findings } from "../tree-scanner.js";
import type { Site, View } from "../view.js";
import {
  cannotBeFollowed,
  type ControlFile,
  type ControlFiles,
  findControlFiles,
  leadsThroughProc,
} from "./control-files.js";
import { isDangerous } from "./dangerous-settings.js";
import { sessionTops } from "./guard.js";

/** Setting one file aside can bring another into play. */
const MAX_REPAIR_ROUNDS = 5;
const MAX_NAMED_FILES = 10;

const lastReadings = new WeakMap<View, Reading<ControlFiles> & { readonly findings: Findings }>();

interface SetAside {
  readonly file: string;
  readonly copy: string;
  readonly keys?: readonly string[];
}

/** Sets aside what a command leaves in git's own files that would make the user's `git status` run a program. */
export class PlantedCodeWatch implements CommandWatch {
  readonly #site: Site;
  readonly #view: View;
  /** The folders that commands can write under another name, such as a cache. */
  readonly #sources: readonly string[];
  #before: ControlFiles = { files: new Map(), unreadable: [] };

  private constructor(site: Site, view: View) {
    this.#site = site;
    this.#view = view;
    this.#sources = view.rules.flatMap((rule) =>
      rule.kind === "write" && rule.source !== rule.path ? rule.source : [],
    );
  }

  static async start(site: Site, view: View): Promise<PlantedCodeWatch> {
    const watch = new PlantedCodeWatch(site, view);
    watch.#before = await watch.#controlFiles(site.findings);
    return watch;
  }

  async collect(): Promise<Observations> {
    const done: SetAside[] = [];
    const errors: unknown[] = [];
    const tryRepair = async (repair: () => Promise<SetAside | undefined> | SetAside | undefined): Promise<void> => {
      try {
        const result = await repair();
        if (result) done.push(result);
      } catch (error) {
        // A file that has gone is no danger, and one failure must not spare the others.
        if (errnoOf(error) !== "ENOENT") errors.push(error);
      }
    };
    for (let round = 0, count = -1; round < MAX_REPAIR_ROUNDS && count !== done.length; round++) {
      count = done.length;
      const now = await this.#controlFiles(await this.#site.findings.again());
      for (const [name, control] of now.files) {
        const known = this.#before.files.get(name);
        if (!isUnchanged(control, known)) await tryRepair(() => this.#examine(control, known));
      }
      for (const dotGit of now.unreadable) await tryRepair(() => this.#setAsideUnreadable(dotGit));
    }
    if (errors.length > 0) throw errors[0];
    return describe(done, this.#site.root);
  }

  async #controlFiles(findings: Findings): Promise<ControlFiles> {
    const known = lastReadings.get(this.#view);
    if (known?.findings === findings && known.isCurrent()) return known.value;
    const reading = await recordReads(() => findControlFiles(sessionTops(this.#site), findings, this.#canWrite));
    lastReadings.set(this.#view, { ...reading, findings });
    return reading.value;
  }

  readonly #canWrite = (real: string): boolean =>
    this.#view.accessTo(real) === "write" || this.#sources.some((source) => isInside(source, real));

  async #examine(control: ControlFile, known: ControlFile | undefined): Promise<SetAside | undefined> {
    const { kind, named, content, top, gitDirectory } = control;
    if (leadsThroughProc(named)) return this.#setAsideWayTo(control, known);
    if (kind === "pointer") {
      const target = /^gitdir: ([^]*)/.exec(content?.toString().trimEnd() ?? "")?.[1];
      const isOpaque = target !== undefined && cannotBeFollowed(top ?? gitDirectory, target);
      return isOpaque ? this.#setAsideWayTo(control, known) : undefined;
    }
    if (kind === "commondir") {
      const isUsual = content?.toString().trim() === "../.." && isRecordOf(commonOf(gitDirectory), gitDirectory);
      return isUsual || !this.#canWrite(gitDirectory) ? undefined : this.#replace(named, known);
    }
    return kind === "hook" ? this.#examineHook(control, known) : this.#examineSettings(control, known);
  }

  /** A link counts wherever it leads, since a shell or `make` would go on to run a file from the tree. */
  #examineHook({ named, real }: ControlFile, known: ControlFile | undefined): SetAside | undefined {
    const isWritable = real !== undefined && this.#canWrite(real);
    if (isWritable && path.basename(real) === path.basename(named)) return this.#replace(real, undefined);
    if (!isWritable && known?.real === real) return undefined;
    return this.#setAsideLink(named) ?? (isWritable ? this.#replace(real, undefined) : undefined);
  }

  async #examineSettings(control: ControlFile, known: ControlFile | undefined): Promise<SetAside | undefined> {
    const { real, stamp, content } = control;
    if (real === undefined) return undefined;
    const same = known?.real === real ? known : undefined;
    // A read-only mount falls off when the user saves the file, and a running command can then write it.
    const mayHaveLapsed = same && this.#view.accessTo(real) === "read" && this.#canWrite(path.dirname(real));
    const isWritable = this.#canWrite(real) || mayHaveLapsed;
    // This is the user's own file, and git reached it the same way before the command.
    if (same && !isWritable) return undefined;
    // A repository that was only moved keeps what it had.
    const earlier = same ?? this.#knownByInode(stamp);
    const trusted = (earlier?.content && (await parseSettings(earlier.content))) ?? [];
    const settings = content && (await parseSettings(content));
    const planted = settings?.filter(
      (setting) => !holds(trusted, setting) && isDangerous(setting, settings, control, this.#canWrite),
    );
    if (planted?.length === 0) return undefined;
    if (!isWritable) return this.#setAsideWayTo(control, known);
    const copy = setAside(real);
    const keys = [...new Set(planted?.map(({ key }) => key))];
    const kept = settings?.filter((setting) => !planted?.includes(setting)) ?? [];
    // Where a planted value replaced one of the user's, that one comes back.
    const back = trusted.filter((setting) => keys.includes(setting.key) && !holds(kept, setting));
    create(real, settings ? formatSettings([...kept, ...back]) : (same?.content ?? ""));
    return { file: real, copy, keys };
  }

  #knownByInode(stamp: string): ControlFile | undefined {
    const inode = stamp.slice(0, stamp.indexOf(":") + 1);
    return [...this.#before.files.values()].find(
      (old) => old.stamp.startsWith(inode) && old.real !== undefined && this.#canWrite(old.real),
    );
  }

  /** The command could not write this file, but has led git to it. The link or pointer that does so is set aside. */
  #setAsideWayTo({ named, top }: ControlFile, known: ControlFile | undefined): SetAside | undefined {
    const cut = this.#setAsideLink(named, known);
    if (cut !== undefined || top === undefined || repositoryAt(top) !== undefined) return cut;
    const dotGit = path.join(top, ".git");
    const pointer = this.#before.files.get(`pointer ${dotGit}`);
    return this.#canWrite(top) && !statsOf(dotGit)?.isDirectory() ? this.#replace(dotGit, pointer) : undefined;
  }

  /** Sets aside the last link on a path that the command could have made. */
  #setAsideLink(named: string, known?: ControlFile): SetAside | undefined {
    for (const step of [named, ...foldersAbove(named)]) {
      const folder = realPathIfThere(path.dirname(step));
      if (folder === undefined || !this.#canWrite(folder) || !statsOf(step)?.isSymbolicLink()) continue;
      return this.#replace(path.join(folder, path.basename(step)), step === named ? known : undefined);
    }
    return undefined;
  }

  /** Sets a file aside, and puts back what it held before the command. */
  #replace(file: string, known: ControlFile | undefined): SetAside {
    const copy = setAside(file);
    if (known?.content && known.real === file) create(file, known.content);
    return { file, copy };
  }

  #setAsideUnreadable(dotGit: Buffer): SetAside | undefined {
    if (this.#before.unreadable.some((known) => known.equals(dotGit))) return undefined;
    const real = fs.realpathSync.native(dotGit.subarray(0, -"/.git".length), "buffer");
    if (!this.#canWrite(real.toString())) return undefined;
    const file = Buffer.concat([real, Buffer.from("/.git")]);
    const copy = Buffer.concat([file, Buffer.from(asideSuffix())]);
    fs.chmodSync(real, fs.statSync(real).mode | 0o700);
    fs.renameSync(file, copy);
    return { file: file.toString(), copy: copy.toString() };
  }
}

function isUnchanged({ kind, real, stamp, content }: ControlFile, known: ControlFile | undefined): boolean {
  if (known === undefined || known.real !== real) return false;
  // A hook also changes when it is made executable.
  return known.stamp === stamp || (kind !== "hook" && content !== undefined && known.content?.equals(content) === true);
}

function holds(settings: readonly Setting[], { key, value }: Setting): boolean {
  return settings.some((each) => each.key === key && each.value === value);
}

function create(file: string, content: Buffer | string): void {
  inFolderOf(file, (entry) => fs.writeFileSync(entry, content, { flag: "wx" }));
}

function describe(done: readonly SetAside[], root: string): Observations {
  const shown = (file: string): string => shownIn(root, file);
  const notes = done.slice(0, MAX_NAMED_FILES).map(({ file, copy, keys = [] }) => {
    const named = printable(keys.join(", ").slice(0, 300));
    const what = keys.length > 0 ? `${named} was taken out of ${shown(file)}` : `${shown(file)} was set aside`;
    return `${what}, since the user's own git could run a program because of it (policy.sandbox). The file is kept as ${shown(copy)}.`;
  });
  if (done.length > MAX_NAMED_FILES) notes.push(`${done.length - MAX_NAMED_FILES} more of git's files were set aside.`);
  return { notes, facts: done.length === 0 ? {} : { setAside: done.map(({ file }) => file) } };
}
