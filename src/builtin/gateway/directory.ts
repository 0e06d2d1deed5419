import { z } from "zod";
import { Failure, messageOf } from "../../errors.js";
import { publishedPorts } from "../../network/sessions.js";
import { loadModule } from "../../platform/headroom.js";
import { type CallContext, directoryNotSet } from "../../policy/context.js";
import { destinationOf } from "../../session/move.js";
import { earlierMove, earlierMoveNote, noteMove, projectsOf } from "../../session/notes.js";
import type { BuiltinHost } from "../host.js";
import type { ToolCall } from "../server.js";
import { type Answer, defineTool, type Tool } from "../tool.js";
import { requireSession } from "./require-session.js";

export function directoryTools(host: BuiltinHost): Tool<ToolCall>[] {
  return [
    defineTool({
      name: "get_current_directory",
      description: "Show this session's working directory, the root that confines it, and its projects.",
      effect: "reads",
      input: {},
      run: (_input, call: ToolCall) => describe(host, call),
    }),
    defineTool({
      name: "set_current_directory",
      description: "Move this session: later calls to every tool run there. Give path or project.",
      effect: "adds",
      input: {
        path: z.string().optional().describe("Absolute, or relative to the working directory"),
        project: z.string().optional().describe("A name from get_current_directory"),
      },
      run: (input, call: ToolCall) => move(input, host, call),
    }),
  ];
}

async function describe(host: BuiltinHost, { context }: ToolCall): Promise<Answer> {
  const { workingDir = null, root = null, otherRoots, source = null, broken } = context;
  if (broken) throw new Failure(broken.code, broken.message, { ...broken.details, root });
  const sandbox = await (await loadModule(() => import("../../sandbox/index.js"))).isConfined(context.policy);
  const projects = root === null ? [] : await projectsOf(host.sessions.store, root);
  const ports = await publishedPorts(context.tempDir);
  const lastMovedTo = await earlierMove(host.sessions.store, host.sessions.of(context), context);
  const lines = [
    workingDir === null
      ? `No working directory is set. ${context.notSetRemedy}`
      : `Working directory: ${workingDir} (from ${source})`,
    ...(root === null ? [] : [`Root: ${root}`]),
    ...otherRoots.map((other) => `Also open: ${other}`),
    sandbox ? "Commands run in a sandbox." : "Commands are not sandboxed.",
    ...ports.map(({ port, url }) => `Port ${port} of this session is ${url} for the user.`),
    ...projects.map(({ name, path }) => `Project ${name}: ${path}`),
    lastMovedTo && earlierMoveNote(lastMovedTo),
  ];
  const data = {
    workingDir,
    root,
    ...(otherRoots.length > 0 && { otherRoots }),
    source: workingDir === null ? null : source,
    sandbox,
    ports,
    projects,
    lastMovedTo,
  };
  return {
    text: lines.filter(Boolean).join("\n"),
    data: workingDir === null ? { ...data, remedy: context.notSetRemedy } : data,
  };
}

async function move(
  input: { path?: string | undefined; project?: string | undefined },
  host: BuiltinHost,
  { context }: ToolCall,
): Promise<Answer> {
  const session = host.sessions.of(context);
  if ((input.path === undefined) === (input.project === undefined))
    throw new Failure("invalid_arguments", "Give either path or project.");
  requireSession(session);
  if (context.isBorrowed) {
    const remedy = "Give absolute paths, or workingDir to execute_command.";
    throw new Failure(
      "directory_not_allowed",
      `A subagent cannot move the session that it shares with its parent. ${remedy}`,
    );
  }
  const { workingDir, root } = destinationOf(
    context,
    host.config.workspace,
    input.path ?? (await projectPath(host, context, input.project)),
  );
  const destination = { workingDir, root };
  const hostRoot = session.state.host?.root;
  await host.sessions.amend(session, (record) =>
    // If the host has moved the session meanwhile, its word stands.
    record.host && record.host.root !== destination.root
      ? record
      : { ...record, move: { ...destination, over: context.report, callerDir: context.callerDir } },
  );
  if (hostRoot !== undefined && session.state.host?.root !== destination.root) {
    throw new Failure("directory_not_allowed", "The host moved this session meanwhile. Call get_current_directory.");
  }
  host.leases.review(session, destination.root);
  if (workingDir !== context.workingDir) session.interruptSubscriptions();
  if (host.catalogue.variesByDirectory || host.policies.variesByDirectory) host.listeners.allListsChanged(session.key);
  if (session.kind === "connection") {
    await noteMove(host.sessions.store, context.reportIsGood ? context.report : null, destination.workingDir).catch(
      (error: unknown) => host.log.warn("A move could not be noted for later sessions", { reason: messageOf(error) }),
    );
  }
  return { text: `Working directory: ${destination.workingDir}\nRoot: ${destination.root}`, data: { ...destination } };
}

async function projectPath(host: BuiltinHost, context: CallContext, name: string | undefined): Promise<string> {
  if (context.root === undefined) throw directoryNotSet(context);
  const projects = await projectsOf(host.sessions.store, context.root);
  const found = projects.find((project) => project.name === name);
  if (found) return found.path;
  throw new Failure(
    "not_found",
    `There is no project '${name}' here. Projects: ${projects.map((project) => project.name).join(", ") || "none"}.`,
  );
}
