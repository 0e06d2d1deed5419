// Changes files while they are locked, and asks a person first where one of them is an agent's or editor's settings file.
import { contentOf } from "../../../platform/files.js";
import { loadModule } from "../../../platform/headroom.js";
import { DiskView } from "../../../platform/remembered.js";
import { asApproved } from "../../../policy/project-settings-approvals.js";
import { isProjectSettings, settingsKindOf, settingsNameOf } from "../../../policy/project-settings.js";
import { withFilesLocked } from "../../disk/file-locks.js";
import type { FileAccess } from "./access.js";

const MAX_NAMED = 5;

/** One file that is about to be written, moved or removed. */
export interface Change {
  readonly real: string;
  /** The path that the call gave, which may lead there through a link. */
  readonly given?: string;
  /** What it will hold, unless it goes. */
  readonly content?: () => Buffer | undefined;
}

/** Work calls this once, before it changes anything. */
export type Guard = (changes: readonly Change[]) => Promise<void>;

class NeedsApproval extends Error {
  constructor(readonly files: readonly string[]) {
    super("A person must approve this change.");
  }
}

/** The files are not locked while a person decides, so `work` begins again after the answer. */
export async function guardedChange<T>(
  access: FileAccess,
  reals: readonly string[],
  work: (guard: Guard) => Promise<T>,
): Promise<T> {
  const { call } = access;
  const attempt = (allowed: readonly string[]): Promise<T> =>
    withFilesLocked(reals, call, () =>
      work(async (changes) => {
        const files = await guardedAmong(changes, access);
        if (files.some((file) => !allowed.includes(file))) throw new NeedsApproval(files);
      }),
    );
  for (let allowed: readonly string[] = []; ; ) {
    try {
      const result = await asApproved(allowed, () => attempt(allowed));
      if (allowed.length > 0) call.report({ changedSettings: allowed });
      return result;
    } catch (error) {
      if (!(error instanceof NeedsApproval)) throw error;
      const names = error.files.slice(0, MAX_NAMED).map((file) => access.shown(file));
      const more = error.files.length > MAX_NAMED ? ` and ${error.files.length - MAX_NAMED} more` : "";
      const rule = `changing ${names.join(", ")}${more}, from which an agent or editor runs programs`;
      await call.approve(rule, { always: true });
      allowed = error.files;
    }
  }
}

async function guardedAmong(changes: readonly Change[], access: FileAccess): Promise<string[]> {
  const { root, workingDir, otherRoots, ancestors } = access.call.context;
  const folders = [...new Set([root, workingDir, ...otherRoots, ...ancestors.map((parent) => parent.root)])].filter(
    (folder) => folder !== undefined,
  );
  const disk = new DiskView();
  const guarded: string[] = [];
  for (const { real, given, content } of changes) {
    const name = settingsNameOf(real, folders, disk) ?? (given && access.absolute(given));
    if (!name || !isProjectSettings(name)) continue;
    if (settingsKindOf(name) === "prompt") {
      const { runsPrograms } = await loadModule(() => import("../../../policy/project-settings-content.js"));
      if (!content || !(await runsPrograms(name, content()))) continue;
    }
    guarded.push(real);
  }
  return guarded;
}

/** The changes of moving one entry, or of removing it if there is no destination. */
export function changesOfMove(source: string, destination: string | undefined): Change[] {
  return [{ real: source }, ...(destination ? [{ real: destination, content: () => contentOf(source) }] : [])];
}
