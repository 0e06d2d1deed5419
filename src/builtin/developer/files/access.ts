import path from "node:path";
import type { z } from "zod";
import { isInside } from "../../../platform/paths.js";
import { ensureTempDir } from "../../../platform/temp.js";
import { DiskView } from "../../../platform/remembered.js";
import { PathPolicy, type PathUse } from "../../../policy/paths.js";
import type { PlacesOptions } from "../../../policy/places.js";
import { hasOwnTmp } from "../../../sandbox/index.js";
import { type OpenFile, withFile } from "../../disk/open.js";
import type { ToolCall } from "../../server.js";
import { defineTool, type Tool, type ToolSpecification } from "../../tool.js";

const TMPDIR = /^\$(?:TMPDIR|\{TMPDIR\})(?=[\\/]|$)/;

export function defineFileTool<Shape extends z.ZodRawShape>(
  tool: ToolSpecification<Shape, FileAccess>,
): Tool<ToolCall> {
  return defineTool({
    ...tool,
    async run(input, call: ToolCall) {
      // While it is unknown whether there is a sandbox, `/tmp` is the machine's, and so is refused.
      const sandboxed = await hasOwnTmp(call.context.policy).catch(() => false);
      return tool.run(input, new FileAccess(call, { sandboxed, disk: await DiskView.next() }));
    },
  });
}

/** One call of a file tool, with the path policy that holds for it. */
export class FileAccess extends PathPolicy {
  constructor(
    readonly call: ToolCall,
    options: PlacesOptions,
  ) {
    super(call.context, options);
  }

  /** A leading `$TMPDIR` means what it means to the session's commands. */
  override absolute(given: string): string {
    return super.absolute(given.replace(TMPDIR, () => this.call.context.tempDir));
  }

  override resolve(given: string, use: PathUse): string {
    const real = super.resolve(given, use);
    const { tempDir } = this.call.context;
    if (isInside(tempDir, real)) ensureTempDir(tempDir);
    if (use === "read" && this.isDirectory(real)) this.checkListable(real);
    return real;
  }

  /** Opens the file that `given` names, if the session may read it. */
  read<T>(given: string, work: (file: OpenFile) => Promise<T>): Promise<T> {
    return withFile(this.resolve(given, "read"), work, this.call);
  }

  /** A path as results give it, ready for the next call: relative if it is in the working directory. */
  shown(real: string): string {
    const { workingDir } = this.call.context;
    if (workingDir === undefined || !isInside(workingDir, real)) return real;
    const relative = real.slice(workingDir.length + (workingDir.endsWith(path.sep) ? 0 : 1)).replaceAll(path.sep, "/");
    return relative.split("/")[0] === "~" || TMPDIR.test(relative) ? `./${relative}` : relative || ".";
  }
}

/** Quotes a name that holds a line break, so that it cannot pass for two entries. */
export function onOneLine(name: string): string {
  return /[\0-\x1f]/.test(name) ? JSON.stringify(name) : name;
}
