import path from "node:path";
import { fileURLToPath } from "node:url";
import type { ServerConfig } from "../../config/config.js";
import { Failure } from "../../errors.js";
import { isFolder } from "../../platform/files.js";
import { argumentForServer, hostPathOf } from "../../outbound/path-map.js";
import { startingDirectory } from "../../outbound/scope.js";
import { expandHome } from "../../platform/paths.js";
import { DiskView } from "../../platform/remembered.js";
import type { CallContext } from "../../policy/context.js";
import { ALLOW, type Decision } from "../../policy/decision.js";
import { checkPath, type PathUse } from "../../policy/paths.js";
import { settingsNameOf } from "../../policy/project-settings.js";
import { judgeEach, type Rule, type RuleInput } from "./rule.js";

/** Holds a server's `pathArguments` to the path policy, and asks before it changes an agent's or editor's settings. */
export const pathArgumentsRule: Rule = (input) =>
  input.call.paths.length === 0 || input.call.route.server.driver.enforcesPolicy
    ? ALLOW
    : DiskView.next().then((disk) => judgePaths(input, disk));

function judgePaths({ call: { route, paths }, context, cancellation }: RuleInput, disk: DiskView): Promise<Decision> {
  const { config } = route.server;
  const use = route.entry?.readOnly ? "read" : "write";
  const roots = context.ancestors.map(({ root }) => root).concat(context.root ?? []);
  const isSettings = (real: string): boolean => settingsNameOf(real, roots, disk) !== undefined && !isFolder(real);
  return judgeEach(paths, cancellation, (given) => {
    const reals = checkServerPath(context, config, argumentForServer(config, context, given), use, disk);
    if (use === "read" || !reals.some(isSettings)) return ALLOW;
    return { verdict: "ask", rule: `changing ${given}, from which an agent or editor runs programs` };
  });
}

/** Throws unless the server may use the path, which is in its own spelling. It gives the real path of each way to read it. */
export function checkServerPath(
  context: CallContext,
  server: ServerConfig,
  given: string,
  use: PathUse,
  disk?: DiskView,
): string[] {
  const { pinned, otherRoots, workingDir } = context;
  const widened =
    pinned || server.extraPaths.length === 0
      ? context
      : { ...context, otherRoots: [...otherRoots, ...server.extraPaths] };
  return [...pathReadingsOf(given)].map((seen) => {
    const reading = hostPathOf(server, context, seen);
    if (path.isAbsolute(expandHome(reading))) return checkPath(widened, reading, use, { disk });
    if (workingDir !== undefined && startingDirectory(server, context) !== workingDir) {
      const text = `Path '${given}' is relative, and server '${server.name}' does not run in the working directory. Retry with an absolute path.`;
      throw new Failure("path_not_allowed", text);
    }
    // A server may take a relative path from one of its own folders.
    for (const folder of server.extraPaths) checkPath({ ...widened, workingDir: folder }, reading, use, { disk });
    return checkPath(widened, reading, use, { disk });
  });
}

/** Servers differ in what they tidy away, so whatever one might make of the text must pass. */
function pathReadingsOf(given: string): Set<string> {
  const unquoted = withoutQuotes(given);
  if (!/^file:/i.test(unquoted)) return new Set([given || ".", unquoted || "."]);
  try {
    return new Set([
      fileURLToPath(unquoted),
      decodeURIComponent(unquoted.replace(/^file:(\/\/(localhost)?)?(\/(?=[a-z]:))?/i, "")),
    ]);
  } catch {
    throw new Failure("path_not_allowed", `'${given}' is not a local file: URI.`);
  }
}

/** The path as the official filesystem server tidies it. */
export function withoutQuotes(given: string): string {
  return given.trim().replace(/^["']|["']$/g, "");
}
