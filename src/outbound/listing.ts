import type { ServerConfig } from "../config/config.js";
import { digestOf } from "../digest.js";
import { Failure } from "../errors.js";
import { scan } from "../protocol/json.js";
import { isRecord, member, memberNamed, membersAt, membersOf, stringAt } from "../protocol/members.js";
import { errorCodeOf, METHOD_NOT_FOUND, rpcErrorOf } from "../protocol/message.js";
import { faultOfMarks } from "../protocol/param-headers.js";
import { WORKING_DIR_KEY } from "../protocol/params.js";
import type { Log } from "../telemetry/log.js";
import { SessionLost } from "./channel.js";
import { type DefinitionFault, FaultList, logFaults } from "./definitions/faults.js";
import { type DefinitionKind, vet } from "./definitions/vet.js";
import type { Hello, Link } from "./link.js";

/** A tool, prompt, resource or template, as its server wrote it but for any repairs. */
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
  readonly faults?: readonly DefinitionFault[] | undefined;
}

export interface Resources {
  readonly resources: readonly Entry[];
  readonly templates: readonly Entry[];
  readonly faults: readonly DefinitionFault[];
}

interface List {
  readonly entries: readonly Entry[];
  readonly faults: readonly DefinitionFault[];
}

const MAX_PAGES = 10_000;
const MAX_ENTRIES = 100_000;
const MAX_CHARACTERS = 64 << 20;
/** Definitions are compared and stored by code that recurses, here and in agents. */
export const MAX_DEPTH = 500;

const LISTS = {
  tool: { method: "tools/list", field: "tools", nameKey: "name" },
  prompt: { method: "prompts/list", field: "prompts", nameKey: "name" },
  resource: { method: "resources/list", field: "resources", nameKey: "uri" },
  template: { method: "resources/templates/list", field: "resourceTemplates", nameKey: "uriTemplate" },
};
const NOTHING: List = { entries: [], faults: [] };

/** Prompts that cannot be listed must not hide the tools, so `promptsFailed` gives what stands in for them. */
export async function readListing(
  link: Link,
  { name, launch }: ServerConfig,
  log: Log,
  promptsFailed: () => readonly Entry[],
): Promise<Listing> {
  const { hello } = link;
  const standIn = (error: unknown): List => {
    // Without tools, no other request here would find out that the session is lost.
    if (error instanceof SessionLost && !hello.capabilities.tools) throw error;
    return { entries: promptsFailed(), faults: [] };
  };
  const sendsHeaders = hello.era === "modern" && launch.kind === "http";
  const [tools, prompts] = await Promise.all([
    hello.capabilities.tools ? readList(link, "tool", sendsHeaders ? faultOfMarks : undefined) : NOTHING,
    hello.capabilities.prompts ? readList(link, "prompt").catch(standIn) : NOTHING,
  ]);
  const faults = [...tools.faults, ...prompts.faults];
  logFaults(log, name, faults);
  return { ...listingOf(hello, tools.entries, prompts.entries), faults };
}

export function entryOf(name: string, text: string): Entry {
  const readOnly = memberNamed(membersAt(membersOf(text), "annotations"), "readOnlyHint")?.text === "true";
  return readOnly ? { name, text, readOnly } : { name, text };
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
  return JSON.stringify([one.hello, one.faults ?? []]) === JSON.stringify([other.hello, other.faults ?? []]);
}

export async function readResources(link: Link, { name }: ServerConfig, log: Log): Promise<Resources> {
  if (!link.hello.capabilities.resources) return { resources: [], templates: [], faults: [] };
  const [resources, templates] = await Promise.all([
    readList(link, "resource"),
    readList(link, "template").catch(() => NOTHING),
  ]);
  const faults = [...resources.faults, ...templates.faults];
  logFaults(log, name, faults);
  return { resources: resources.entries, templates: templates.entries, faults };
}

/** Gives only what every client will take. `faultOf` may find a further reason to withhold an entry. */
async function readList(
  link: Link,
  kind: DefinitionKind,
  faultOf?: (text: string) => string | undefined,
): Promise<List> {
  const faults = new FaultList(kind);
  const entries: Entry[] = [];
  for (const [name, given] of await readPages(link, kind, faults)) {
    const { text, notes } = await vet(kind, given);
    const fault = text === undefined ? notes[0] : faultOf?.(text);
    if (fault !== undefined) faults.add(name, "withheld", fault);
    else if (text !== undefined) entries.push(entryOf(name, text));
    if (fault === undefined && notes.length > 0) faults.add(name, "repaired", notes.join("; "));
  }
  return { entries, faults: faults.all };
}

/** Each entry's text by its name. A repeated entry, and a cursor that comes round again, are passed over. */
async function readPages(link: Link, kind: DefinitionKind, faults: FaultList): Promise<Map<string, string>> {
  const { method, field, nameKey } = LISTS[kind];
  const entries = new Map<string, string>();
  const cursors = new Set<string | undefined>();
  let cursor: string | undefined;
  let characters = 0;
  let place = 0;
  do {
    cursors.add(cursor);
    const page = await link.request({ method, params: cursor === undefined ? [] : [member("cursor", cursor)] });
    if (errorCodeOf(page) === METHOD_NOT_FOUND) break;
    if (page.kind === "error")
      throw new Failure("server_unavailable", `The server's ${method} failed: ${rpcErrorOf(page).message}`);
    const elements = scan(memberNamed(page.members, field)?.text ?? "[]").elements ?? [];
    let repeats = 0;
    for (const text of elements) {
      const { members = [], depth } = scan(text);
      const name = stringAt(members, nameKey);
      place++;
      if (!name) faults.add(`#${place}`, "withheld", `it has no ${nameKey}`);
      else if (depth > MAX_DEPTH) faults.add(name, "withheld", `it is nested over ${MAX_DEPTH} levels deep`);
      else if (entries.has(name)) repeats++;
      else entries.set(name, text);
    }
    if (repeats > 0 && repeats === elements.length) break;
    characters += page.text.length;
    cursor = stringAt(page.members, "nextCursor");
  } while (!cursors.has(cursor) && cursors.size < MAX_PAGES && place < MAX_ENTRIES && characters < MAX_CHARACTERS);
  return entries;
}
