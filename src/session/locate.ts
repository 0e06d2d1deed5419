import { homedir } from "node:os";
import path from "node:path";
import type { Config } from "../config/config.js";
import { Failure } from "../errors.js";
import { isInside } from "../platform/paths.js";
import {
  checkAllowed,
  faultOfKnown,
  notAllowed,
  realDirectory,
  realDirectoryIfAny,
  spelledPath,
  swapped,
} from "./directory.js";
import type { Origin } from "./origin.js";
import type { SessionRecord } from "./record.js";

/** Where one call runs. */
export interface Place {
  /** Absent while the session is not set. A pinned session has a root even then. */
  readonly workingDir: string | undefined;
  readonly root: string | undefined;
  /** Where the working directory, or the bad value, came from. */
  readonly source: string | undefined;
  /** What is being reported, good or bad, whether or not a move overrides it. */
  readonly report: string | null;
  readonly reportIsGood: boolean;
  /** The client's roots would decide, and it has not been asked. */
  readonly tentative: boolean;
  /** Why a source's value was no good. */
  readonly problem: string | undefined;
  /** The directory was good once, and cannot be used now. */
  readonly broken: Failure | undefined;
  /** The session's move has lapsed, because the report changed. */
  readonly lapsed: boolean;
}

export interface Sources {
  /** What the call itself reports. */
  readonly directory: unknown;
  readonly origin: Origin;
  /** The client's first root: `null` if it has none, `undefined` if it has not been asked. */
  readonly root: string | null | undefined;
  /** The real path that each value had when it was first seen. */
  readonly resolutions: () => Map<string, string>;
}

interface Report {
  readonly source: string | undefined;
  readonly real?: string;
  /** A bad value, and why it is bad. */
  readonly bad?: { readonly value: string; readonly problem: string };
  /** Its real path was taken just now. */
  readonly fresh?: boolean;
  /** A source that does not end a move. */
  readonly weak?: boolean;
}

const VARIABLES = ["GOOSE_WORKING_DIR", "MCP_WORKSPACE", "CLAUDE_PROJECT_DIR"];
const MOST_RESOLUTIONS = 32;

/** The first source that speaks decides. Throws for a bad value in the call; changes nothing. */
export function locate(state: SessionRecord, sources: Sources, config: Config): Place {
  const early = earlyReport(state, sources, config);
  const tentative = !early && sources.root === undefined;
  const report = early ?? lateReport(state, sources, config);
  const value = report.real ?? report.bad?.value ?? null;
  const holds = report.weak || tentative || state.move?.over === value;
  const move = holds ? state.move : undefined;
  const workingDir = move?.workingDir ?? report.real;
  const root = state.host?.root ?? move?.root ?? report.real;
  return {
    workingDir,
    root,
    source: move ? "set_current_directory" : report.source,
    report: value,
    reportIsGood: report.real !== undefined,
    tentative,
    problem: move ? undefined : report.bad?.problem,
    broken: move || !report.fresh ? faultOf(root, workingDir, config) : undefined,
    lapsed: !holds && state.move !== undefined,
  };
}

function earlyReport(state: SessionRecord, sources: Sources, config: Config): Report | undefined {
  const { directory, origin } = sources;
  if (directory !== undefined) return { source: "_meta", real: reportedByCall(state, directory, config), fresh: true };
  if (origin.dir !== undefined) return judged(origin.launch ? "--dir" : "?dir=", origin.dir, state, sources, config);
  if (state.reported !== undefined) return { source: "an earlier call", real: state.reported };
  if (state.host) return { source: "host", real: state.host.root };
  return typeof sources.root === "string" ? judged("roots", sources.root, state, sources, config) : undefined;
}

function lateReport(state: SessionRecord, sources: Sources, config: Config): Report {
  const { cwd, env } = sources.origin.launch ?? {};
  const variable = env && VARIABLES.find((name) => env[name]);
  if (variable) return judged(variable, env[variable] as string, state, sources, config);
  const { defaultDir } = config.workspace;
  if (defaultDir !== undefined) return judged("workspace.defaultDir", defaultDir, state, sources, config);
  if (cwd === undefined || isNoProject(cwd, config)) return { source: undefined, weak: true };
  return { ...judged("launch directory", cwd, state, sources, config), weak: true };
}

/** Agents that know no better start servers in these, and a gateway starts its shared ones in its state directory. */
function isNoProject(cwd: string, { stateDir }: Config): boolean {
  return cwd === path.parse(cwd).root || isInside(stateDir, cwd) || cwd === realDirectoryIfAny(homedir());
}

function reportedByCall(state: SessionRecord, value: unknown, config: Config): string {
  const spelled = spelledPath(value);
  const real = realDirectory(spelled);
  // A link that now stands where the session's directory stood is not followed.
  const known = state.reported;
  if (known !== undefined && real !== known && real !== path.resolve(spelled) && realDirectoryIfAny(known) === real)
    throw swapped(known);
  checkWithinBounds(state, real, config);
  return real;
}

function judged(source: string, value: string, state: SessionRecord, sources: Sources, config: Config): Report {
  const resolutions = sources.resolutions();
  try {
    const known = resolutions.get(value);
    const real = known ?? realDirectory(spelledPath(value));
    checkWithinBounds(state, real, config);
    if (known === undefined && resolutions.size >= MOST_RESOLUTIONS)
      resolutions.delete(resolutions.keys().next().value as string);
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
function faultOf(root: string | undefined, workingDir: string | undefined, config: Config): Failure | undefined {
  if (root === undefined) return undefined;
  try {
    checkAllowed(config.workspace.allowedPaths, root);
  } catch (error) {
    return error as Failure;
  }
  return faultOfKnown(workingDir ?? root);
}
