// MCP Apps: a tool names a page in its `_meta`, the agent shows that page, and the page calls tools through the agent.
import type { Member } from "./json.js";
import {
  isRecord,
  member,
  memberNamed,
  membersAt,
  objectText,
  rawMember,
  replacing,
  stringAt,
  valueAt,
} from "./members.js";
import type { Capabilities } from "./questions.js";

export const APPS_EXTENSION = "io.modelcontextprotocol/ui";
export const PAGE_SCHEME = "ui://";
/** The first form of `ui.resourceUri`. Servers still write both. */
const FLAT_PAGE_KEY = "ui/resourceUri";

/** Who may call a tool: the model, or a page. */
export type Audience = "model" | "app";
export const EVERYBODY: readonly Audience[] = ["model", "app"];

export function showsPages({ extensions }: Capabilities): boolean {
  return isRecord(extensions) && isRecord(extensions[APPS_EXTENSION]);
}

/** The pages that a tool, or a tool's result, names. */
export function pagesIn(members: readonly Member[]): string[] {
  const meta = membersAt(members, "_meta");
  const named = [stringAt(membersAt(meta, "ui"), "resourceUri"), stringAt(meta, FLAT_PAGE_KEY)];
  return named.filter((uri): uri is string => uri?.startsWith(PAGE_SCHEME) === true);
}

export function audienceOf(tool: readonly Member[]): readonly Audience[] {
  const visibility = valueAt(membersAt(membersAt(tool, "_meta"), "ui"), "visibility");
  return Array.isArray(visibility) ? EVERYBODY.filter((each) => visibility.includes(each)) : EVERYBODY;
}

export function withAudience(tool: readonly Member[], audience: readonly Audience[]): readonly Member[] {
  return changing(tool, "_meta", (meta) => changing(meta, "ui", (ui) => replacing(ui, member("visibility", audience))));
}

export function withPagesRenamed(members: readonly Member[], rename: (uri: string) => string): readonly Member[] {
  if (pagesIn(members).every((uri) => rename(uri) === uri)) return members;
  const renaming = (within: readonly Member[], key: string): readonly Member[] => {
    const uri = stringAt(within, key);
    return uri === undefined ? within : replacing(within, member(key, rename(uri)));
  };
  return changing(members, "_meta", (given) => {
    const meta = renaming(given, FLAT_PAGE_KEY);
    return memberNamed(meta, "ui") ? changing(meta, "ui", (ui) => renaming(ui, "resourceUri")) : meta;
  });
}

/** Rewrites the object at `key`, which starts empty if there is none. */
function changing(
  members: readonly Member[],
  key: string,
  change: (inner: readonly Member[]) => readonly Member[],
): readonly Member[] {
  return replacing(members, rawMember(key, objectText(change(membersAt(members, key)))));
}
