import { KeyedMutex } from "../../async/keyed-mutex.js";
import { Failure } from "../../errors.js";
import { loadModule } from "../../platform/headroom.js";
import { foldName } from "../../platform/names.js";
import { isInside } from "../../platform/paths.js";
import type { Target } from "../../policy/commands/scaffolds.js";
import type { CallContext } from "../../policy/context.js";
import { entryAt, realPathOrSame } from "../../platform/real-path.js";
import { addProject, type Project, projectsOf } from "../../session/notes.js";
import { inTurn } from "../turns.js";
import type { ToolCall } from "../server.js";
import type { Answer } from "../tool.js";

const MAX_TARGETS = 100;

const scaffolding = new KeyedMutex();

/** A command's answer. One that goes on in the background has its exit code to come. */
export type Ran = Answer & { readonly outlasting?: Promise<number> };

/** Runs a command, unless it would scaffold a project that exists, and stores the projects that it makes. */
export async function withProjects(
  command: string,
  cwd: string | undefined,
  context: CallContext,
  call: ToolCall,
  run: () => Promise<Ran>,
): Promise<Answer> {
  const { root } = context;
  const { config, store } = call;
  const { projectCommands } = config.workspace;
  if (root === undefined || projectCommands.length === 0) return run();
  const { findScaffolds } = await loadModule(() => import("../../policy/commands/jobs.js"));
  const scaffolds = await findScaffolds(command, cwd, projectCommands, context);
  const targets = scaffolds.flat();
  if (targets.length === 0) return run();
  if (targets.length > MAX_TARGETS) throw new Failure("too_large", "This scaffolds too many projects. Split it up.");

  const names = targets.map(({ name }) => foldName(`${root}\0${name}`));
  return inTurn(scaffolding, names, call, async () => {
    refuseExisting(targets, await projectsOf(store, root));
    const absent = new Set(targets.filter(({ path }) => entryAt(path) === undefined));
    const storeIfPassed = async (exitCode: unknown): Promise<Project[]> => {
      if (exitCode !== 0) return [];
      const made = scaffolds.flatMap((candidates) => {
        const target = candidates.find((each) => absent.has(each) && entryAt(each.path)?.isDirectory());
        const project = target && { name: target.name, path: realPathOrSame(target.path) };
        return project && isInside(root, project.path) ? [project] : [];
      });
      for (const project of made) await addProject(store, root, project);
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
