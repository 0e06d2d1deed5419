// The last phase: writes each tool call into the audit, however it ended.
import { Withdrawn } from "../async/cancellation.js";
import { Failure, isRefusal, NotRun } from "../errors.js";
import { sessionNetworks } from "../network/sessions.js";
import { AuthRequired } from "../outbound/channel.js";
import type { CallContext } from "../policy/context.js";
import { memberNamed, membersAt, stringAt } from "../protocol/members.js";
import { type Outcome, RpcError } from "../protocol/message.js";
import { needsInput } from "../protocol/questions.js";
import type { Session } from "../session/session.js";
import { FACT_LISTS, mergeFacts } from "../store/audit.js";
import type { AuditEntry, AuditFacts } from "../telemetry/audit-entry.js";
import { commandDirectoryOf } from "./arguments.js";
import { refusalReason } from "./refusal-reason.js";
import type { Ending, RoutedCall } from "./request.js";
import { UnknownName } from "./route.js";
import type { Services } from "./services.js";

const MAX_TEXT_LENGTH = 2000;
const MAX_COMMAND_LENGTH = 16_000;
const CUT = "[…]";
const MAX_PATHS = 20;
let clock = { ms: 0, text: "" };

type RecordServices = Pick<Services, "config" | "catalogue" | "audit" | "metrics" | "events" | "redactor">;

/** Writes a tool call's line of the audit, and counts it. */
export function record(services: RecordServices, ending: Ending, outcome: Outcome, startedAt: number): AuditEntry {
  const { callId, session, context, route, name = "", fault, call } = ending;
  const { command, paths } = subjectOf(services, session, { ...call, ...ending.facts });
  const clean = cleanerFor(services, session);
  // A server or a background process reaches hosts between commands. They go to the session's next call that ends alone.
  const late = session?.calls.size === 0 ? hostsNotRecorded(session) : undefined;
  const facts = late ? mergeFacts(ending.facts ?? {}, late) : ending.facts;
  const code = codeOf(ending, outcome);
  // A call that was cut off because its session was ended may have run, so it must not read as refused.
  const wasCutOff =
    code === "session_required" && fault !== undefined && call !== undefined && !(fault instanceof NotRun);
  const refused = code !== null && !wasCutOff && (isRefusal(code) || fault instanceof RpcError);
  const entry: AuditEntry = {
    version: 1,
    callId,
    time: now(),
    session: session?.id ?? null,
    sessionStart: session?.state.createdAt,
    agent: session?.agent,
    workingDir:
      facts?.workingDir ?? (call && context && commandDirectoryOf(call, context)) ?? context?.workingDir ?? null,
    tool: route?.entry ? name : clean(name),
    decision: refused ? "deny" : "allow",
    code,
    durationMs: Math.round((performance.now() - startedAt) * 10) / 10,
    command,
    paths,
    ...(facts && cleanFacts(facts, clean)),
    ...(refused && code !== "approval_denied" && { reason: clean(refusalReason(services, ending, outcome, code)) }),
  };
  services.audit.write(entry);
  services.metrics.count(route?.server.config.name ?? "", route?.entry && name, entry);
  if (ending.fault instanceof AuthRequired && callId !== undefined && session)
    services.events.emit("authRequired", { callId, session: session.id, server: ending.fault.server });
  return entry;
}

/** The command and the paths of a call, without secrets, as they may be shown and recorded. */
export function subjectOf(
  services: RecordServices,
  session: Session | undefined,
  call: Partial<Pick<RoutedCall, "commands" | "paths">> | undefined,
): Pick<AuditEntry, "command" | "paths"> {
  const { commands = [], paths = [] } = call ?? {};
  const { commandBytes } = services.config.limits;
  return {
    command:
      commands.length > 0
        ? cleanerFor(services, session, MAX_COMMAND_LENGTH)(commandText(commands, commandBytes))
        : undefined,
    paths: paths.length > 0 ? paths.slice(0, MAX_PATHS).map(cleanerFor(services, session)) : undefined,
  };
}

/** Tells listeners that a call has begun, with as much as is known of it. */
export function recordStart(
  services: RecordServices,
  callId: string,
  name: string,
  session?: Session,
  context?: CallContext,
): void {
  if (!services.events.isWanted("callStart")) return;
  const tool = cleanerFor(services, session)(name);
  services.events.emit("callStart", {
    callId,
    time: now(),
    session: session?.id ?? null,
    workingDir: context?.workingDir ?? null,
    tool,
  });
}

/** Writes lines for the hosts that a session reached after its last call. */
export function recordLastHosts(services: RecordServices, session: Session): void {
  for (let facts = hostsNotRecorded(session); facts; facts = hostsNotRecorded(session))
    recordLater(services, session, "(network)", facts);
}

/** Writes a line for what became known when no call was left to carry it, such as a background command's doing. */
export function recordLater(services: RecordServices, session: Session, tool: string, facts: AuditFacts): void {
  if (!FACT_LISTS.some((name) => facts[name]?.length)) return;
  services.audit.write({
    version: 1,
    time: now(),
    session: session.id,
    sessionStart: session.state.createdAt,
    workingDir: facts.workingDir ?? session.state.host?.root ?? session.lastReport ?? null,
    tool,
    decision: "allow",
    code: null,
    durationMs: 0,
    ...cleanFacts(facts, cleanerFor(services, session)),
  });
}

function hostsNotRecorded(session: Session): AuditFacts | undefined {
  return sessionNetworks.size === 0 ? undefined : sessionNetworks.get(session.tempDir)?.takeFacts();
}

/** Gives a function that takes secrets out of a text, and marks where it cuts a long one. */
export function cleanerFor(
  { redactor }: Pick<Services, "redactor">,
  session: Session | undefined,
  longest = MAX_TEXT_LENGTH,
): (text: string) => string {
  return (text) => {
    const whole = (session?.secrets ? redactor.with(session.secrets) : redactor).redact(text);
    return whole.length > longest ? whole.slice(0, longest - CUT.length) + CUT : whole;
  };
}

function cleanFacts(facts: AuditFacts, clean: (text: string) => string): Omit<AuditFacts, "workingDir"> {
  const lists = FACT_LISTS.map((name) => [name, facts[name]?.map(clean)] as const);
  const [reason, approvedBy] = [facts.reason, facts.approvedBy].map((text) => text && clean(text));
  return { reason, approvedBy, outsideSandbox: facts.outsideSandbox, ...Object.fromEntries(lists) };
}

function codeOf({ route, fault }: Ending, outcome: Outcome): string | null {
  if (fault instanceof Failure) return fault.code;
  if (fault instanceof Withdrawn) return "cancelled";
  if (fault !== undefined)
    return fault instanceof UnknownName ? "unknown_tool" : fault instanceof RpcError ? "invalid_request" : "io_error";
  if (outcome.kind === "error") return "server_error";
  if (memberNamed(outcome.members, "isError")?.text !== "true") return needsInput(outcome) ? "input_required" : null;
  return (
    (route?.server.driver.answersInOurFormat &&
      stringAt(membersAt(membersAt(outcome.members, "_meta"), "workgate/error"), "code")) ||
    "tool_error"
  );
}

/** A command that was refused for its size may be many megabytes, of which only the start is kept anyway. */
function commandText(commands: readonly string[], commandBytes: number): string {
  const longest = commandBytes + MAX_COMMAND_LENGTH;
  return commands
    .slice(0, MAX_TEXT_LENGTH)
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
    } else if (line.trim() === awaited[0]) kept.push(CUT, ...awaited.splice(0, 1));
  }
  return [...kept, ...(awaited.length > 0 ? [CUT] : [])].join("\n");
}

/** Formatting a date is slow, and many calls end in one millisecond. */
function now(): string {
  const ms = Date.now();
  if (ms !== clock.ms) clock = { ms, text: new Date(ms).toISOString() };
  return clock.text;
}
