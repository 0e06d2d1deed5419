// What is remembered of a root, whichever session works in it.
import { z } from "zod";
import { digestOf } from "../digest.js";
import type { CallContext } from "../policy/context.js";
import type { Format, Store } from "../store/store.js";
import { isAllowed, realDirectoryIfAny } from "./directory.js";
import type { Session } from "./session.js";

export interface Project {
  readonly name: string;
  readonly path: string;
}

interface ProjectList {
  readonly version: 1;
  readonly root: string;
  readonly projects: readonly Project[];
  readonly usedAt: number;
}

interface LastMove {
  readonly version: 1;
  /** `null` for sessions that began as not set. */
  readonly root: string | null;
  readonly workingDir: string;
  readonly usedAt: number;
}

export const PROJECTS: Format<ProjectList> = {
  collection: "projects",
  version: 1,
  schema: z.lazy(() =>
    z.object({
      version: z.literal(1),
      root: z.string(),
      projects: z.array(z.object({ name: z.string(), path: z.string() })),
      usedAt: z.number(),
    }),
  ),
};

export const LAST_MOVES: Format<LastMove> = {
  collection: "moves",
  version: 1,
  schema: z.lazy(() =>
    z.object({ version: z.literal(1), root: z.string().nullable(), workingDir: z.string(), usedAt: z.number() }),
  ),
};

const MAX_PROJECTS = 1000;

export function stillExists({ path }: Project): boolean {
  return realDirectoryIfAny(path) === path;
}

export async function projectsOf(store: Store, root: string): Promise<Project[]> {
  return (await store.get(PROJECTS, digestOf(root)))?.projects.filter(stillExists) ?? [];
}

export async function addProject(store: Store, root: string, project: Project): Promise<void> {
  await store.update(PROJECTS, digestOf(root), (list) => {
    const others = list?.projects.filter((other) => other.name !== project.name && stillExists(other)) ?? [];
    return { version: 1 as const, root, projects: [...others, project].slice(-MAX_PROJECTS), usedAt: Date.now() };
  });
}

/** Where the last unnamed session of this root had moved to, if that still exists. */
async function lastMoveFrom(store: Store, root: string | null): Promise<string | undefined> {
  const last = (await store.get(LAST_MOVES, digestOf(root)))?.workingDir;
  return last === root || last === undefined ? undefined : realDirectoryIfAny(last);
}

export async function noteMove(store: Store, root: string | null, workingDir: string): Promise<void> {
  await store.update(LAST_MOVES, digestOf(root), () => ({ version: 1 as const, root, workingDir, usedAt: Date.now() }));
}

/** Where the last unnamed session of this root had moved to, for one that has not moved itself. */
export async function earlierMove(store: Store, session: Session, context: CallContext): Promise<string | undefined> {
  if (session.kind !== "connection" || session.state.move) return undefined;
  const last = await lastMoveFrom(store, context.root ?? null).catch(() => undefined);
  return last !== undefined && isAllowed(context.allowedPaths, last) ? last : undefined;
}

export function earlierMoveNote(directory: string): string {
  return `The last session here had moved to ${directory}; set_current_directory goes back there.`;
}
