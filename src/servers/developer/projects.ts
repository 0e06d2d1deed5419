import { Failure } from "../../errors.js";
import { isInside } from "../../platform/paths.js";
import type { Target } from "../../policy/commands/scaffolds.js";
import type { Confinement } from "../../policy/confinement.js";
import { entryAt, realPathOrSame } from "../../policy/real-path.js";
import { inTurn } from "../disk/turns.js";
import type { Project } from "../grant.js";
import type { CallContext } from "../server.js";
import type { Answer } from "../tool.js";

const MOST_TARGETS = 100;

/** A command's answer. One that goes on in the background has its exit code to come. */
export type Ran = Answer & { readonly outlasting?: Promise<number> };

/** Runs a command, unless it would scaffold a project that exists, and stores the projects that it makes. */
export async function withProjects(
  command: string,
  cwd: string | undefined,
  confinement: Confinement,
  { grant: { projects }, signal }: CallContext,
  run: () => Promise<Ran>,
): Promise<Answer> {
  const { root } = confinement;
  if (root === undefined || projects.commands.length === 0) return run();
  const { findScaffolds } = await import("../../policy/commands/scaffolds.js");
  const scaffolds = await findScaffolds(command, cwd, projects.commands, confinement);
  const targets = scaffolds.flat();
  if (targets.length === 0) return run();
  if (targets.length > MOST_TARGETS) throw new Failure("too_large", "This scaffolds too many projects. Split it up.");

  const names = targets.map(({ name }) => `project ${root}\0${name}`);
  return inTurn(names, signal, async () => {
    refuseExisting(targets, await projects.list(root));
    const absent = new Set(targets.filter(({ path }) => entryAt(path) === undefined));
    const storeIfPassed = async (exitCode: unknown): Promise<Project[]> => {
      if (exitCode !== 0) return [];
      const made = scaffolds.flatMap((candidates) => {
        const target = candidates.find((each) => absent.has(each) && entryAt(each.path)?.isDirectory());
        const project = target && { name: target.name, path: realPathOrSame(target.path) };
        return project && isInside(root, project.path) ? [project] : [];
      });
      for (const project of made) await projects.add(root, project);
      return made;
    };
    const answer = await run();
    // No call is left to tell of a failure to store it.
    answer.outlasting?.then(storeIfPassed).catch(() => {});
    const made = await storeIfPassed(answer.data.exitCode);
    return made.length > 0 ? announce(answer, made) : answer;
  });
}

function refuseExisting(targets: readonly Target[], known: readonly Project[]): void {
  for (const target of targets) {
    const real = realPathOrSame(target.path);
    const project = known.find(({ name, path }) => name === target.name || path === real);
    if (!project) continue;
    throw new Failure(
      "project_exists",
      `The project '${project.name}' already exists at ${project.path}, so nothing was run. ${howToEnter(project)}`,
      { project: project.name, path: project.path },
    );
  }
}

function announce(answer: Answer, made: readonly Project[]): Answer {
  const notes = made.map((project) => `The project '${project.name}' is at ${project.path}. ${howToEnter(project)}`);
  return { ...answer, text: [answer.text, ...notes].join("\n"), data: { ...answer.data, projects: made } };
}

function howToEnter({ name }: Project): string {
  return `To work in it, call set_current_directory with ${JSON.stringify({ project: name })}.`;
}
