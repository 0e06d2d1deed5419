import path from "node:path";
import { UsageError } from "../../errors.js";
import { expandHome } from "../../platform/paths.js";
import { isRecord } from "../../protocol/members.js";
import { escapeReferences } from "../expand.js";
import { readSavedText } from "../saved-text.js";
import { readOAuth } from "./common-entry.js";
import { type Dialect, variable } from "./dialect.js";
import type { Draft } from "./draft.js";
import { Fields } from "./fields.js";
import { asInToolNames, globsAfter, type ServerDraft } from "./server-draft.js";
import type { Source } from "./source.js";

type Rule = readonly [glob: string, effect: string | undefined];

/** Version 2 keeps the servers one level down. */
export function isOpencode2(top: Fields): boolean {
  const servers = top.object("mcp").any("servers");
  return isRecord(servers) && typeof servers.type !== "string";
}

export function importOpencode({ file, top }: Source, draft: Draft): void {
  const mcp = top.object("mcp");
  const rules = rulesOf(top, file);
  draft.addAll(isOpencode2(top) ? mcp.object("servers") : mcp, (server) => {
    const { fields } = server;
    server.dialect = dialectFor(server, path.dirname(file));
    if (fields.text("type") === "remote" || fields.has("url")) {
      const url = fields.text("url");
      server.reaches(url, fields.table("headers", server.translate), /\/sse\/?(\?|$)/.test(url ?? ""));
      readOAuth(server, "oauth");
    } else
      server.runs(fields.texts("command") ?? [], fields.table("environment", server.translate), fields.text("cwd"));
    if ([fields.flag("enabled") === false, fields.flag("disabled")].includes(true)) server.disable();
    for (const [glob, effect] of rules) {
      for (const tools of globsAfter(`${asInToolNames(server.sourceName)}_`, glob)) applyRule(server, tools, effect);
    }
  });
  for (const key of ["agent", "agents", "mode"]) {
    const agents = top.object(key);
    for (const name of agents.keys.filter((agent) => rulesOf(agents.object(agent), file).length > 0)) {
      draft.note(`The rules of ${key}.${name} are not carried over. Tools are now named workgate_SERVER__TOOL there.`);
    }
  }
}

function dialectFor(server: ServerDraft, folder: string): Dialect {
  return {
    marks: /\{((?:env|file):[^}]+)\}/g,
    translate(content) {
      if (content.startsWith("env:")) return variable(content.slice("env:".length));
      const file = path.resolve(folder, expandHome(content.slice("file:".length)));
      server.note(`the text of ${file} is copied into its entry, and will not follow that file.`);
      return escapeReferences(readSavedText(file).trim());
    },
  };
}

/** The rules of all three generations, in order. The last one that matches a tool decides. */
function rulesOf(settings: Fields, file: string): Rule[] {
  const tools = settings.object("tools");
  const rules: Rule[] = tools.keys.map((glob) => [glob, tools.flag(glob) ? "allow" : "deny"]);
  // A server's tool is asked about with the resource `*`, so a rule for a narrower one can at most restrict it.
  const add = (glob: string, resource: string, effect: string | undefined): void => {
    if (resource === "*" || effect !== "allow") rules.push([glob, resource === "*" ? effect : `also ${effect}`]);
  };
  if (typeof settings.any("permission") === "string") add("*", "*", settings.text("permission"));
  else {
    const permission = settings.object("permission");
    for (const glob of permission.keys) {
      const value = permission.any(glob);
      const byResource = isRecord(value) ? permission.table(glob, String) : { "*": permission.text(glob) };
      for (const [resource, effect] of Object.entries(byResource)) add(glob, resource, effect);
    }
  }
  for (const item of settings.list("permissions") ?? []) {
    const rule = new Fields(item, `${file}: permissions.`);
    add(rule.text("action") ?? "*", rule.text("resource") ?? "*", rule.text("effect"));
  }
  return rules;
}

/** Our refusals have no exceptions, so where a later rule makes one, the refusal stays. */
function applyRule(server: ServerDraft, tools: string, effect: string | undefined): void {
  if (effect === "also deny") return void server.deny.push(tools);
  if (effect === "also ask") return void server.ask.push(tools);
  if (effect !== "allow" && effect !== "ask" && effect !== "deny") {
    throw new UsageError("a permission for it is none of allow, ask and deny.");
  }
  const outlives = (earlier: string): boolean => tools !== "*" && earlier !== tools;
  server.deny = server.deny.filter(outlives);
  server.ask = server.ask.filter(outlives);
  if (tools === "*") server.only = effect === "deny" ? [] : undefined;
  else if (effect === "deny") server.deny.push(tools);
  else server.only?.push(tools);
  if (effect === "ask") server.ask.push(tools);
  const stricter = effect === "allow" ? [...server.deny, ...server.ask] : effect === "ask" ? server.deny : [];
  if (stricter.some((earlier) => /[*?]/.test(earlier + tools))) {
    server.note(`${tools} cannot be an exception to an earlier rule here. Where they overlap, the stricter one holds.`);
  }
}
