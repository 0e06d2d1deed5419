// Takes excluded files out of the official filesystem server's listings and searches, as the built-in tools leave them out.
import path from "node:path";
import { argumentForServer, hostPathOf } from "../outbound/path-map.js";
import { attempt, isFolder } from "../platform/files.js";
import { realPathOrSame } from "../platform/real-path.js";
import type { CallContext } from "../policy/context.js";
import { PathPolicy } from "../policy/paths.js";
import { scan } from "../protocol/json.js";
import { isRecord, member, memberNamed, membersOf, replacing, stringAt } from "../protocol/members.js";
import { type Outcome, outcomeFrom } from "../protocol/message.js";
import type { RoutedCall } from "./request.js";
import { withoutQuotes } from "./rules/path-arguments.js";

/** `name` is absolute, or counts from the folder that was listed. */
type Shows = (name: string, isDirectory?: boolean) => boolean;

const ENTRY = /^\[(DIR|FILE)\] (.*)$/s;
const ENTRY_WITH_SIZE = /^\[(DIR|FILE)\] (.*?) +(?:[\d.]+ [KMGT]?B)?$/s;

/** By the server's name for the tool. Each gives the same text back if it holds nothing to take out. */
const FILTERS = new Map<string, (text: string, shows: Shows) => string>([
  ["list_directory", (text, shows) => withoutEntries(text, ENTRY, shows)],
  ["list_directory_with_sizes", withoutSizedEntries],
  ["directory_tree", withoutBranches],
  ["search_files", withoutMatches],
]);

/** Any other result, and one that names no such file, passes untouched. */
export function withoutExcludedNames(context: CallContext, { route, paths }: RoutedCall, outcome: Outcome): Outcome {
  const [given] = paths;
  const filter = given === undefined || route.server.driver.enforcesPolicy ? undefined : FILTERS.get(route.name);
  if (given === undefined || filter === undefined || outcome.kind !== "result") return outcome;
  const [block = "{}", ...others] = scan(memberNamed(outcome.members, "content")?.text ?? "[]").elements ?? [];
  const text = stringAt(membersOf(block), "text");
  if (text === undefined || others.length > 0) return outcome;

  const { config } = route.server;
  const policy = new PathPolicy({ ...context, otherRoots: [...context.otherRoots, ...config.extraPaths] });
  const onMachine = (seen: string): string => hostPathOf(config, context, seen);
  const tidied = withoutQuotes(given) || ".";
  const folder = realPathOrSame(policy.absolute(onMachine(argumentForServer(config, context, tidied))));
  const kept = filter(text, (name, isDirectory) => {
    const file = path.resolve(folder, onMachine(name));
    return policy.shows(file, isDirectory ?? isFolder(file));
  });
  if (kept === text) return outcome;
  const members = replacing(outcome.members, member("content", [{ type: "text", text: kept }]));
  const isStructured = memberNamed(members, "structuredContent") !== undefined;
  return outcomeFrom(
    "result",
    isStructured ? replacing(members, member("structuredContent", { content: kept })) : members,
  );
}

function withoutEntries(text: string, form: RegExp, shows: Shows): string {
  const isKept = (line: string): boolean => {
    const [, kind, name] = form.exec(line) ?? [];
    return name === undefined || shows(name, kind === "DIR");
  };
  return text.split("\n").filter(isKept).join("\n");
}

/** The totals would count what was taken out, so they go with it. */
function withoutSizedEntries(text: string, shows: Shows): string {
  const kept = withoutEntries(text, ENTRY_WITH_SIZE, shows);
  return kept === text ? text : kept.replace(/\n*^Total: .*\nCombined size: .*$/m, "");
}

function withoutMatches(text: string, shows: Shows): string {
  const kept = text.split("\n").filter((line) => !path.isAbsolute(line) || shows(line));
  return kept.length === 0 ? "No matches found" : kept.join("\n");
}

function withoutBranches(text: string, shows: Shows): string {
  let isWhole = true;
  const prune = (entries: unknown, folder: string): unknown => {
    if (!Array.isArray(entries)) return entries;
    return entries.flatMap((entry: unknown) => {
      if (!isRecord(entry) || typeof entry.name !== "string") return [entry];
      const name = path.join(folder, entry.name);
      if (shows(name, entry.type === "directory")) return [{ ...entry, children: prune(entry.children, name) }];
      isWhole = false;
      return [];
    });
  };
  const tree = prune(
    attempt((): unknown => JSON.parse(text)),
    "",
  );
  return isWhole ? text : JSON.stringify(tree, null, 2);
}
