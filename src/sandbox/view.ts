import { identityOf } from "../platform/files.js";
import { isInside } from "../platform/paths.js";
import { entryAt, foldersAbove, linksOnTheWay, realPathIfThere } from "../platform/real-path.js";
import type { CallContext } from "../policy/context.js";
import type { Access } from "../policy/places.js";
import type { Policy } from "../policy/policy.js";
import type { Findings } from "./tree-scanner.js";

/** Where a sandbox that has mounts shows the gateway's own files. */
export const OWN_MOUNTS = "/dev/workgate";

/** What a view is planned from. */
export interface Site {
  readonly context: CallContext;
  readonly root: string;
  /** The top of the repository that the session may read and commit to, else its root. */
  readonly top: string;
  readonly findings: Findings;
  readonly env: Readonly<NodeJS.ProcessEnv>;
  /** The server that the sandbox is for, if it is for one. */
  readonly server?: { readonly command: string; readonly args: readonly string[] } | undefined;
}

export interface Plan {
  readonly site: Site;
  readonly view: View;
  /** The view's key, which is not cheap to work out. */
  readonly key: string;
}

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

/** All that a sandbox shows. Where no rule speaks, there is nothing. Paths are real. */
export class View {
  readonly #rules = new Map<string, Rule>();
  #sorted: readonly Rule[] | undefined;
  /** Paths that a command must not carry off by renaming a folder above them. */
  readonly anchored: string[] = [];
  /** Variables that programs get, beyond those of their launch. `undefined` takes one away. */
  readonly variables: NodeJS.ProcessEnv = {};

  /** @param ownFolder Where the gateway's own files go. It is a real folder for a back end that has no mounts. */
  constructor(
    readonly network: Policy["network"],
    readonly ownFolder = OWN_MOUNTS,
  ) {}

  /** Without mounts, a path is the machine's own or is hidden. Only `ownFolder` can hold other content then. */
  get canMount(): boolean {
    return this.ownFolder === OWN_MOUNTS;
  }

  /** Each rule comes after those that it lies within. */
  get rules(): readonly Rule[] {
    // A link needs no rule once the folder that holds it is shown.
    return (this.#sorted ??= [...this.#rules.values()]
      .filter((rule) => rule.kind !== "link" || accessUnder(this.ruleAbove(rule.path)) === "hidden")
      .sort((one, other) => (one.path < other.path ? -1 : 1)));
  }

  /** Equal for plans that one sandbox can serve. */
  get key(): string {
    // Behind a loopback of its own, a sandbox takes new network rules while it runs.
    const network = this.canMount ? this.network === true : this.network;
    return JSON.stringify([network, this.variables, this.rules.filter(({ incidental }) => !incidental)]);
  }

  /** The rule that `path` lies directly within. */
  ruleAbove(path: string): Rule | undefined {
    // This runs hundreds of times for each command, and `path.dirname` is several times slower.
    for (let end = path.lastIndexOf("/"); end > 0; end = path.lastIndexOf("/", end - 1)) {
      const rule = this.#rules.get(path.slice(0, end));
      if (rule !== undefined) return rule;
    }
    return path === "/" ? undefined : this.#rules.get("/");
  }

  /** What a command can do with the machine's own file at `path`. */
  accessTo(path: string): Access {
    return accessUnder(this.#rules.get(path) ?? this.ruleAbove(path));
  }

  /** Where on the machine the file lies that a command finds at `path`. */
  sourceOf(path: string): string {
    const rule = this.#rules.get(path) ?? this.ruleAbove(path);
    return rule !== undefined && "source" in rule ? rule.source + path.slice(rule.path.length) : path;
  }

  /** Shows `source` at `path`. A source that is missing, or is reached through a link, is left out. */
  show(path: string, kind: "write" | "read", source = path): void {
    const identity = realPathIfThere(source) === source ? identityOf(source) : undefined;
    if (identity !== undefined) this.#add({ path, kind, source, identity });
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
    const mask = entryAt(real)?.isDirectory()
      ? ({ kind: "emptyFolder" } as const)
      : ({ kind: "text", text: "" } as const);
    this.#add({ path: real, ...mask, identity: identityOf(real) });
    this.anchored.push(real);
  }

  /** Shows a read-only folder that holds only what deeper rules put there. It is for a place that is hidden already. */
  seal(path: string): void {
    if (!this.#rules.has(path)) this.#add({ path, kind: "emptyFolder" });
  }

  /** Shows a read-only file with this text. Unless the place is hidden, a file must be there already. */
  substitute(path: string, text: string, options: { incidental?: true } = {}): void {
    const identity = isInside(this.ownFolder, path) ? undefined : identityOf(path);
    this.#add({ path, kind: "text", text, identity, ...options });
    this.anchored.push(path);
  }

  /** Keeps a name that leads through a link working, where the link itself is hidden. */
  keepLink(path: string, target: string): void {
    if (path !== target && this.accessTo(path) === "hidden") this.#add({ path, kind: "link", target });
  }

  /** Keeps every link on the way to `named`, and shows nothing that they lead to. */
  keepLinksTo(named: string): void {
    for (const [link, target] of linksOnTheWay(named)) this.keepLink(link, target);
  }

  #add(rule: Rule): void {
    this.#rules.set(rule.path, rule);
    this.#sorted = undefined;
  }
}

/** Whether every sandbox has its own of this path, whatever is granted. */
export function isSandboxOwn(path: string): boolean {
  return /^\/(proc|dev\/(null|zero|full|u?random|tty|console|ptmx|pts|fd|std(in|out|err)|core|workgate[^/]*))(\/|$)|^\/dev\/shm$/.test(
    path,
  );
}

/** The working directory, and the folders above it up to the root, or that of the session's first ancestor. */
export function nearbyFolders({ root, context: { workingDir = root, ancestors } }: Site): string[] {
  return [workingDir, ...foldersAbove(workingDir)].filter((folder) => isInside(ancestors[0]?.root ?? root, folder));
}

export function accessUnder(rule: Rule | undefined): Access {
  return rule !== undefined && "source" in rule && rule.source === rule.path ? rule.kind : "hidden";
}
