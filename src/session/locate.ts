import { homedir } from "node:os";
import path from "node:path";
import type { Config } from "../config/config.js";
import { Failure } from "../errors.js";
import { isInside } from "../platform/paths.js";
import type { DiskView } from "../platform/remembered.js";
import type { Location } from "../policy/context.js";
import {
  checkAllowed,
  faultOfKnown,
  isAllowed,
  notAllowed,
  realDirectory,
  realDirectoryIfAny,
  spelledPath,
  swapped,
} from "./directory.js";
import { NO_ROOTS, type Origin } from "./origin.js";
import type { Move, SessionRecord } from "./record.js";

export interface Sources {
  /** What the call itself reports. */
  readonly directory: unknown;
  readonly origin: Origin;
  /** The client's roots, or `undefined` if it has not been asked. */
  readonly roots: readonly string[] | undefined;
  /** The real path that each value had when it was first seen. */
  readonly resolutions: () => Map<string, string>;
  /** A look that this call shares with those that arrived with it. */
  readonly disk?: DiskView | undefined;
}

interface Report {
  readonly source: string | undefined;
  readonly real?: string;
  /** A bad value, and why it is bad. */
  readonly bad?: { readonly value: string; readonly problem: string };
  /** Its real path was taken just now. */
  readonly fresh?: boolean;
  /** The launch directory says little about where the agent works now, so a change of it does not end a move. */
  readonly keepsMove?: boolean;
}

const VARIABLES = ["GOOSE_WORKING_DIR", "MCP_WORKSPACE", "CLAUDE_PROJECT_DIR"];
const MAX_RESOLUTIONS = 32;

/** The first source that speaks decides. Throws for a bad value in the call; changes nothing. */
export function locate(state: SessionRecord, sources: Sources, config: Config): Location {
  const early = reportUpToRoots(state, sources, config);
  const tentative = !early && sources.roots === undefined;
  const report = early ?? fallbackReport(state, sources, config);
  const value = report.real ?? report.bad?.value ?? null;
  const workspace = report.source === "roots" ? workspaceRoots(state, sources, config) : NO_ROOTS;
  const holds =
    report.keepsMove || tentative || (state.move?.over === value && !hasLeft(state.move, workspace, config));
  const move = holds ? state.move : undefined;
  const workingDir = move?.workingDir ?? report.real;
  const root = state.host?.root ?? move?.root ?? report.real;
  return {
    workingDir,
    root,
    otherRoots: workspace.length > 1 ? rootsBeside(root, workspace) : NO_ROOTS,
    source: move ? "set_current_directory" : report.source,
    report: value,
    reportIsGood: report.real !== undefined,
    tentative,
    problem: move ? undefined : report.bad?.problem,
    broken: move || !report.fresh ? faultOf(root, workingDir, sources, config) : undefined,
    moveEnded: !holds && state.move !== undefined,
  };
}

function reportUpToRoots(state: SessionRecord, sources: Sources, config: Config): Report | undefined {
  const { directory, origin } = sources;
  if (directory !== undefined) return { source: "_meta", real: reportedByCall(state, sources, config), fresh: true };
  if (origin.dir !== undefined)
    return checkedReport(origin.launch ? "--dir" : "?dir=", origin.dir, state, sources, config);
  if (state.reported !== undefined) return { source: "an earlier call", real: state.reported };
  if (state.host) return { source: "host", real: state.host.root };
  const first = sources.roots?.[0];
  return first === undefined ? undefined : checkedReport("roots", first, state, sources, config);
}

/** The client's roots that are good. A bad one after the first only stays closed. */
function workspaceRoots(state: SessionRecord, sources: Sources, config: Config): readonly string[] {
  const { roots = NO_ROOTS } = sources;
  if (roots.length === 1 && !state.move) return NO_ROOTS;
  const usable = config.workspace.lockRoot ? roots.slice(0, 1) : roots;
  return usable.flatMap((root) => checkedReport("roots", root, state, sources, config).real ?? []);
}

function rootsBeside(root: string | undefined, workspace: readonly string[]): readonly string[] {
  if (root === undefined || !workspace.includes(root)) return NO_ROOTS;
  return workspace.filter((other) => other !== root && faultOfKnown(other) === undefined);
}

/** Whether the session moved into a folder that has since been taken out of the workspace, and nothing else opens. */
function hasLeft({ root }: Move, workspace: readonly string[], config: Config): boolean {
  return workspace.length > 0 && config.workspace.allowedPaths === undefined && !workspace.includes(root);
}

function fallbackReport(state: SessionRecord, sources: Sources, config: Config): Report {
  const { cwd, env } = sources.origin.launch ?? {};
  for (const name of VARIABLES) if (env?.[name]) return checkedReport(name, env[name], state, sources, config);
  const { defaultDir } = config.workspace;
  if (defaultDir !== undefined) return checkedReport("workspace.defaultDir", defaultDir, state, sources, config);
  if (cwd === undefined || isNoProject(cwd, config)) return { source: undefined, keepsMove: true };
  return { ...checkedReport("launch directory", cwd, state, sources, config), keepsMove: true };
}

/** Agents that know no better start servers in these, and a gateway starts its shared ones in its state directory. */
function isNoProject(cwd: string, { stateDir }: Config): boolean {
  return cwd === path.parse(cwd).root || isInside(stateDir, cwd) || cwd === realDirectoryIfAny(homedir());
}

function reportedByCall(state: SessionRecord, { directory, disk }: Sources, config: Config): string {
  const spelled = spelledPath(directory);
  const real = realDirectory(spelled, disk);
  // A link that now stands where the session's directory stood is not followed.
  const known = state.reported;
  if (known !== undefined && real !== known && real !== path.resolve(spelled) && realDirectoryIfAny(known) === real)
    throw swapped(known);
  checkWithinBounds(state, real, config);
  return real;
}

function checkedReport(source: string, value: string, state: SessionRecord, sources: Sources, config: Config): Report {
  const resolutions = sources.resolutions();
  try {
    const known = resolutions.get(value);
    const real = known ?? realDirectory(spelledPath(value));
    checkWithinBounds(state, real, config);
    if (known === undefined && resolutions.size >= MAX_RESOLUTIONS)
      resolutions.delete([...resolutions.keys()][0] ?? "");
    resolutions.set(value, real);
    return { source, real, fresh: known === undefined };
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return { source, bad: { value, problem: error.message } };
  }
}

function checkWithinBounds({ host }: SessionRecord, real: string, config: Config): void {
  if (host && !isInside(host.root, real)) throw notAllowed(real, "this session's root", [host.root]);
  checkAllowed(config.workspace.allowedPaths, host?.root ?? real);
}

/** What was stored may have gone since, or been taken out of `allowedPaths`. */
function faultOf(
  root: string | undefined,
  workingDir: string | undefined,
  { disk }: Sources,
  config: Config,
): Failure | undefined {
  if (root === undefined) return undefined;
  const { allowedPaths } = config.workspace;
  if (allowedPaths && !isAllowed(allowedPaths, root)) return notAllowed(root, "workspace.allowedPaths", allowedPaths);
  return faultOfKnown(workingDir ?? root, disk);
}
