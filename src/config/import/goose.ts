import path from "node:path";
import { UsageError } from "../../errors.js";
import { referenceTo } from "../expand.js";
import { SHELL_LIKE } from "./dialect.js";
import type { Draft } from "./draft.js";
import { Fields } from "./fields.js";
import { globsAfter, type ServerDraft } from "./server-draft.js";
import { readCompanion, type Source } from "./source.js";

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

export function importGoose({ file, top }: Source, draft: Draft): void {
  const extensions = top.any("extensions");
  // A recipe has a list where config.yaml has a map.
  if (Array.isArray(extensions)) {
    for (const item of extensions) {
      draft.add(new Fields(item, `${file}: extensions.`).text("name") ?? "", item, readExtension);
    }
  } else draft.addAll(top.object("extensions"), readExtension);

  const permissions = readCompanion(path.join(path.dirname(file), "permission.yaml"), draft.note).object("user");
  for (const server of draft.servers) {
    for (const [key, effect] of [
      ["never_allow", "deny"],
      ["ask_before", "ask"],
    ] as const) {
      server[effect].push(...(permissions.texts(key) ?? []).flatMap((tool) => restrictedBy(tool, server)));
    }
  }
}

function readExtension(server: ServerDraft): void {
  const { fields, entry } = server;
  const type = fields.text("type")?.toLowerCase();
  const timeoutSeconds = fields.number("timeout");
  const envs = fields.table("envs", server.translate);
  // Goose keeps these in its keyring, and hands them to workgate when the entry for workgate names them.
  const secrets = (fields.texts("env_keys") ?? []).map((name) => [name, referenceTo(name)] as const);
  const env = { ...envs, ...Object.fromEntries(secrets) };
  if (type === "stdio") server.runs([fields.text("cmd"), ...(fields.texts("args") ?? [])], env, fields.text("cwd"));
  else if (type === "streamable_http" || type === "sse") {
    const values = new Map(Object.entries(env));
    server.dialect = { marks: SHELL_LIKE.marks, translate: (name) => values.get(name.trim()) };
    server.reaches(fields.text("uri"), fields.table("headers", server.translate), type === "sse");
    if (fields.has("socket")) server.disable("Goose reached it through a Unix socket");
  } else if (type === "inline_python") {
    const packages = ["mcp", ...(fields.texts("dependencies") ?? [])].flatMap((name) => ["--with", name]);
    server.runs(["uvx", ...packages, "python", "-c", fields.text("code")], env);
  } else entry.builtin = bundledFor(server, type);
  if (entry.builtin === undefined) entry.timeoutSeconds = timeoutSeconds;

  if (fields.flag("enabled") === false) server.disable();
  const available = fields.texts("available_tools") ?? [];
  const isDeveloper = entry.builtin === "developer";
  // An empty list means all.
  if (available.length > 0) {
    server.allowOnly(isDeveloper ? available.flatMap((tool) => DEVELOPER_TOOLS.get(tool) ?? []) : available);
  }
  const unmatched = isDeveloper ? available.filter((tool) => !DEVELOPER_TOOLS.has(tool)) : [];
  if (unmatched.length > 0) server.note(`workgate has nothing in place of ${unmatched.join(", ")}.`);
  fields.skip("name", "display_name", "description", "bundled");
}

function bundledFor(server: ServerDraft, type: string | undefined): "developer" | "memory" {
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
    return [...ours, ...(changesFiles ? ["create_directory", "move", "delete"] : [])];
  });
}
