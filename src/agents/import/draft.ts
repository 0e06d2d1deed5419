import { UsageError } from "../../errors.js";
import type { PolicySettings } from "../../policy/policy.js";
import { escapeReferences } from "../../config/expand.js";
import { BUILTIN_SERVERS, resolveConfig } from "../../config/load.js";
import type { GatewayConfig } from "../../config/schema.js";
import { Fields } from "./fields.js";
import { asInToolNames, ServerDraft } from "./server-draft.js";

const OWN_TOOLS = ["get_current_directory", "set_current_directory"];
/** A key that we do not know, but which may have held the server back. */
const MAY_RESTRICT = /tool|allow|deny|block|exclu|inclu|sandbox|abled|activ|read.?only|permi|polic|approv/i;
/** A key that we do not know, and without which the server may refuse us. */
const MAY_SIGN_IN = /helper|auth|audience|account/i;

/** The configuration that an import is building, and what the user should know about it. */
export class Draft {
  readonly servers: ServerDraft[] = [];
  /** Entries that start or reach workgate itself. */
  readonly ownEntries: ServerDraft[] = [];
  readonly leftOut: { readonly sourceName: string; readonly reason: string }[] = [];
  /** About the file as a whole. Each server has its own. */
  readonly notes = new Set<string>();
  /** Variables whose value only the agent has, from its user or its keyring, with the agent's own placeholder. */
  readonly inputs = new Map<string, string>();
  exclude: PolicySettings["exclude"];

  readonly note = (text: string): void => void this.notes.add(text);

  /** Reads each member of an object as a server. */
  addAll(members: Fields, read: (server: ServerDraft) => void): void {
    for (const name of members.keys) this.add(name, members.any(name), read, [...members.path, name]);
  }

  /** `read` throws a `UsageError` to leave the server out, with the reason. */
  add(sourceName: string, value: unknown, read: (server: ServerDraft) => void, path: readonly string[] = []): void {
    const name = this.#freeName(sourceName);
    try {
      const server = new ServerDraft(sourceName, name, new Fields(value, "its entry's ", path));
      read(server);
      if (server.isWorkgate) return void this.ownEntries.push(server);
      const { unread } = server.fields;
      if (unread.length > 0) server.note(`these keys are not carried over: ${unread.join(", ")}.`);
      if (unread.some((key) => MAY_RESTRICT.test(key))) server.disable("one of those keys may have restricted it");
      if (unread.some((key) => MAY_SIGN_IN.test(key)))
        server.reasonToStay ??= "workgate cannot sign in to it in that way";
      server.applyRecommendedSettings();
      resolveConfig({ mcpServers: { [name]: { ...server.written, disabled: false } } }, { baseDir: "." });
      if (name !== sourceName) server.note(`it is now named ${name}.`);
      this.servers.push(server);
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      this.leftOut.push({ sourceName, reason: error.message.replace(/\s*\n\s*/g, " ") });
    }
  }

  get allNotes(): string[] {
    return [
      ...this.leftOut.map(({ sourceName, reason }) => `${sourceName} is left out: ${reason}`),
      ...this.ownEntries.map(({ sourceName }) => `${sourceName} is workgate itself, and is skipped.`),
      ...this.servers.flatMap(({ notes }) => notes),
      ...this.notes,
    ];
  }

  /** Disables each server for whose name in the source file `isOff` is true. */
  disable(isOff: (sourceName: string) => boolean, why: string): void {
    for (const server of this.servers) if (isOff(server.sourceName)) server.disable(why);
  }

  /** A hook that names a server would stop running if the server moved, since its tools would get other names. */
  keepHookedServers(settings: Fields, where: string, toolPrefixOf: (name: string) => string): void {
    const hooks = JSON.stringify(settings.any("hooks") ?? "");
    for (const server of this.servers) {
      const prefix = toolPrefixOf(asInToolNames(server.sourceName));
      const isNamed = new RegExp(`\\b${prefix}(?![A-Za-z0-9-])`).test(hooks);
      if (!isNamed && !hooks.includes(`"server":${JSON.stringify(server.sourceName)}`)) continue;
      server.reasonToStay ??= `a hook in ${where} names it. Change that to ${toolPrefixOf("workgate")} and the tool's new name, ${server.name}__TOOL, and run this again`;
    }
  }

  /** A name that is safe as a prefix and in a glob. */
  #freeName(sourceName: string): string {
    const plain = sourceName.replace(/[^A-Za-z0-9-]+/g, (run) => (run.includes("_") ? "_" : "-"));
    const base = plain.replace(/^[-_]+|[-_]+$/g, "") || "server";
    let name = base;
    for (let number = 2; this.servers.some((server) => server.name === name); number++) name = `${base}-${number}`;
    return name;
  }

  toConfig(): GatewayConfig {
    const namesServers = this.servers.length + this.leftOut.length > 0;
    if (!namesServers) this.note("The file names no servers, so the built-in developer and memory are set up.");
    const rules = (namesOf: (server: ServerDraft) => readonly string[]): string[] => [
      ...new Set(this.servers.flatMap((server) => rulesFor(server.name, namesOf(server)))),
    ];
    const deny = rules((server) => server.deny);
    const ask = rules((server) => server.ask);
    const allow = this.servers.some(({ only }) => only) && [...OWN_TOOLS, ...rules(({ only }) => only ?? ["*"])];
    if (allow) this.note("policy.tools.allow lists all that may be used, so add any new server to it as NAME__*.");
    if (ask.length > 0) this.note("Calls in policy.tools.ask need an agent that offers elicitation, or `connect`.");
    const tools = { ...(allow && { allow }), ...(deny.length > 0 && { deny }), ...(ask.length > 0 && { ask }) };
    const policy = { ...(Object.keys(tools).length > 0 && { tools }), ...(this.exclude && { exclude: this.exclude }) };
    const imported = Object.fromEntries(this.servers.map(({ name, written }) => [name, written]));
    return {
      mcpServers: namesServers ? imported : BUILTIN_SERVERS,
      ...(Object.keys(policy).length > 0 && { policy }),
    };
  }
}

/** The policy's names for some of a server's tools. */
export function rulesFor(prefix: string, tools: readonly string[]): string[] {
  return tools.map((tool) => `${prefix}__${escapeReferences(tool)}`);
}
