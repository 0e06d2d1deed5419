// What is remembered of a root, whichever session works in it.
import { digestOf } from "../digest.js";
import { isRecord } from "../protocol/members.js";
import type { Project } from "../servers/grant.js";
import type { Format, Store } from "../store/store.js";
import { realDirectoryIfAny } from "./directory.js";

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
  shelf: "projects",
  version: 1,
  accepts: ({ root, projects }) =>
    typeof root === "string" &&
    Array.isArray(projects) &&
    projects.every(
      (project) => isRecord(project) && typeof project.name === "string" && typeof project.path === "string",
    ),
};

export const LAST_MOVES: Format<LastMove> = {
  shelf: "moves",
  version: 1,
  accepts: ({ workingDir, usedAt }) => typeof workingDir === "string" && typeof usedAt === "number",
};

const MOST_PROJECTS = 1000;

export function stillExists({ path }: Project): boolean {
  return realDirectoryIfAny(path) === path;
}

export async function projectsOf(store: Store, root: string): Promise<Project[]> {
  return (await store.get(PROJECTS, digestOf(root)))?.projects.filter(stillExists) ?? [];
}

export async function addProject(store: Store, root: string, project: Project): Promise<void> {
  await store.update(PROJECTS, digestOf(root), (list) => {
    const others = list?.projects.filter((other) => other.name !== project.name && stillExists(other)) ?? [];
    return { version: 1 as const, root, projects: [...others, project].slice(-MOST_PROJECTS), usedAt: Date.now() };
  });
}

/** Where the last unnamed session of this root had moved to, if that still exists. */
export async function lastMoveFrom(store: Store, root: string | null): Promise<string | undefined> {
  const last = (await store.get(LAST_MOVES, digestOf(root)))?.workingDir;
  return last === root || last === undefined ? undefined : realDirectoryIfAny(last);
}

export async function noteMove(store: Store, root: string | null, workingDir: string): Promise<void> {
  await store.update(LAST_MOVES, digestOf(root), () => ({ version: 1 as const, root, workingDir, usedAt: Date.now() }));
}
