import { messageOf } from "../errors.js";
import { mergeFacts } from "../store/audit.js";
import type { CommandWatch } from "./command-watch.js";
import type { Site, View } from "./view.js";

/** A part of the gateway that serves or watches one session's sandboxes, and lives as long as they do. */
export interface SandboxService {
  /**
   * Adds its mounts and variables to the planned view. Any difference means a new sandbox. It must read the disk as
   * `Remembered` demands, since it is not called again until something that it read has changed.
   */
  prepare?(view: View, site: Site): void | Promise<void>;
  /** The environment for a program that is about to start, where that depends on what the program was given. */
  environment?(env: Readonly<NodeJS.ProcessEnv>, view: View): NodeJS.ProcessEnv;
  /** Called before a command starts. */
  watch?(site: Site, view: View): CommandWatch | Promise<CommandWatch>;
  /** Called once nothing runs in the session's sandboxes any more. */
  close?(): void | Promise<void>;
}

/** One watch for several. They collect in order, and one that fails does not keep the others from their work. */
export function combineWatches(watches: readonly CommandWatch[]): CommandWatch {
  return {
    async collect() {
      const notes: string[] = [];
      const errors: unknown[] = [];
      let facts = {};
      for (const watch of watches) {
        try {
          const observed = await watch.collect();
          notes.push(...observed.notes);
          facts = mergeFacts(facts, observed.facts);
        } catch (error) {
          errors.push(error);
        }
      }
      return { notes: [...notes, ...errors.map(failureNote)], facts };
    },
  };
}

function failureNote(error: unknown): string {
  return `A check of what this command left behind failed, so tell the user: ${messageOf(error)}`;
}
