import type { Downstream } from "../outbound/downstream.js";
import type { Entry, Listing } from "../outbound/listing.js";
import type { Policy } from "../policy/policy.js";
import { allowsToolName, READ_CUT_RESULT } from "../policy/tools.js";
import { withPagesRenamed } from "../protocol/apps.js";
import { member, membersOf, objectText, replacing } from "../protocol/members.js";
import { asPlainCall, toolForLegacyAgent } from "../protocol/translate.js";
import { exposedNames, prefixed } from "./names.js";
import { isFor, opensPage, Pages } from "./pages.js";

/** Where an exposed name leads. */
export interface Route {
  readonly server: Downstream;
  /** The server's own spelling. */
  readonly name: string;
  /** What `policy.tools` is matched against. */
  readonly ruleName: string;
  /** Absent for a name that no list contains. */
  readonly entry: Entry | undefined;
}

export type NamedKind = "tools" | "prompts";

/** The names that one combination of servers' lists adds up to. Sessions that see the same lists share one. */
export class ToolTable {
  readonly tools: ReadonlyMap<string, Route>;
  readonly prompts: ReadonlyMap<string, Route>;
  private readonly allowed = new WeakMap<Policy, ReadonlyMap<string, Route>>();
  #pages: Pages | undefined;
  #ownNames: Map<string, string[]> | undefined;

  constructor(
    readonly servers: readonly Downstream[],
    /** One for each server. */
    readonly listings: readonly (Listing | undefined)[],
    readonly passthrough: boolean,
  ) {
    this.tools = new Map(this.routes("tools"));
    this.prompts = new Map(this.routes("prompts"));
  }

  get pages(): Pages {
    return (this.#pages ??= new Pages(this.servers, this.listings));
  }

  /** The exposed names that each own name of a tool may stand for, among the servers that have a page. */
  get ownNames(): ReadonlyMap<string, readonly string[]> {
    if (this.#ownNames) return this.#ownNames;
    const names = new Map<string, string[]>();
    for (const [exposed, { server, name }] of this.tools)
      if (this.pages.servers.has(server) && !this.tools.has(name))
        names.set(name, [...(names.get(name) ?? []), exposed]);
    return (this.#ownNames = names);
  }

  /** Those of an own name's `exposedNames` that a page in this session could mean. */
  rivalsUnder(policy: Policy, exposedNames: readonly string[]): string[] {
    return exposedNames.filter((name) => this.allowsServer(policy, (this.tools.get(name) as Route).server));
  }

  /** Where a page's call by an own name leads. Nothing tells whose page it is, so only one tool may have that name. */
  pageRoute(policy: Policy, exposedNames: readonly string[]): Route | undefined {
    const [only, rival] = this.rivalsUnder(policy, exposedNames);
    const route = only === undefined || rival !== undefined ? undefined : this.toolsUnder(policy).get(only);
    return route && isFor("app", route.entry) ? route : undefined;
  }

  /** A server's page, as agents know it. */
  exposedUri(server: Downstream, uri: string): string {
    return this.passthrough ? uri : this.pages.exposedUri(server, uri);
  }

  /** The entry as an agent sees it: the server's own text, with only its name and its page's changed. */
  exposedText(name: string, { server, entry }: Route, modern: boolean): string {
    const text = asPlainCall(entry?.text ?? "{}");
    // Most servers write the name first, which saves taking thousands of definitions apart.
    const start = `{"name":${JSON.stringify(entry?.name)}`;
    if (text.startsWith(start) && (modern || !text.includes('"outputSchema"')) && !opensPage(entry))
      return `{"name":${JSON.stringify(name)}${text.slice(start.length)}`;
    const named = replacing(membersOf(text), member("name", name));
    const members = withPagesRenamed(named, (uri) => this.exposedUri(server, uri));
    return objectText(modern ? members : toolForLegacyAgent(members));
  }

  prefixOf(server: Downstream): string {
    return this.passthrough ? "" : server.config.prefix;
  }

  allowedRoute(policy: Policy, kind: NamedKind, name: string): Route | undefined {
    if (kind === "tools") return this.toolsUnder(policy).get(name);
    const route = this.prompts.get(name);
    return route && this.allowsServer(policy, route.server) ? route : undefined;
  }

  toolsUnder(policy: Policy): ReadonlyMap<string, Route> {
    let allowed = this.allowed.get(policy);
    if (!allowed)
      this.allowed.set(policy, (allowed = new Map([...this.tools].filter(([, route]) => allowsTool(policy, route)))));
    return allowed;
  }

  promptsUnder(policy: Policy): [string, Route][] {
    const allowed = new Set(this.servers.filter((server) => this.allowsServer(policy, server)));
    return [...this.prompts].filter(([, { server }]) => allowed.has(server));
  }

  /** A server none of whose tools is allowed serves nothing else either. One that has no tools is judged as `PREFIX__*`. */
  allowsServer(policy: Policy, server: Downstream): boolean {
    const tools = this.listings[this.servers.indexOf(server)]?.tools ?? [];
    if (tools.length === 0) return allowsToolName(policy, prefixed(server.config.prefix, "*"));
    return tools.some((entry) => allowsTool(policy, routeTo(server, entry.name, entry)));
  }

  /** The gateway's own tools always keep their names. */
  private routes(kind: NamedKind): [string, Route][] {
    const all = this.servers.flatMap(
      (server, index) => this.listings[index]?.[kind].map((entry) => routeTo(server, entry.name, entry)) ?? [],
    );
    const own = all.filter(({ server }) => server.config.internal);
    const others = all.filter(({ server }) => !server.config.internal);
    const reserved = own.map(({ name }) => name);
    const claims = others.map(({ server, name }) => ({
      server: server.config.name,
      prefix: this.prefixOf(server),
      name,
    }));
    const names = [...reserved, ...exposedNames(claims, reserved)];
    return [...own, ...others].map((route, index) => [names[index] ?? route.name, route]);
  }
}

export function routeTo(server: Downstream, name: string, entry?: Entry): Route {
  return { server, name, ruleName: prefixed(server.config.prefix, name), entry };
}

function allowsTool(policy: Policy, { server, ruleName, name, entry }: Route): boolean {
  if (server.config.internal && name === READ_CUT_RESULT && policy.resultBytes === undefined) return false;
  if (!allowsToolName(policy, ruleName) || server.config.onlyTools?.includes(name) === false) return false;
  return !policy.readOnly || entry?.readOnly === true || server.driver.keepsReadOnly(name);
}
