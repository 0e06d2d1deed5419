import path from "node:path";
import { referenceTo } from "../config/expand.js";
import { UsageError } from "../errors.js";
import { gooseConfigHome } from "../platform/applications.js";
import { isRecord } from "../protocol/members.js";
import { type Agent, type Context, hasBuiltin, type Setting } from "./agent.js";
import { SHELL_LIKE } from "./import/dialect.js";
import type { Draft } from "./import/draft.js";
import { Fields } from "./import/fields.js";
import { setOAuth } from "./import/oauth.js";
import { globsAfter, type ServerDraft } from "./import/server-draft.js";
import { readCompanion, type Source } from "./import/source.js";

const READING = ["read_file", "list_directory", "get_file_info"];
const EDITING = ["replace_in_file", "insert_lines", "delete_lines"];
/** Our developer server's tools that do the work of each of Goose's. */
const DEVELOPER_TOOLS = new Map([
  ["shell", ["execute_command", "read_output", "send_input", "list_terminals", "close_terminal"]],
  ["text_editor", [...READING, ...EDITING, "write_file"]],
  ["read", READING],
  ["edit", EDITING],
  ["write", ["write_file"]],
  ["tree", ["list_directory"]],
]);

/**
 * Goose turns its developer on unless a complete entry says otherwise. Its model can turn on any extension that is off,
 * so the entry also leaves it no tools. An empty list would mean all of them.
 */
export const DEVELOPER_OFF = { enabled: false, type: "platform", name: "developer", available_tools: ["none"] };

export const goose: Agent = {
  id: "goose",
  title: "Goose",
  userFiles: () => [path.resolve(configFolder(), "config.yaml")],
  projectFiles: [],
  importServers,
  serversPath: () => ["extensions"],
  entry: (spec, { top }) => ({
    enabled: true,
    name: "workgate",
    type: "stdio",
    cmd: spec.command,
    args: spec.args,
    envs: spec.env,
    env_keys: spec.variables.map(({ name }) => name),
    // Goose ends a call at this timeout whatever its progress, and its own developer's may have been raised.
    timeout: Math.max(spec.timeoutSeconds, developerTimeout(top.any("extensions"))),
  }),
  inheritEnv: ["*"],
  settings: (context) => [
    ...(hasBuiltin(context.config, "developer") ? turnOff(context, "developer") : []),
    ...(hasBuiltin(context.config, "memory") ? turnOff(context, "memory") : []),
  ],
  exclusiveSettings: (context) => [
    ...turnOff(context, "developer"),
    // It runs scripts.
    ...turnOff(context, "computercontroller"),
    narrowExtensionManager(context),
  ],
  ownTools: ({ config }) =>
    hasBuiltin(config, "developer")
      ? "Goose's own developer is off and has no tools, since workgate's stands in for it. The model can still turn on Goose's other extensions."
      : undefined,
};

function configFolder(): string {
  return process.env.GOOSE_PATH_ROOT ? path.join(process.env.GOOSE_PATH_ROOT, "config") : gooseConfigHome();
}

function developerTimeout(extensions: unknown): number {
  return (isRecord(extensions) && isRecord(extensions.developer) && Number(extensions.developer.timeout)) || 0;
}

function turnOff({ main: { file, top } }: Context, name: string): Setting[] {
  const extensions = top.any("extensions");
  const entry = isRecord(extensions) ? extensions[name] : undefined;
  if (isRecord(entry) && (entry.type === "builtin" || entry.type === "platform") && entry.name) {
    const keys = name === "developer" ? (["enabled", "available_tools"] as const) : (["enabled"] as const);
    return keys.map((key) => ({ file, path: ["extensions", name, key], value: DEVELOPER_OFF[key] }));
  }
  // Goose puts its own developer, turned on, in place of any other entry of that name.
  return name === "developer" ? [{ file, path: ["extensions", name], value: DEVELOPER_OFF }] : [];
}

/** With all its tools, the Extension Manager lets the model turn on any extension that is off. */
function narrowExtensionManager({ main: { file, top } }: Context): Setting {
  const keys = ["extensions", "extensionmanager"];
  const entry = top.object("extensions").object("extensionmanager");
  const listed = (entry.texts("available_tools") ?? []).filter((tool) => tool !== "manage_extensions");
  const tools = listed.length > 0 ? listed : ["list_resources", "read_resource"];
  if (entry.keys.length > 0) return { file, path: [...keys, "available_tools"], value: tools };
  return {
    file,
    path: keys,
    value: { enabled: true, type: "platform", name: "Extension Manager", available_tools: tools },
  };
}

function importServers({ file, top }: Source, draft: Draft): void {
  const extensions = top.any("extensions");
  const read = (server: ServerDraft): void => readExtension(server, draft);
  // A recipe has a list where config.yaml has a map.
  if (Array.isArray(extensions)) {
    for (const item of extensions) {
      draft.add(new Fields(item, `${file}: extensions.`).text("name") ?? "", item, read);
    }
  } else draft.addAll(top.object("extensions"), read);

  const permissions = readCompanion(path.join(path.dirname(file), "permission.yaml"), draft.note).object("user");
  for (const server of draft.servers) {
    const toolsIn = (key: string): string[] =>
      (permissions.texts(key) ?? []).flatMap((tool) => restrictedBy(tool, server));
    server.deny.push(...toolsIn("never_allow"));
    server.ask.push(...toolsIn("ask_before"));
  }
}

function readExtension(server: ServerDraft, draft: Draft): void {
  const { fields, entry } = server;
  const type = fields.text("type")?.toLowerCase();
  const timeoutSeconds = fields.number("timeout");
  const envs = fields.table("envs", server.translate);
  // Goose keeps these in its keyring, and hands them to workgate when the entry for workgate names them.
  const secrets = (fields.texts("env_keys") ?? []).map((name) => [name, referenceTo(name)] as const);
  for (const [name] of secrets) draft.inputs.set(name, name);
  const env = { ...envs, ...Object.fromEntries(secrets) };
  if (type === "stdio")
    server.setCommand([fields.text("cmd"), ...(fields.texts("args") ?? [])], env, fields.text("cwd"));
  else if (type === "streamable_http" || type === "sse") {
    const values = new Map(Object.entries(env));
    server.dialect = { marks: SHELL_LIKE.marks, translate: (name) => values.get(name.trim()) };
    server.setUrl(fields.text("uri"), fields.table("headers", server.translate));
    readClient(server, values, draft);
    if (fields.has("socket")) server.disable("Goose reached it through a Unix socket");
  } else if (type === "inline_python") {
    const packages = ["mcp", ...(fields.texts("dependencies") ?? [])].flatMap((name) => ["--with", name]);
    server.setCommand(["uvx", ...packages, "python", "-c", fields.text("code")], env);
  } else entry.builtin = builtinFor(server, type);
  if (entry.builtin === undefined) entry.timeoutSeconds = timeoutSeconds;

  if (fields.flag("enabled") === false) server.disable();
  const available = fields.texts("available_tools") ?? [];
  const isDeveloper = entry.builtin === "developer";
  // This list is workgate's own way to turn it off, and stays when the user switches it on in Goose.
  if (isDeveloper && available.join() === DEVELOPER_OFF.available_tools.join()) server.disable();
  // An empty list means all.
  if (available.length > 0) {
    server.allowOnly(isDeveloper ? available.flatMap((tool) => DEVELOPER_TOOLS.get(tool) ?? []) : available);
  }
  const unmatched = isDeveloper ? available.filter((tool) => !DEVELOPER_TOOLS.has(tool)) : [];
  if (unmatched.length > 0) server.note(`workgate has nothing in place of ${unmatched.join(", ")}.`);
  fields.skip("name", "display_name", "description", "bundled");
}

/** `values` are the extension's own variables. A secret that is not among them is in Goose's keyring. */
function readClient(server: ServerDraft, values: ReadonlyMap<string, string>, draft: Draft): void {
  const { fields } = server;
  const [id, key, scopes] = [fields.text("client_id"), fields.text("client_secret_key"), fields.texts("scopes")];
  if (!id) return;
  if (key && !values.has(key)) draft.inputs.set(key, key);
  if (key && draft.inputs.has(key))
    server.note(
      `only Goose has its client's secret, so set ${key} for the login, and for a gateway that Goose does not start.`,
    );
  const settings = {
    clientId: server.translate(id),
    clientSecret: key ? (values.get(key) ?? referenceTo(key)) : undefined,
    scopes: scopes?.length ? scopes : undefined,
    callbackPort: Number(process.env.GOOSE_OAUTH_CALLBACK_PORT) || undefined,
  };
  setOAuth(server, settings, "http://127.0.0.1/oauth_callback");
}

function builtinFor(server: ServerDraft, type: string | undefined): "developer" | "memory" {
  if (type === "frontend") throw new UsageError("its tools run in Goose's own window, so keep it in Goose.");
  if (type !== "builtin" && type !== "platform") throw new UsageError(`its type, ${type ?? "none"}, is not known.`);
  const name = keyOf(server);
  if (name === "developer" || name === "memory") return name;
  throw new UsageError("it is part of Goose, so keep it in Goose.");
}

/** The name that Goose puts before an extension's tools. */
function keyOf({ fields, sourceName }: ServerDraft): string {
  return (fields.text("name") ?? sourceName)
    .replace(/\s/g, "")
    .replace(/[^\w-]/g, "_")
    .toLowerCase();
}

/** The server's tools that a rule for one of Goose's tools must bind. */
function restrictedBy(tool: string, server: ServerDraft): string[] {
  const names = [keyOf(server), server.sourceName].flatMap((key) => globsAfter(`${key}__`, tool));
  if (server.entry.builtin !== "developer") return names;
  return [tool, ...names].flatMap((name) => {
    const ours = DEVELOPER_TOOLS.get(name) ?? [];
    // Goose has no tools for these, which change files as well.
    const changesFiles = ours.includes("write_file") || ours.includes("replace_in_file");
    return [...ours, ...(changesFiles ? ["apply_patch", "create_directory", "move", "delete"] : [])];
  });
}
