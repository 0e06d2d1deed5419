import { readdir, unlink } from "node:fs/promises";
import path from "node:path";
import { Failure } from "../../errors.js";
import { gooseConfigHome } from "../../platform/applications.js";
import { PathPolicy, type PathUse } from "../../policy/paths.js";
import { entryAt, realPathOf, routeOf } from "../../platform/real-path.js";
import { encode, endingNear, UTF_8, withEnding } from "../disk/encoding.js";
import { atEntry, inDirectory, makeDirectory, ignoreErrno, withFile } from "../disk/open.js";
import { readText, withChanges } from "../disk/text-file.js";
import { withFilesLocked } from "../disk/file-locks.js";
import { appendToFile, replaceFile } from "../disk/write.js";
import type { ToolCall } from "../server.js";
import type { Waiter } from "../turns.js";
import { formatMemory, type Memory, parseMemories, separatorAfter } from "./format.js";

const EXTENSION = ".txt";
const MAX_NAME_BYTES = 200;
const MAX_CATEGORY_BYTES = 16 << 20;

/** The local or the global memories, as one call may use them. */
export class MemoryStore {
  readonly #directory: string;
  /** Absent for global memories, which lie outside every root. */
  readonly #policy: PathPolicy | undefined;

  constructor(
    private readonly call: Waiter & Pick<ToolCall, "context">,
    isGlobal: boolean,
    private readonly use: PathUse,
  ) {
    const { context } = call;
    const { root, pinned, policy } = context;
    if (isGlobal && pinned)
      throw new Failure("path_not_allowed", "This session has no global memories. Set is_global to false.");
    if (use === "write" && policy.readOnly) throw new Failure("path_not_allowed", "This session is read-only.");
    this.#policy = isGlobal ? undefined : new PathPolicy(context);
    this.#directory =
      this.#policy?.resolve(path.join(root ?? ".", ".goose/memory/"), use) ??
      realPathOf(path.join(gooseConfigHome(), "memory"));
  }

  /** The category itself, or for `*` every one that the policy allows. */
  async expand(category: string): Promise<string[]> {
    if (category !== "*") return [category];
    if (!entryAt(this.#directory)) return [];
    const names = await inDirectory(this.#directory, (directory) => readdir(directory.at("")));
    const categories = names.filter((name) => name.endsWith(EXTENSION)).map((name) => name.slice(0, -EXTENSION.length));
    return categories.sort().filter((name) => {
      try {
        return entryAt(this.#fileOf(name))?.isFile();
      } catch {
        return false;
      }
    });
  }

  async read(category: string): Promise<Memory[]> {
    const real = this.#fileOf(category);
    return withFilesLocked([real], this.call, async () =>
      entryAt(real) ? parseMemories((await withFile(real, readText)).text) : [],
    );
  }

  async add(category: string, memory: Memory): Promise<void> {
    const real = this.#fileOf(category);
    const entry = formatMemory(memory);
    const bytes = encode(entry, UTF_8);
    await makeDirectory(path.dirname(real));
    await withFilesLocked([real], this.call, async () => {
      const size = entryAt(real)?.size;
      if ((size ?? 0) + bytes.length > MAX_CATEGORY_BYTES) {
        throw new Failure("too_large", "A category holds at most 16 MiB. Remove some memories, or use another.");
      }
      if (size === undefined) return replaceFile(real, bytes, undefined);
      const file = await withFile(real, readText);
      const ending = file.endsLinesWithCr ? "\n" : endingNear(file, 0);
      // In place, as Goose does, so that a save of its own at this moment is kept.
      await appendToFile(real, encode(withEnding(separatorAfter(file.text) + entry, ending), file.encoding));
    });
  }

  /** Removes the entries whose data holds `content`, and keeps every other byte. Gives their number. */
  async removeMatching(category: string, content: string): Promise<number> {
    const real = this.#fileOf(category);
    return withFilesLocked([real], this.call, async () => {
      if (!entryAt(real)) return 0;
      const [file, stats] = await withFile(real, async (opened) => [await readText(opened), opened.stats] as const);
      const removed = parseMemories(file.text).filter(({ data }) => data.includes(content));
      if (removed.length === 0) return 0;
      const changes = removed.map(({ start, end }) => ({ start, end, text: "" }));
      await replaceFile(real, Buffer.concat([file.mark, withChanges(file, changes).body]), stats);
      return removed.length;
    });
  }

  /** Says whether there was such a category. One that is a link loses only the link. */
  async remove(category: string): Promise<boolean> {
    const real = this.#fileOf(category);
    if (!entryAt(real)) return false;
    const named = path.join(this.#directory, category + EXTENSION);
    const entryPath = entryAt(named)?.isSymbolicLink() ? named : real;
    await withFilesLocked([real], this.call, () =>
      atEntry(entryPath, (entry) => unlink(entry()).catch(ignoreErrno("ENOENT"))),
    );
    return true;
  }

  #fileOf(category: string): string {
    if (/^\.{0,2}$|[\0-\x1f/\\*]/.test(category) || Buffer.byteLength(category) > MAX_NAME_BYTES) {
      throw new Failure("invalid_arguments", "A category is a plain file name, such as 'development'.");
    }
    const named = path.join(this.#directory, category + EXTENSION);
    return this.#policy?.resolve(named, this.use) ?? routeOf(named, true).real;
  }
}
