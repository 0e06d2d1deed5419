// `status`, `sessions`, `approvals` and `audit`.
import { messageOf, UsageError } from "../errors.js";
import { scan } from "../protocol/json.js";
import { memberNamed, membersOf, stringAt } from "../protocol/members.js";
import { Audit, type AuditEntry } from "../telemetry/audit.js";
import { createLog } from "../telemetry/log.js";
import { printable } from "../telemetry/printable.js";
import { ApiError, newestGateway, requireGateways, type RunningGateway, stateDirOf } from "./remote-control.js";
import { type Cell, table } from "./table.js";
import type { Invocation } from "./usage.js";

type Row = Record<string, Cell>;

const AUDIT_LINES = 100;

export async function status(given: Invocation): Promise<number> {
  const gateway = newestGateway(given);
  const body = await gateway.request("GET", "/v1/servers");
  if (given.has("json")) return print(`${body}\n`);
  const { servers } = JSON.parse(body) as { servers: Row[] };
  const waiting = approvalsIn(await gateway.request("GET", "/v1/approvals")).length;
  const rows = servers.map(({ name, state, scope, instances, tools, lastError }) => [
    name,
    state,
    scope,
    instances,
    tools,
    String(lastError ?? "").split("\n")[0],
  ]);
  const approvals = waiting === 0 ? "" : `\nCalls waiting for approval: ${waiting}. See \`workgate approvals\`.\n`;
  return print(
    `Running: ${gateway.label}\n\n${table([["SERVER", "STATE", "SCOPE", "INSTANCES", "TOOLS", "LAST ERROR"], ...rows])}${approvals}`,
  );
}

export async function sessions(given: Invocation): Promise<number> {
  const gateway = newestGateway(given);
  const all: Row[] = [];
  let cursor: string | undefined;
  do {
    const query = cursor === undefined ? "" : `?cursor=${encodeURIComponent(cursor)}`;
    const page = JSON.parse(await gateway.request("GET", `/v1/sessions${query}`)) as {
      sessions: Row[];
      nextCursor?: string;
    };
    all.push(...page.sessions);
    cursor = page.nextCursor ?? undefined;
  } while (cursor !== undefined);
  if (given.has("json")) return print(`${JSON.stringify({ sessions: all })}\n`);
  const rows = all.map(({ id, pinned, stored, profile, expiresAt, workingDir }) => [
    id,
    pinned ? "pinned" : stored ? "named" : "unnamed",
    profile,
    expiresAt,
    workingDir,
  ]);
  return print(
    rows.length === 0
      ? "There are no sessions.\n"
      : table([["SESSION", "KIND", "PROFILE", "EXPIRES", "DIRECTORY"], ...rows]),
  );
}

/** Each running gateway has a queue of its own, so all are asked. */
export async function approvals(given: Invocation): Promise<number> {
  const [id] = given.operands;
  const verdicts = ["approve", "deny"].filter((flag) => given.has(flag));
  if (verdicts.length !== (id === undefined ? 0 : 1))
    throw new UsageError("give an ID together with either --approve or --deny, or neither to list what is waiting.");
  const gateways = requireGateways(given);
  if (id === undefined) {
    const waiting = (await askEach(gateways, (gateway) => gateway.request("GET", "/v1/approvals"))).flatMap(
      approvalsIn,
    );
    if (given.has("json")) return print(`{"approvals":[${waiting.join(",")}]}\n`);
    return print(
      waiting.length === 0
        ? "No call is waiting.\n"
        : `${waiting.map(describeApproval).join("\n")}\nDecide with \`workgate approvals ID --approve\` or \`--deny\`.\n`,
    );
  }
  const route = `/v1/approvals/${encodeURIComponent(id)}`;
  const bodies = await askEach(gateways, (gateway) =>
    gateway.request("POST", route, { approve: given.has("approve") }).catch((error: unknown) => {
      if (!(error instanceof ApiError && error.status === 404)) throw error;
    }),
  );
  const body = bodies.find((each) => each !== undefined);
  if (body === undefined)
    throw new Error(`No call is waiting under '${printable(id)}'. It may have been decided, or have timed out.`);
  return print(given.has("json") ? `${body}\n` : given.has("approve") ? "Approved.\n" : "Denied.\n");
}

/** One gateway that fails does not keep the others' calls waiting. It throws only if all do. */
async function askEach<T>(gateways: RunningGateway[], ask: (gateway: RunningGateway) => Promise<T>): Promise<T[]> {
  const outcomes = await Promise.allSettled(gateways.map(ask));
  const problems = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [messageOf(outcome.reason)] : []));
  if (problems.length === gateways.length) throw new Error(problems.join("\n"));
  for (const problem of problems) process.stderr.write(`workgate: ${problem}\n`);
  return outcomes.flatMap((outcome) => (outcome.status === "fulfilled" ? [outcome.value] : []));
}

/** The audit is in the state directory, so it can be read with no gateway running. */
export async function audit(given: Invocation): Promise<number> {
  const { entries } = given.has("url")
    ? (JSON.parse(await newestGateway(given).request("GET", `/v1/audit?count=${AUDIT_LINES}`)) as {
        entries: AuditEntry[];
      })
    : { entries: await new Audit(stateDirOf(given), createLog()).read(AUDIT_LINES) };
  if (given.has("json")) return print(`${JSON.stringify({ entries })}\n`);
  const rows = entries.map(({ time, session, tool, decision, code, workingDir, command, paths }) => [
    time,
    session,
    tool,
    decision,
    code,
    workingDir,
    command ?? paths?.join(" ") ?? "",
  ]);
  return print(
    rows.length === 0
      ? "No calls have been made.\n"
      : table([["TIME", "SESSION", "TOOL", "DECISION", "CODE", "DIRECTORY", "COMMAND OR PATHS"], ...rows]),
  );
}

/** As text, so that the person sees the arguments exactly as the server would get them. */
function approvalsIn(body: string): string[] {
  return scan(memberNamed(membersOf(body), "approvals")?.text ?? "[]").elements ?? [];
}

function describeApproval(text: string): string {
  const members = membersOf(text);
  const facts = [
    ["Session", "session"],
    ["Directory", "workingDir"],
    ["Rule", "rule"],
    ["Tool", "tool"],
  ].map(([label, key]) => [label, stringAt(members, key as string)]);
  return `${printable(stringAt(members, "id") ?? "")}\n${table([...facts, ["Arguments", memberNamed(members, "arguments")?.text]], "  ")}`;
}

function print(text: string): number {
  process.stdout.write(text);
  return 0;
}
