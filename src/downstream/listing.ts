import { digestOf } from "../digest.js";
import { Failure } from "../errors.js";
import { scan } from "../protocol/json.js";
import {
  isRecord,
  member,
  memberNamed,
  membersAt,
  membersOf,
  objectText,
  rawMember,
  replacing,
  stringAt,
} from "../protocol/members.js";
import { errorCodeOf, METHOD_NOT_FOUND, rpcErrorOf } from "../protocol/message.js";
import { WORKING_DIR_KEY } from "../protocol/params.js";
import type { Log } from "../telemetry/log.js";
import type { Hello, Link } from "./link.js";

/** A tool, prompt, resource or template, as its server wrote it. */
export interface Entry {
  /** The name, URI or URI template. */
  readonly name: string;
  readonly text: string;
  readonly readOnly?: true;
}

/** All that a server says of itself that needs no directory. */
export interface Listing {
  readonly hello: Hello;
  readonly tools: readonly Entry[];
  readonly prompts: readonly Entry[];
  readonly digests: { readonly tools: string; readonly prompts: string };
}

export interface Resources {
  readonly resources: readonly Entry[];
  readonly templates: readonly Entry[];
}

const MOST_PAGES = 10_000;
const MOST_ENTRIES = 100_000;
const MOST_CHARACTERS = 64 << 20;
/** Definitions are compared and stored by code that recurses, here and in agents. */
export const DEEPEST_DEFINITION = 500;

export async function readListing(link: Link, server: string, log: Log): Promise<Listing> {
  const { hello } = link;
  const [offered, prompts] = await Promise.all([
    hello.capabilities.tools ? readList(link, "tools/list", "tools", "name") : [],
    hello.capabilities.prompts ? readList(link, "prompts/list", "prompts", "name").catch(() => []) : [],
  ]);
  const tools = offered.filter(({ name, text }) => {
    const fault = link.faultOfTool(text);
    if (fault !== undefined)
      log.warn("A tool's definition is invalid, so it is left out", { server, tool: name, fault });
    return fault === undefined;
  });
  return listingOf(hello, tools.map(withInputType), prompts);
}

/** The SDK's clients refuse a whole list for one input schema with no type, which would take every other server's tools too. */
function withInputType(tool: Entry): Entry {
  if (tool.text.includes('"inputSchema":{"type":')) return tool;
  const members = membersOf(tool.text);
  const schema = membersAt(members, "inputSchema");
  if (memberNamed(schema, "type")) return tool;
  const typed = rawMember("inputSchema", objectText([member("type", "object"), ...schema]));
  return { ...tool, text: objectText(replacing(members, typed)) };
}

export function listingOf(hello: Hello, tools: readonly Entry[], prompts: readonly Entry[]): Listing {
  return { hello, tools, prompts, digests: { tools: digestOf(tools), prompts: digestOf(prompts) } };
}

/** Whether the server declares that it takes its directory from each call's `_meta`. */
export function readsDirectory(listing: Listing | undefined): boolean {
  const experimental = listing?.hello.capabilities.experimental;
  return isRecord(experimental) && WORKING_DIR_KEY in experimental;
}

export function sameListing(one: Listing | undefined, other: Listing): one is Listing {
  if (one?.digests.tools !== other.digests.tools || one.digests.prompts !== other.digests.prompts) return false;
  return JSON.stringify(one.hello) === JSON.stringify(other.hello);
}

export async function readResources(link: Link): Promise<Resources> {
  if (!link.hello.capabilities.resources) return { resources: [], templates: [] };
  const [resources, templates] = await Promise.all([
    readList(link, "resources/list", "resources", "uri"),
    readList(link, "resources/templates/list", "resourceTemplates", "uriTemplate").catch(() => []),
  ]);
  return { resources, templates };
}

/** Follows every page. Nameless, repeated or absurdly deep entries, and a cursor that comes round again, are passed over. */
async function readList(link: Link, method: string, field: string, nameKey: string): Promise<Entry[]> {
  const entries = new Map<string, Entry>();
  const cursors = new Set<string | undefined>();
  let cursor: string | undefined;
  let characters = 0;
  do {
    cursors.add(cursor);
    const page = await link.request({ method, params: cursor === undefined ? [] : [member("cursor", cursor)] });
    if (errorCodeOf(page) === METHOD_NOT_FOUND) break;
    if (page.kind === "error")
      throw new Failure("server_unavailable", `The server's ${method} failed: ${rpcErrorOf(page).message}`);
    const before = entries.size;
    const elements = scan(memberNamed(page.members, field)?.text ?? "[]").elements ?? [];
    for (const text of elements) {
      const { members = [], depth } = scan(text);
      if (depth > DEEPEST_DEFINITION) continue;
      const name = stringAt(members, nameKey);
      const readOnly = memberNamed(membersAt(members, "annotations"), "readOnlyHint")?.text === "true";
      if (name && !entries.has(name)) entries.set(name, readOnly ? { name, text, readOnly } : { name, text });
    }
    if (elements.length > 0 && entries.size === before) break;
    characters += page.text.length;
    cursor = stringAt(page.members, "nextCursor");
  } while (
    !cursors.has(cursor) &&
    cursors.size < MOST_PAGES &&
    entries.size < MOST_ENTRIES &&
    characters < MOST_CHARACTERS
  );
  return [...entries.values()];
}
