// Reads what the gateway must know of a tool call's parameters. The text that goes to the server stays as it came.
import { CALL_TOOL } from "../builtin/gateway/search.js";
import type { Route } from "../catalogue/tool-table.js";
import { Failure } from "../errors.js";
import { startingDirectory } from "../outbound/scope.js";
import { succeeds } from "../platform/files.js";
import { shellWord } from "../platform/programs.js";
import type { CallContext } from "../policy/context.js";
import { type Member, scan } from "../protocol/json.js";
import { foldKey, memberNamed, membersAt, rawMember, stringAt, without } from "../protocol/members.js";
import { INVALID_PARAMS, RpcError } from "../protocol/message.js";
import { readParams, repeatedKey } from "../protocol/params.js";
import type { RoutedCall } from "./request.js";

const NO_TEXTS: readonly string[] = [];

/** The tool that a call means, before its server is known. */
export type ToolTarget = Pick<RoutedCall, "name" | "params" | "via">;

/** Under tool search, `call_tool` becomes the call that it holds, which is then judged like any other. */
export function targetOf(params: readonly Member[], toolSearch: boolean): ToolTarget {
  const name = nameOf(params);
  if (!toolSearch || name !== CALL_TOOL) return { name, params, via: undefined };
  const inner = readParams(membersAt(params, "arguments"))
    .members.filter(({ key }) => key === "name" || key === "arguments")
    .map((each) => (each.key === "arguments" ? unwrapped(each) : each));
  // The tool itself says what is wrong with such a call.
  if ([undefined, CALL_TOOL].includes(stringAt(inner, "name"))) return { name, params, via: undefined };
  return { name: nameOf(inner), params: [...inner, ...without(params, "name", "arguments")], via: CALL_TOOL };
}

/** The call as its server will take it, which is what the host's middleware and the rules must see. */
export function understood(target: ToolTarget, { server, entry }: Route): ToolTarget {
  const params = entry && server.driver.understand?.(entry, target.params);
  return params && params !== target.params ? { ...target, params } : target;
}

export function routedCall(id: string, { name, params, via }: ToolTarget, route: Route): RoutedCall {
  const { pathArguments, commandArguments, enforcesPolicy } = route.server.driver;
  if (pathArguments.length + commandArguments.length === 0)
    return { id, name, route, params, via, paths: NO_TEXTS, commands: NO_TEXTS };
  const given = membersAt(params, "arguments");
  // A server that enforces the policy validates its input itself, and says more than we could here.
  const paths: string[] = [];
  const commands: string[] = [];
  for (const key of pathArguments) for (const text of textsOf(given, key, !enforcesPolicy)) paths.push(text);
  for (const key of commandArguments) {
    const texts = textsOf(given, key, !enforcesPolicy);
    for (const text of enforcesPolicy ? texts : readingsOf(texts)) commands.push(text);
  }
  return { id, name, route, params, via, paths, commands };
}

/** Where another server runs a call's commands, which its `cwd` may put elsewhere than the session's directory. */
export function commandDirectoryOf({ commands, route }: RoutedCall, context: CallContext): string | undefined {
  return commands.length > 0 ? startingDirectory(route.server.config, context) : undefined;
}

/** Models also send the inner arguments as a text that holds their JSON, or as an empty value. */
function unwrapped(given: Member): Member {
  const text = given.text === "[]" ? "" : stringAt([given], given.key)?.trim();
  // JSON has a line break only as white space, and a message on a pipe must stay on one line.
  const isObject = text?.startsWith("{") && succeeds(() => scan(text));
  return text === "" || isObject ? rawMember(given.key, text?.replace(/[\r\n]/g, " ") || "{}") : given;
}

function nameOf(params: readonly Member[]): string {
  const name = stringAt(params, "name");
  if (name === undefined) throw new RpcError(INVALID_PARAMS, "name must be the name of a tool.");
  const given = memberNamed(params, "arguments")?.text ?? "null";
  if (given !== "null" && !given.startsWith("{")) throw new RpcError(INVALID_PARAMS, "arguments must be an object.");
  return name;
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
  if (!found) return [];
  const parsed: unknown = JSON.parse(found.text);
  if (typeof parsed === "string") return [parsed];
  const values = [parsed].flat().filter((value) => value !== null);
  const texts = values.filter((value) => typeof value === "string");
  if (strict && texts.length < values.length)
    throw new Failure("invalid_arguments", `${name} must be text, or a list of texts, so that it can be checked.`);
  return texts;
}
