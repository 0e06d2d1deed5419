import { UsageError } from "../../errors.js";
import type { PolicySettings } from "../../policy/policy.js";
import { escapeReferences } from "../expand.js";
import { BUNDLED_SERVERS, resolveConfig } from "../load.js";
import type { GatewayConfig } from "../schema.js";
import { Fields } from "./fields.js";
import { ServerDraft } from "./server-draft.js";

const OWN_TOOLS = ["get_current_directory", "set_current_directory"];
/** A key that we do not know, but which may have held the server back. */
const MAY_RESTRICT = /tool|allow|deny|block|exclu|inclu|sandbox|abled|activ|read.?only|permi|polic|approv/i;

/** The configuration that an import is building, and what the user should know about it. */
export class Draft {
  readonly servers: ServerDraft[] = [];
  readonly notes = new Set<string>();
  /** Variables that stand for a value which the agent asks its user for, with the agent's own placeholder. */
  readonly inputs = new Map<string, string>();
  exclude: PolicySettings["exclude"];
  #namesServers = false;

  readonly note = (text: string): void => void this.notes.add(text);

  /** Reads each member of an object as a server. */
  addAll(members: Fields, read: (server: ServerDraft) => void): void {
    for (const name of members.keys) this.add(name, members.any(name), read);
  }

  /** `read` throws a `UsageError` to leave the server out, with the reason. */
  add(sourceName: string, value: unknown, read: (server: ServerDraft) => void): void {
    const notes: string[] = [];
    const name = this.#freeName(sourceName);
    try {
      const server = new ServerDraft(sourceName, name, new Fields(value, "its entry's "), (text) => notes.push(text));
      read(server);
      if (server.isWorkgate) return this.note(`${sourceName} is workgate itself, and is skipped.`);
      const { unread } = server.fields;
      if (unread.length > 0) server.note(`these keys are not carried over: ${unread.join(", ")}.`);
      if (unread.some((key) => MAY_RESTRICT.test(key))) server.disable("one of those keys may have restricted it");
      resolveConfig({ mcpServers: { [name]: { ...server.written, disabled: false } } }, { baseDir: "." });
      if (name !== sourceName) notes.push(`it is now named ${name}.`);
      for (const text of notes) this.note(`${sourceName}: ${text}`);
      server.note = (text) => this.note(`${sourceName}: ${text}`);
      this.servers.push(server);
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      this.note(`${sourceName} is left out: ${error.message.replace(/\s*\n\s*/g, " ")}`);
    }
    this.#namesServers = true;
  }

  /** Disables the servers of which `isOff` holds. It is given the source's name for each. */
  disable(isOff: (sourceName: string) => boolean, why: string): void {
    for (const server of this.servers) if (isOff(server.sourceName)) server.disable(why);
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
    if (!this.#namesServers) this.note("The file names no servers, so the bundled developer and memory are set up.");
    const rules = (namesOf: (server: ServerDraft) => readonly string[]): string[] => [
      ...new Set(this.servers.flatMap((server) => namesOf(server).map((tool) => ruleFor(server, tool)))),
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
      mcpServers: this.#namesServers ? imported : BUNDLED_SERVERS,
      ...(Object.keys(policy).length > 0 && { policy }),
    };
  }
}

function ruleFor(server: ServerDraft, tool: string): string {
  return `${server.name}__${escapeReferences(tool)}`;
}
