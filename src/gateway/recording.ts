import { Withdrawn } from "../cancellation.js";
import { Failure, isRefusal } from "../errors.js";
import { memberNamed, membersAt, stringAt } from "../protocol/members.js";
import { type Outcome, RpcError } from "../protocol/message.js";
import { needsInput } from "../protocol/questions.js";
import type { AuditEntry } from "../telemetry/audit.js";
import { redactValues } from "../telemetry/redact.js";
import type { Call } from "./call.js";
import type { Gateway } from "./gateway.js";
import { UnknownName } from "./routing.js";
import { isOurs } from "./view.js";

const LONGEST_TEXT = 2000;
const MOST_PATHS = 20;
let clock = { ms: 0, text: "" };

/** Writes a tool call's line of the audit, counts it, and tells the observers. */
export function recordCall(gateway: Gateway, call: Call, outcome: Outcome, fault: unknown): AuditEntry {
  const session = call.seat?.session ?? call.session;
  const vars = session?.state.host?.vars;
  const clean = (text: string): string =>
    gateway.redactor.redact(vars ? redactValues(text, Object.values(vars)) : text).slice(0, LONGEST_TEXT);
  const code = codeOf(call, outcome, fault);
  const isListed = call.route?.entry ?? call.route?.own;
  const refused = code !== null && (isRefusal(code) || fault instanceof RpcError);
  const entry: AuditEntry = {
    version: 1,
    time: now(),
    session: session?.id ?? null,
    sessionStart: session?.state.createdAt,
    workingDir: call.seat?.place.workingDir ?? null,
    tool: isListed ? call.name : clean(call.name),
    decision: refused ? "deny" : "allow",
    code,
    durationMs: Math.round((performance.now() - call.startedAt) * 10) / 10,
    command: call.commands?.length ? clean(commandText(call.commands, gateway.config.limits.commandBytes)) : undefined,
    paths: call.paths?.length ? call.paths.slice(0, MOST_PATHS).map(clean) : undefined,
  };
  gateway.audit.write(entry);
  gateway.metrics.inFlight--;
  gateway.metrics.count(call.route?.server?.config.name ?? "", isListed && call.name, entry);
  for (const observer of gateway.observers) observer.ended(entry);
  return entry;
}

function codeOf({ route }: Call, outcome: Outcome, fault: unknown): string | null {
  if (fault instanceof Failure) return fault.code;
  if (fault instanceof Withdrawn) return "cancelled";
  if (fault !== undefined)
    return fault instanceof UnknownName ? "unknown_tool" : fault instanceof RpcError ? "invalid_request" : "io_error";
  if (outcome.kind === "error") return "server_error";
  if (memberNamed(outcome.members, "isError")?.text !== "true") return needsInput(outcome) ? "input_required" : null;
  return (
    (route && isOurs(route) && stringAt(membersAt(membersAt(outcome.members, "_meta"), "workgate/error"), "code")) ||
    "tool_error"
  );
}

/** A command that was refused for its size may be many megabytes, of which only the start is kept anyway. */
function commandText(commands: readonly string[], commandBytes: number): string {
  const longest = commandBytes + LONGEST_TEXT;
  return commands
    .slice(0, LONGEST_TEXT)
    .map((command) => withoutDocuments(command.slice(0, longest)))
    .join("\n");
}

/** A here-document is usually a file's contents, which no log may hold. */
function withoutDocuments(command: string): string {
  if (!command.includes("<<")) return command;
  const kept: string[] = [];
  const awaited: string[] = [];
  for (const line of command.split("\n")) {
    if (awaited.length === 0) {
      kept.push(line);
      for (const [, word = ""] of line.matchAll(/(?<!<)<<-?\s*\\?['"]?([A-Za-z_][\w.-]*)/g)) awaited.push(word);
    } else if (line.trim() === awaited[0]) kept.push("[…]", awaited.shift() as string);
  }
  return [...kept, ...(awaited.length > 0 ? ["[…]"] : [])].join("\n");
}

/** Formatting a date is slow, and many calls end in one millisecond. */
function now(): string {
  const ms = Date.now();
  if (ms !== clock.ms) clock = { ms, text: new Date(ms).toISOString() };
  return clock.text;
}
