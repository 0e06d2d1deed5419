import fs from "node:fs";
import path from "node:path";
import { escapeReferences } from "../config/expand.js";
import { readSavedText } from "../config/saved-text.js";
import { DEFAULT_TIMEOUT_SECONDS } from "../config/server.js";
import { UsageError } from "../errors.js";
import { configHome, expandHome } from "../platform/paths.js";
import { isRecord } from "../protocol/members.js";
import type { Agent, Setting } from "./agent.js";
import { commandEntry } from "./entry-spec.js";
import { readOAuth } from "./import/oauth.js";
import { type Dialect, variable } from "./import/dialect.js";
import type { Draft } from "./import/draft.js";
import { Fields } from "./import/fields.js";
import { asInToolNames, globsAfter, type ServerDraft } from "./import/server-draft.js";
import type { Source } from "./import/source.js";

type Rule = readonly [glob: string, effect: string | undefined];

/** opencode merges these, and the first has the last word. */
const USER_FILES = ["opencode.jsonc", "opencode.json", "config.json"];

export const opencode: Agent = {
  id: "opencode",
  title: "opencode",
  userFiles() {
    const folder = path.join(configHome(), "opencode");
    const [main, ...others] = USER_FILES.map((name) => path.join(folder, name)).filter((file) => fs.existsSync(file));
    return [main ?? path.join(folder, "opencode.json"), ...others];
  },
  projectFiles: ["opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"],
  otherFiles: () => (process.env.OPENCODE_CONFIG ? [path.resolve(process.env.OPENCODE_CONFIG)] : []),
  importServers,
  importUserFiles(sources, draft) {
    const [main] = sources;
    const settings = sources.map(({ top }) => Object.fromEntries(top.keys.map((key) => [key, top.any(key)])));
    importServers({ ...main, top: new Fields(settings.reduceRight(merged, {}), `${main.file}: `) }, draft, true);
  },
  serversPath: ({ top }) => (isOpencode2(top) ? ["mcp", "servers"] : ["mcp"]),
  entry(spec, { top }) {
    const timeout = spec.timeoutSeconds * 1000;
    const { command, args, env } = commandEntry(spec, (name) => `{env:${name}}`);
    return {
      type: "local",
      command: [command, ...args],
      environment: env,
      // Version 1 also reads the newer form, but only where the two are equal.
      timeout: isOpencode2(top) ? { catalog: timeout, execution: timeout } : timeout,
    };
  },
  inheritEnv: ["*"],
  exclusiveSettings: ({ main }) => denials(main),
  notes({ main: { file, top } }) {
    const permission = top.any("permission");
    const rules = { ...(isRecord(permission) ? permission : { "*": permission }) };
    const deniesAll = rules["*"] === "deny" || top.object("tools").any("*") === false;
    const hasException = [...Object.keys(rules), ...top.object("tools").keys].some((key) => key.startsWith("workgate"));
    return deniesAll && !hasException
      ? [`${file} refuses every tool that it does not name. Add "workgate_*": "allow" to its permission.`]
      : [];
  },
};

function merged(earlier: unknown, later: unknown): unknown {
  if (!isRecord(earlier) || !isRecord(later)) return later;
  return {
    ...earlier,
    ...Object.fromEntries(Object.entries(later).map(([key, value]) => [key, merged(earlier[key], value)])),
  };
}

/** The permission `edit` covers every tool that changes files. */
function denials({ file, top }: Source): Setting[] {
  if (top.has("permissions")) {
    return ["bash", "shell", "edit"].map((action) => ({
      file,
      path: ["permissions"],
      item: { action, resource: "*", effect: "deny" },
    }));
  }
  const permission = top.any("permission");
  if (typeof permission === "string") {
    return [{ file, path: ["permission"], value: { "*": permission, bash: "deny", edit: "deny" } }];
  }
  const { keys } = top.object("permission");
  return ["bash", "edit"].flatMap((tool) => {
    const denial = { file, path: ["permission", tool], value: "deny" };
    // The last rule that matches decides, so one that stands before `*` is written again at the end.
    return keys.includes(tool) && keys.indexOf(tool) < keys.indexOf("*")
      ? [{ ...denial, value: undefined }, denial]
      : [denial];
  });
}

/** Version 2 keeps the servers one level down. */
function isOpencode2(top: Fields): boolean {
  const servers = top.object("mcp").any("servers");
  return isRecord(servers) && typeof servers.type !== "string";
}

function serversIn(top: Fields): Fields {
  return isOpencode2(top) ? top.object("mcp").object("servers") : top.object("mcp");
}

export function isOpencodeFile({ file, top }: Source): boolean {
  if (/opencode/i.test(path.basename(file)) || top.text("$schema")?.includes("opencode")) return true;
  const servers = serversIn(top);
  const entries = servers.keys.map((key) => servers.any(key));
  return entries.some((entry) => isRecord(entry) && (entry.type === "remote" || Array.isArray(entry.command)));
}

/** With `agentStillAsks`, opencode keeps its rule to ask before every tool, and workgate need not ask a second time. */
function importServers({ file, top }: Source, draft: Draft, agentStillAsks = false): void {
  const rules = rulesOf(top, file).map(
    ([glob, effect]): Rule => [glob, agentStillAsks && glob === "*" && effect === "ask" ? "allow" : effect],
  );
  draft.addAll(serversIn(top), (server) => {
    const { fields } = server;
    server.dialect = dialectFor(server, path.dirname(file));
    if (fields.text("type") === "remote" || fields.has("url")) {
      server.setUrl(fields.text("url"), fields.table("headers", server.translate));
      readOAuth(server, "http://127.0.0.1:19876/mcp/oauth/callback");
    } else
      server.setCommand(
        fields.texts("command") ?? [],
        fields.table("environment", server.translate),
        fields.text("cwd"),
      );
    const timeout = isRecord(fields.any("timeout"))
      ? fields.object("timeout").number("execution", 1000)
      : fields.number("timeout", 1000);
    // Older versions limit only the listing of tools with it, so a short one says nothing about calls.
    if (timeout !== undefined && timeout > DEFAULT_TIMEOUT_SECONDS) server.entry.timeoutSeconds = timeout;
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

/** The policy's `deny` has no exceptions, so a tool stays denied even if a later rule would allow it. */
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
