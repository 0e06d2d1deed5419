import { z } from "zod";
import { Failure, messageOf } from "../../errors.js";
import { type Answer, defineTool } from "../../servers/tool.js";
import { destinationOf } from "../../session/move.js";
import { noteMove, projectsOf } from "../../session/notes.js";
import { earlierMove, earlierMoveNote } from "../instructions.js";
import { type OwnContext, type OwnTool, requireSession } from "./context.js";

export function directoryTools(): OwnTool[] {
  return [
    defineTool({
      name: "get_current_directory",
      description: "Show this session's working directory, the root that confines it, and its projects.",
      effect: "reads",
      input: {},
      run: (_input, context: OwnContext) => describe(context),
    }),
    defineTool({
      name: "set_current_directory",
      description: "Move this session: later calls to every tool run there. Give path or project.",
      effect: "adds",
      input: {
        path: z.string().optional().describe("Absolute, or relative to the working directory"),
        project: z.string().optional().describe("A name from get_current_directory"),
      },
      run: move,
    }),
  ];
}

async function describe({ gateway, seat }: OwnContext): Promise<Answer> {
  const { workingDir = null, root = null, source = null, broken } = seat.place;
  if (broken) throw new Failure(broken.code, broken.message, { ...broken.details, root });
  const sandbox = await (await import("../../sandbox/index.js")).isConfined(seat.policy);
  const projects = root === null ? [] : await projectsOf(gateway.store, root);
  const lines = [
    workingDir === null
      ? `No working directory is set. ${seat.notSetRemedy()}`
      : `Working directory: ${workingDir} (from ${source})`,
    ...(root === null ? [] : [`Root: ${root}`]),
    sandbox ? "Commands run in a sandbox." : "Commands are not sandboxed.",
    ...projects.map(({ name, path }) => `Project ${name}: ${path}`),
    (await earlierMoveNote(gateway, seat)).trim(),
  ];
  const data = {
    workingDir,
    root,
    source: workingDir === null ? null : source,
    sandbox,
    projects,
    lastMovedTo: await earlierMove(gateway, seat),
  };
  return {
    text: lines.filter(Boolean).join("\n"),
    data: workingDir === null ? { ...data, remedy: seat.notSetRemedy() } : data,
  };
}

async function move(
  input: { path?: string | undefined; project?: string | undefined },
  context: OwnContext,
): Promise<Answer> {
  const { gateway, seat } = context;
  const { session, place } = seat;
  if ((input.path === undefined) === (input.project === undefined))
    throw new Failure("invalid_arguments", "Give either path or project.");
  requireSession(seat);
  const destination = destinationOf(
    seat.confinement,
    gateway.config.workspace,
    input.path ?? (await projectPath(context, input.project)),
  );
  const hostRoot = session.state.host?.root;
  await gateway.sessions.amend(session, (record) =>
    // If the host has moved the session meanwhile, its word stands.
    record.host && record.host.root !== destination.root
      ? record
      : { ...record, move: { ...destination, over: place.report } },
  );
  if (hostRoot !== undefined && session.state.host?.root !== destination.root) {
    throw new Failure("directory_not_allowed", "The host moved this session meanwhile. Call get_current_directory.");
  }
  gateway.reviewTenure(session, destination.root);
  if (gateway.catalogue.variesByDirectory) gateway.announceTo(session);
  if (session.kind === "connection") {
    await noteMove(gateway.store, place.reportIsGood ? place.report : null, destination.workingDir).catch(
      (error: unknown) =>
        gateway.log.warn("A move could not be noted for later sessions", { reason: messageOf(error) }),
    );
  }
  return { text: `Working directory: ${destination.workingDir}\nRoot: ${destination.root}`, data: { ...destination } };
}

async function projectPath({ gateway, seat }: OwnContext, name: string | undefined): Promise<string> {
  if (seat.root === undefined) throw seat.notSet();
  const projects = await projectsOf(gateway.store, seat.root);
  const found = projects.find((project) => project.name === name);
  if (found) return found.path;
  throw new Failure(
    "not_found",
    `There is no project '${name}' here. Projects: ${projects.map((project) => project.name).join(", ") || "none"}.`,
  );
}
