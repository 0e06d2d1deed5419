import {
  type BigIntStats,
  closeSync,
  constants,
  fstatSync,
  lstatSync,
  openSync,
  readFileSync,
  existsSync,
} from "node:fs";
import { foldersAbove, realPathIfThere } from "../policy/real-path.js";

const LARGEST_SETTINGS_FILE = 256 << 10;

/** Where the system call for it is barred, Node gives the time of the last change as that of birth, even for /proc. */
const knowsBirths = !statsOf("/proc/version")?.birthtimeNs;

type Access = "write" | "read" | "hidden";

/** What a sandbox shows at one path, and below it until a deeper rule says otherwise. */
export type Rule = {
  readonly path: string;
  /** Which file or folder it was made for. A rule lapses when that one is replaced. */
  readonly identity?: string;
  /** A convenience that is not worth a new sandbox when it changes. */
  readonly incidental?: true;
} & (
  | { readonly kind: "write" | "read"; readonly source: string }
  | { readonly kind: "emptyFolder" }
  | { readonly kind: "text"; readonly text: string }
  | { readonly kind: "link"; readonly target: string }
);

/** All that a sandbox shows. Where no rule speaks, the machine's files are there to read. Paths are real. */
export class View {
  readonly #rules = new Map<string, Rule>();
  /** Paths that a command must not carry off by renaming a folder above them. */
  readonly anchored: string[] = [];
  /** Variables that programs get, beyond those of their launch. `undefined` takes one away. */
  readonly variables: NodeJS.ProcessEnv = {};
  /** Links to make inside the sandbox before its first program, as [path, target]. */
  readonly seeds: [string, string][] = [];

  constructor(readonly network: boolean) {}

  /** Each rule comes after those that it lies within. */
  get rules(): Rule[] {
    return [...this.#rules.values()].sort((one, other) => (one.path < other.path ? -1 : 1));
  }

  /** Equal for views that one sandbox can serve. */
  get key(): string {
    return JSON.stringify([this.network, this.variables, this.rules.filter(({ incidental }) => !incidental)]);
  }

  /** The rule that `path` lies directly within. */
  ruleAbove(path: string): Rule | undefined {
    for (const folder of foldersAbove(path)) if (this.#rules.has(folder)) return this.#rules.get(folder);
    return undefined;
  }

  /** What a command can do with the machine's own file at `path`. */
  accessTo(path: string): Access {
    const rule = this.#rules.get(path) ?? this.ruleAbove(path);
    if (rule === undefined) return "read";
    return "source" in rule && rule.source === rule.path ? rule.kind : "hidden";
  }

  /** Shows `source` at `path`. A source that is missing, or is reached through a link, is left out. */
  show(path: string, kind: "write" | "read", source = path): void {
    const identity = realPathIfThere(source) === source ? identityOf(source) : undefined;
    if (identity !== undefined) this.#rules.set(path, { path, kind, source, identity });
  }

  /** Makes sure that it can be read, and takes no right away. */
  reveal(path: string): void {
    if (this.accessTo(path) === "hidden") this.show(path, "read");
  }

  /** Makes sure that what `path` leads to cannot be changed, and shows nothing new. */
  protect(path: string): void {
    const real = realPathIfThere(path);
    if (real === undefined || this.accessTo(real) !== "write") return;
    this.show(real, "read");
    this.anchored.push(real);
  }

  /** Makes sure that what `path` leads to cannot be read or changed. Deeper rules stay. */
  conceal(path: string): void {
    const real = realPathIfThere(path);
    if (real === undefined || this.accessTo(real) === "hidden") return;
    // Git refuses to add /dev/null, so a file's mask is an empty file.
    if (!statsOf(real)?.isDirectory()) return this.substitute(real, "");
    this.#rules.set(real, { path: real, kind: "emptyFolder", identity: identityOf(real) });
    this.anchored.push(real);
  }

  /** Shows a read-only file with this text. Unless the place is hidden, a file must be there already. */
  substitute(path: string, text: string, options: { incidental?: true } = {}): void {
    this.#rules.set(path, { path, kind: "text", text, identity: identityOf(path), ...options });
    this.anchored.push(path);
  }

  /** Keeps a name that leads through a link working, where the link itself is hidden. */
  keepLink(path: string, target: string): void {
    if (path !== target && this.accessTo(path) === "hidden") this.#rules.set(path, { path, kind: "link", target });
  }
}

export function statsOf(path: string): BigIntStats | undefined {
  try {
    return lstatSync(path, { bigint: true, throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

export function identityOf(path: string): string | undefined {
  const stats = statsOf(path);
  // Disks reuse a number at once, so the time of birth counts too.
  return stats && `${stats.dev}:${stats.ino}:${knowsBirths || stats.isFile() ? stats.birthtimeNs : ""}`;
}

/** The text of a small regular file. A command may have put a pipe or a huge file in its place. */
export function smallText(path: string): string | undefined {
  let descriptor: number | undefined;
  try {
    if (!existsSync(path)) return undefined;
    descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const stats = fstatSync(descriptor);
    return stats.isFile() && stats.size <= LARGEST_SETTINGS_FILE ? readFileSync(descriptor, "utf8") : undefined;
  } catch {
    return undefined;
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
