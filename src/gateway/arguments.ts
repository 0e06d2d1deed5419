// Holds the paths and commands in a tool's arguments to the policy, and notes them for the audit.
import path from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { ServerConfig } from "../config/config.js";
import { fill } from "../downstream/placement.js";
import { Failure } from "../errors.js";
import { expandHome } from "../platform/paths.js";
import { shellWord } from "../platform/programs.js";
import { checkCommandLength, judgeCommand } from "../policy/commands/index.js";
import { checkPath, type PathUse } from "../policy/paths.js";
import type { Member } from "../protocol/json.js";
import { foldKey, membersAt } from "../protocol/members.js";
import { repeatedKey } from "../protocol/params.js";
import type { Call } from "./call.js";
import type { Seat } from "./seat.js";
import type { Route } from "./view.js";

const OUR_PATHS = ["path", "paths", "sourcePath", "destinationPath", "otherPath", "workingDir"];
const OUR_COMMANDS = ["command"];
const CHECKS_PER_TURN = 32;

export function noteArguments(call: Call, { server }: Route): void {
  const ours = !server || server.config.launch.kind === "builtin";
  const [pathNames, commandNames] = ours
    ? [OUR_PATHS, OUR_COMMANDS]
    : [server.config.pathArguments, server.config.commandArguments];
  if (pathNames.length + commandNames.length === 0) return;
  const given = membersAt(call.params.members, "arguments");
  // Our own tools validate their input themselves, and say more than we could here.
  call.paths = pathNames.flatMap((name) => textsOf(given, name, !ours));
  call.commands = commandNames.flatMap((name) =>
    ours ? textsOf(given, name, false) : readingsOf(textsOf(given, name, true)),
  );
}

/** For a server that is not ours. Throws a refusal, or gives the rule that wants a person asked. */
export async function checkArguments(
  call: Call,
  seat: Seat,
  server: ServerConfig,
  use: PathUse,
  commandBytes: number,
): Promise<string | undefined> {
  let checked = 0;
  const shareEventLoop = (): Promise<void> => call.cancellation.race(nextTurn());
  for (const given of call.paths ?? []) {
    if (++checked % CHECKS_PER_TURN === 0) await shareEventLoop();
    checkServerPath(seat, server, given, use);
  }
  let ask: string | undefined;
  for (const command of call.commands ?? []) {
    if (++checked % CHECKS_PER_TURN === 0) await shareEventLoop();
    const { sandbox, network, readOnly } = seat.policy;
    if (!server.sandbox && (sandbox === "required" || !network || readOnly)) {
      throw new Failure(
        "sandbox_unavailable",
        `This policy runs commands only in the sandbox, and server '${server.name}' does not have "sandbox": true.`,
      );
    }
    checkCommandLength(command, "The command", commandBytes);
    const decision = await judgeCommand(command, seat.confinement, {
      cwd: directoryOf(server, seat),
      sandboxed: server.sandbox,
    });
    if (decision.verdict === "deny") throw decision.failure;
    if (decision.verdict === "ask") ask ??= decision.rule;
  }
  return ask;
}

export function checkServerPath(seat: Seat, server: ServerConfig, given: string, use: PathUse): void {
  for (const reading of pathReadingsOf(given)) {
    if (
      !path.isAbsolute(expandHome(reading)) &&
      seat.workingDir !== undefined &&
      directoryOf(server, seat) !== seat.workingDir
    ) {
      const text = `Path '${given}' is relative, and server '${server.name}' does not run in the working directory. Retry with an absolute path.`;
      throw new Failure("path_not_allowed", text);
    }
    checkPath(seat.confinement, reading, use);
  }
}

/** Servers differ in what they tidy away, so whatever one might make of the text must pass. */
function pathReadingsOf(given: string): Set<string> {
  const unquoted = given.trim().replace(/^["']|["']$/g, "");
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

function directoryOf({ launch, scope }: ServerConfig, seat: Seat): string | undefined {
  if (launch.kind !== "stdio") return undefined;
  if (launch.cwd) return path.resolve(fill(launch.cwd, seat));
  return scope === "shared" ? undefined : seat.workingDir;
}

/** A list may be several commands, or the words of one. */
function readingsOf(texts: string[]): string[] {
  if (texts.length < 2 || /\s/.test(texts[0] ?? "")) return texts;
  return [...texts, texts.map(shellWord).join(" ")];
}

/** An argument counts in any letter case, since some servers read it so. */
function textsOf(given: readonly Member[], name: string, strict: boolean): string[] {
  const wanted = foldKey(name);
  const [found, again] = given.filter(({ key }) => foldKey(key) === wanted);
  if (again) throw repeatedKey(name);
  const values = [JSON.parse(found?.text ?? "null") as unknown].flat().filter((value) => value !== null);
  const texts = values.filter((value) => typeof value === "string");
  if (strict && texts.length < values.length)
    throw new Failure("invalid_arguments", `${name} must be text, or a list of texts, so that it can be checked.`);
  return texts;
}
