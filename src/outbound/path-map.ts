// Translates between this machine's paths and those that a server in a container sees.
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { ServerConfig } from "../config/config.js";
import { Failure } from "../errors.js";
import { expandHome, isInside } from "../platform/paths.js";
import { type CallContext, usableDirectory } from "../policy/context.js";
import type { Member } from "../protocol/json.js";
import { foldKey, member, membersAt, objectText, rawMember, replacing } from "../protocol/members.js";
import { fill } from "./scope.js";

interface Mapping {
  readonly host: string;
  readonly seen: string;
}

/** A directory as the server sees it. One that is outside the map stays as it is. */
export function mappedPath(server: ServerConfig, context: CallContext, directory: string): string {
  if (server.pathMap.length === 0) return directory;
  const mapping = longest(server, context, "host", ({ host }) => isInside(host, directory));
  return mapping
    ? styleOf(mapping).join(mapping.seen, ...path.relative(mapping.host, directory).split(path.sep))
    : directory;
}

export function fileUrlOf(seen: string): string {
  return pathToFileURL(seen, { windows: !seen.startsWith("/") }).href;
}

/** What is sent for a path argument. The agent may spell it as this machine does, as the server does, or from the working directory. */
export function argumentForServer(server: ServerConfig, context: CallContext, given: string): string {
  if (server.pathMap.length === 0) return given;
  const isUri = /^file:/i.test(given);
  const spelled = isUri ? pathIn(given) : expandHome(given);
  if (spelled === undefined || (!path.isAbsolute(spelled) && path.win32.isAbsolute(spelled))) return given;
  const directory = path.isAbsolute(spelled) ? path.sep : usableDirectory(context);
  if (directory === undefined) return given;
  const absolute = path.resolve(directory, spelled);
  const seen = mappedPath(server, context, absolute);
  if (seen === absolute) return given;
  return isUri ? fileUrlOf(seen) : seen;
}

/** The parameters of a tool call, with each of its `pathArguments` in the server's spelling. The others keep their text. */
export function paramsForServer(
  server: ServerConfig,
  context: CallContext,
  params: readonly Member[],
): readonly Member[] {
  const names = server.pathArguments.map(foldKey);
  const translate = (value: unknown): unknown =>
    typeof value === "string" ? argumentForServer(server, context, value) : value;
  const given = membersAt(params, "arguments");
  const translated = given.map((argument) => {
    if (!names.includes(foldKey(argument.key))) return argument;
    const value: unknown = JSON.parse(argument.text);
    return member(argument.key, Array.isArray(value) ? value.map(translate) : translate(value));
  });
  return given.length === 0 ? params : replacing(params, rawMember("arguments", objectText(translated)));
}

/** The path on this machine that the server reaches by `seen`, which is what the policy must judge. */
export function hostPathOf(server: ServerConfig, context: CallContext, seen: string): string {
  if (server.pathMap.length === 0) return seen;
  const holds = (mapping: Mapping): boolean => {
    const style = styleOf(mapping);
    const below = style.relative(mapping.seen, seen);
    return style.isAbsolute(seen) && below.split(style.sep)[0] !== ".." && !style.isAbsolute(below);
  };
  const mapping = longest(server, context, "seen", holds);
  if (!mapping) return seen;
  // After a link, `..` may lead elsewhere for the server than it does here.
  if (seen.split(/[/\\]/).includes(".."))
    throw new Failure("path_not_allowed", `Path '${seen}' is in a pathMap folder, so it must be written without "..".`);
  const style = styleOf(mapping);
  return path.join(mapping.host, ...style.relative(mapping.seen, seen).split(style.sep));
}

/** A key with a placeholder counts only while the session has a directory. */
function longest(
  { pathMap }: ServerConfig,
  context: CallContext,
  side: keyof Mapping,
  fits: (mapping: Mapping) => boolean,
): Mapping | undefined {
  const mappings = pathMap.flatMap(([host, seen]) => {
    if (typeof host === "string") return { host, seen };
    return usableDirectory(context) === undefined ? [] : { host: path.resolve(fill(host, context)), seen };
  });
  return mappings.filter(fits).sort((a, b) => b[side].length - a[side].length)[0];
}

function styleOf({ seen }: Mapping): path.PlatformPath {
  return seen.startsWith("/") ? path.posix : path.win32;
}

function pathIn(uri: string): string | undefined {
  try {
    return fileURLToPath(uri);
  } catch {
    return undefined;
  }
}
