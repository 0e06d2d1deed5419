import type { Downstream } from "../downstream/downstream.js";
import type { Entry, Listing } from "../downstream/listing.js";
import type { Policy } from "../policy/policy.js";
import { allowsToolName } from "../policy/tools.js";
import { member, membersOf, objectText, replacing } from "../protocol/members.js";
import { toolForLegacyAgent } from "../protocol/translate.js";
import { exposedNames, prefixed } from "./names.js";
import type { OwnTool } from "./tools/context.js";

/** Where an exposed name leads: to a server, or to one of the gateway's own tools. */
export type Route = Naming &
  ({ readonly server: Downstream; readonly own: undefined } | { readonly server: undefined; readonly own: OwnTool });

interface Naming {
  /** The server's own spelling. */
  readonly name: string;
  /** What `policy.tools` is matched against. */
  readonly ruleName: string;
  /** Absent for a name that no list contains. */
  readonly entry: Entry | undefined;
}

export type NamedKind = "tools" | "prompts";

/** These run in the sandbox, on a root that is then read-only, or only end what the session started. */
const COMMAND_TOOLS = new Set(["execute_command", "send_input", "close_terminal", "kill_process"]);

/** The names that one combination of servers' lists adds up to. Sessions that see the same lists share one. */
export class View {
  readonly tools: ReadonlyMap<string, Route>;
  readonly prompts: ReadonlyMap<string, Route>;
  private readonly allowed = new WeakMap<Policy, ReadonlyMap<string, Route>>();

  constructor(
    readonly servers: readonly Downstream[],
    /** One for each server. */
    readonly listings: readonly (Listing | undefined)[],
    ownTools: readonly OwnTool[],
    private readonly bare: boolean,
  ) {
    const own = ownTools.map((tool): [string, Route] => [
      tool.name,
      { server: undefined, own: tool, name: tool.name, ruleName: tool.name, entry: undefined },
    ]);
    this.tools = new Map([
      ...own,
      ...this.routes(
        "tools",
        ownTools.map(({ name }) => name),
      ),
    ]);
    this.prompts = new Map(this.routes("prompts", []));
  }

  prefixOf(server: Downstream): string {
    return this.bare ? "" : server.config.prefix;
  }

  toolsUnder(policy: Policy): ReadonlyMap<string, Route> {
    let allowed = this.allowed.get(policy);
    if (!allowed)
      this.allowed.set(policy, (allowed = new Map([...this.tools].filter(([, route]) => allowsTool(policy, route)))));
    return allowed;
  }

  /** A server none of whose tools is allowed serves nothing else either. One that has no tools is judged as `PREFIX__*`. */
  allowsServer(policy: Policy, server: Downstream): boolean {
    const tools = this.listings[this.servers.indexOf(server)]?.tools ?? [];
    if (tools.length === 0) return allowsToolName(policy, prefixed(server.config.prefix, "*"));
    return tools.some((entry) => allowsTool(policy, routeTo(server, entry.name, entry)));
  }

  private routes(kind: NamedKind, reserved: string[]): [string, Route][] {
    const routes = this.servers.flatMap(
      (server, index) => this.listings[index]?.[kind].map((entry) => ({ server, entry })) ?? [],
    );
    const claims = routes.map(({ server, entry }) => ({
      server: server.config.name,
      prefix: this.prefixOf(server),
      name: entry.name,
    }));
    const names = exposedNames(claims, reserved);
    return routes.map(({ server, entry }, index) => [names[index] as string, routeTo(server, entry.name, entry)]);
  }
}

export function routeTo(server: Downstream, name: string, entry?: Entry): Route {
  return { server, own: undefined, name, ruleName: prefixed(server.config.prefix, name), entry };
}

/** Whether the tool is the gateway's own or a bundled server's, and so answers in their result format. */
export function isOurs({ server }: Route): boolean {
  return !server || server.config.launch.kind === "builtin";
}

function allowsTool(policy: Policy, { server, ruleName, name, entry }: Route): boolean {
  if (!allowsToolName(policy, ruleName) || server?.config.onlyTools?.includes(name) === false) return false;
  if (!policy.readOnly || !server || entry?.readOnly) return true;
  return server.config.launch.kind === "builtin" && COMMAND_TOOLS.has(name);
}

/** The entry as an agent sees it: the server's own text, with only the name changed. */
export function exposedText(name: string, { own, entry }: Route, modern: boolean): string {
  if (!entry) return JSON.stringify(own?.describe());
  // Most servers write the name first, which saves taking thousands of definitions apart.
  const start = `{"name":${JSON.stringify(entry.name)}`;
  if (entry.text.startsWith(start) && (modern || !entry.text.includes('"outputSchema"'))) {
    return `{"name":${JSON.stringify(name)}${entry.text.slice(start.length)}`;
  }
  const members = replacing(membersOf(entry.text), member("name", name));
  return objectText(modern ? members : toolForLegacyAgent(members));
}
