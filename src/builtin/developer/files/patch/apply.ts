// Works out in memory what a patch leaves in each file, and only then changes the disk.
import type { Stats } from "node:fs";
import { pacer } from "../../../../async/time.js";
import { Failure } from "../../../../errors.js";
import { isInside } from "../../../../platform/paths.js";
import { entryAt } from "../../../../platform/real-path.js";
import { textOf } from "../../../../platform/text.js";
import { encode, encodingNamed, isUtf16 } from "../../../disk/encoding.js";
import { badPath, ioFailure } from "../../../disk/io-failure.js";
import { versionOf, withFile } from "../../../disk/open.js";
import { readWhole } from "../../../disk/text-file.js";
import { changeAll, type FileChange } from "../../../disk/transaction.js";
import { hardLinkNote } from "../../../disk/write.js";
import type { Answer } from "../../../tool.js";
import { type FileAccess, onOneLine } from "../access.js";
import type { Edited } from "../edit-job.js";
import { runEdits } from "../edit-runner.js";
import { guardedChange } from "../guarded-change.js";
import { keepingWatches } from "../watched.js";
import { type FilePatch, parsePatch } from "./parse.js";

const MAX_FILES = 1000;
/** For all the files of one patch, which are held in memory together. */
const MAX_BYTES = 256 << 20;
const MAX_PATCH_LENGTH = 4 << 20;
const LETTERS = { added: "A", updated: "M", moved: "R", deleted: "D" };

interface Step {
  readonly patch: FilePatch;
  /** The real paths of the patch's `from` and `to`. */
  readonly source: string | undefined;
  readonly target: string | undefined;
}

interface Outcome {
  readonly action: keyof typeof LETTERS;
  readonly path: string;
  readonly from?: string;
  readonly versionToken?: string;
  readonly note?: string;
}

export async function applyPatch(text: string, encoding: string | undefined, access: FileAccess): Promise<Answer> {
  if (text.length > MAX_PATCH_LENGTH) throw new Failure("too_large", "A patch holds at most 4 MiB. Split it.");
  const patches = parsePatch(text);
  const names = patches.flatMap(({ from, to }) => [from ?? [], to ?? []].flat());
  access.call.report({ paths: [...new Set(names)] });
  if (patches.length > MAX_FILES) throw new Failure("too_large", `A patch has at most ${MAX_FILES} files. Split it.`);
  const pause = pacer(access.call.signal);
  const steps: Step[] = [];
  for (const patch of patches) {
    await pause();
    steps.push(stepOf(patch, access));
  }
  refuseRemovedLinks(steps, access);
  const reals = steps.flatMap(({ source, target }) => [source ?? [], target ?? []].flat());

  return guardedChange(access, reals, async (guard) => {
    const plan = new Plan(access, encoding);
    const outcomes: Outcome[] = [];
    for (const step of steps) {
      await pause();
      outcomes.push(await plan.add(step));
    }
    const changes = plan.changes;
    const given = new Map(steps.map(({ target, patch }) => [target, patch.to]));
    await guard(
      changes.map(({ real, next }) => ({ real, given: given.get(real), content: next && (() => next.bytes) })),
    );
    access.call.signal.throwIfAborted();
    // Files that each pass alone may add up to a git directory, so each is checked again when the earlier ones are there.
    await keepingWatches(access.call, changes, () => changeAll(changes, (real) => access.checkChange(real, false)));
    const lines = outcomes.map(
      ({ action, path, from, note = "" }) =>
        `${LETTERS[action]} ${from ? `${onOneLine(from)} -> ` : ""}${onOneLine(path)}${note && `:${note}`}`,
    );
    return { text: lines.join("\n"), data: { files: outcomes } };
  });
}

/** An update goes through a link, as other edits do. Deleting or moving acts on the entry itself. */
function stepOf(patch: FilePatch, access: FileAccess): Step {
  const { from, to, isCopy } = patch;
  const target = to === undefined ? undefined : access.resolve(to, "write");
  if (target !== undefined && to?.endsWith("/")) throw badPath(target, "is written as a directory. Name a file");
  if (from === undefined || from === to) return { patch, source: from && target, target };
  const source = isCopy ? access.resolve(from, "read") : access.resolveEntry(from);
  if (target !== undefined && (source === target || entryAt(source)?.isSymbolicLink()))
    throw badPath(source, "is a link, or has its new name already. Use move");
  return { patch, source, target };
}

/** Names are resolved before anything changes, so a file in a deleted link's place would land where the link led. */
function refuseRemovedLinks(steps: readonly Step[], access: FileAccess): void {
  const links: string[] = [];
  for (const { patch, source, target } of steps) {
    const names = [patch.from ?? [], patch.to ?? []].flat();
    const link = links.find((removed) => names.some((name) => isInside(removed, access.absolute(name))));
    if (link !== undefined)
      throw badPath(link, "is a link that the patch deletes and then uses, so nothing was changed. Delete it first");
    if (target === undefined && source !== undefined && entryAt(source)?.isSymbolicLink())
      links.push(access.absolute(patch.from ?? ""));
  }
}

/** The files as the steps so far would leave them. A patch may name a file more than once. */
class Plan {
  readonly #changes = new Map<string, FileChange>();
  #size = 0;

  constructor(
    private readonly access: FileAccess,
    private readonly encoding: string | undefined,
  ) {}

  get changes(): FileChange[] {
    return [...this.#changes.values()].filter(({ previous, next }) => previous ?? next);
  }

  async add({ patch, source: named, target }: Step): Promise<Outcome> {
    const { hunks, isCopy, isExecutable } = patch;
    // Some programs write a new file as a change to an empty one.
    const onlyAdds = hunks[0]?.header.startsWith("@@ -0,0 ") && named === target;
    const source = named !== undefined && onlyAdds && !this.#exists(named) ? undefined : named;
    const real = target ?? source ?? "";
    const path = this.access.shown(real);
    if (source !== undefined && !this.#exists(source) && !isCopy) throw ioFailure({ code: "ENOENT" }, source);
    if (target !== undefined && target !== source && this.#exists(target))
      throw badPath(target, "exists already, so nothing was changed. Update it, or delete it earlier in the patch");

    if (target === undefined && hunks.length === 0) {
      const previous = entryAt(real);
      if (previous?.isDirectory()) throw badPath(real, "is a directory. Use delete");
      this.#set(real, previous, undefined);
      return { action: "deleted", path };
    }
    const before = await this.#read(source, isCopy);
    const { bytes, note, versionToken } = await this.#edit(source ?? real, before.bytes, patch);
    if (source !== undefined && source !== target && !isCopy) this.#set(source, before.like, undefined);
    if (target === undefined) {
      if (textOf(bytes) === "") return { action: "deleted", path };
      throw new Failure(
        "no_match",
        `${path} holds more than the patch deletes, so nothing was changed. Read it again.`,
      );
    }
    const next = { bytes, like: before.like, isExecutable: isExecutable ?? before.isExecutable };
    this.#set(target, source === target ? before.like : undefined, next);
    const notes = note + (isCopy ? "" : hardLinkNote(before.like));
    const facts = { path, versionToken, ...(notes && { note: notes }) };
    if (source === undefined || isCopy) return { action: "added", ...facts };
    return source === target
      ? { action: "updated", ...facts }
      : { action: "moved", from: this.access.shown(source), ...facts };
  }

  #exists(real: string): boolean {
    const known = this.#changes.get(real);
    return (known ? known.next : entryAt(real)) !== undefined;
  }

  /** `previous` counts only the first time, when it comes from the disk. */
  #set(real: string, previous: Stats | undefined, next: FileChange["next"]): void {
    this.#changes.set(real, { previous, ...this.#changes.get(real), real, next });
    this.#size += next?.bytes.length ?? 0;
    if (this.#size > MAX_BYTES)
      throw new Failure("too_large", "The patch's files hold over 256 MiB together. Split it.");
  }

  /** Git's copies are of the file as it was before the patch. */
  async #read(real: string | undefined, original = false): Promise<NonNullable<FileChange["next"]>> {
    if (real === undefined) {
      const encoding = await encodingNamed(this.encoding);
      return { bytes: encode(isUtf16(encoding) ? "\ufeff" : "", encoding) };
    }
    const planned = original ? undefined : this.#changes.get(real)?.next;
    return planned ?? withFile(real, async (file) => ({ bytes: await readWhole(file), like: file.stats }));
  }

  async #edit(
    real: string,
    bytes: Buffer,
    { hunks }: FilePatch,
  ): Promise<Pick<Edited, "bytes" | "note" | "versionToken">> {
    // A file that only moves may be binary.
    if (hunks.length === 0) return { bytes, note: "", versionToken: versionOf(bytes) };
    try {
      return await runEdits(this.access.call, real, bytes, { edits: [{ hunks }], encoding: this.encoding });
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      const path = this.access.shown(real);
      throw new Failure(error.code, `${path}: ${error.message}`, { path, ...error.details });
    }
  }
}
