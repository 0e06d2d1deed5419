import path from "node:path";
import { isInside } from "../../../platform/paths.js";
import { ensureTempDir } from "../../../platform/temp.js";
import { PathPolicy, type PathUse } from "../../../policy/paths.js";
import type { CallContext } from "../../server.js";

/** The path policy for one call, with what file tools need beside it. */
export class Locator extends PathPolicy {
  readonly #context: CallContext;

  constructor(context: CallContext) {
    super(context.grant.confinement);
    this.#context = context;
  }

  override resolve(given: string, use: PathUse): string {
    const real = super.resolve(given, use);
    const { tempDir } = this.#context.grant.confinement;
    if (isInside(tempDir, real)) ensureTempDir(tempDir);
    return real;
  }

  /** A path as results give it, ready for the next call: relative if it is in the working directory. */
  shown(real: string): string {
    const { workingDir } = this.#context.grant.confinement;
    if (workingDir === undefined || !isInside(workingDir, real)) return real;
    const relative = path.relative(workingDir, real).replaceAll(path.sep, "/");
    return relative.split("/")[0] === "~" ? `./${relative}` : relative || ".";
  }
}

/** A name on a line of text, where a line break in it must not pass for another entry. */
export function onOneLine(name: string): string {
  return /[\0-\x1f]/.test(name) ? JSON.stringify(name) : name;
}
