// MCP Apps assume that a page and its tools have a connection to themselves. Behind a gateway they share one.
import type { Downstream } from "../outbound/downstream.js";
import type { Entry, Listing } from "../outbound/listing.js";
import { type Audience, audienceOf, EVERYBODY, PAGE_SCHEME, pagesIn } from "../protocol/apps.js";
import { membersOf } from "../protocol/members.js";
import { looksQualified, qualify } from "./uris.js";

/** The pages that one combination of servers' lists names. */
export class Pages {
  /** The servers that have a page. */
  readonly servers = new Set<Downstream>();
  readonly #namers = new Map<string, Downstream[]>();

  constructor(servers: readonly Downstream[], listings: readonly (Listing | undefined)[]) {
    for (const [index, server] of servers.entries()) {
      const { tools = [], hello } = listings[index] ?? {};
      const marked = tools.filter(mayBeMarked);
      const uris = new Set(marked.flatMap(({ text }) => pagesIn(membersOf(text))));
      for (const uri of uris) this.#namers.set(uri, [...this.namersOf(uri), server]);
      // A page that no tool opens is one of the server's resources, and shows only by the tools that are meant for it.
      const hasOtherPages = hello?.capabilities.resources && marked.some((tool) => !isFor("model", tool));
      if (uris.size > 0 || hasOtherPages) this.servers.add(server);
    }
  }

  /** The servers with a tool that names this page, in their own spelling. */
  namersOf(uri: string): readonly Downstream[] {
    return this.#namers.get(uri) ?? [];
  }

  /** A page keeps its URI unless another server names it too, or it could pass for another server's. */
  exposedUri(server: Downstream, uri: string): string {
    if (!uri.startsWith(PAGE_SCHEME)) return uri;
    const clashes = looksQualified(uri) || this.namersOf(uri).some((namer) => namer !== server);
    return clashes ? qualify(server.config.name, uri) : uri;
  }
}

export function isFor(audience: Audience, tool: Entry | undefined): boolean {
  return (tool && mayBeMarked(tool) ? audienceOf(membersOf(tool.text)) : EVERYBODY).includes(audience);
}

export function opensPage(tool: Entry | undefined): boolean {
  return tool !== undefined && mayBeMarked(tool) && pagesIn(membersOf(tool.text)).length > 0;
}

/** This saves taking thousands of definitions apart. */
function mayBeMarked({ text }: Entry): boolean {
  return text.includes('"ui');
}
