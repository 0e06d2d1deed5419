import { UsageError } from "../../errors.js";
import type { SessionInfo } from "../../library/types.js";
import { printable } from "../../telemetry/printable.js";
import { print, table } from "../output.js";
import type { Invocation } from "../usage.js";
import { askEach, requireGateways, type RunningGateway, unlessNotFound, withId } from "./client.js";

/** A shorter prefix is too easily a slip, and ending a session cannot be undone. */
const MIN_PREFIX_LENGTH = 4;

export async function sessions(given: Invocation): Promise<number> {
  const [id] = given.operands;
  if (id === undefined && given.has("end")) throw new UsageError("--end needs the ID of a session.");
  const gateways = requireGateways(given);
  if (id === undefined) {
    const all = await listAll(gateways);
    return print(given.has("json") ? `${JSON.stringify({ sessions: all })}\n` : overviewOf(all));
  }
  const session = await find(gateways, id);
  if (given.has("end"))
    await askEach(gateways, (gateway) => gateway.request("DELETE", routeOf(session.id)).catch(unlessNotFound));
  if (given.has("json")) return print(`${JSON.stringify(session)}\n`);
  return print(
    given.has("end") ? `Ended ${printable(session.id)}, with all that it had running.\n` : detailsOf(session),
  );
}

function routeOf(id: string): string {
  return `/v1/sessions/${encodeURIComponent(id)}`;
}

async function find(gateways: readonly RunningGateway[], id: string): Promise<SessionInfo> {
  const answers = await askEach(gateways, (gateway) => gateway.get<SessionInfo>(routeOf(id)).catch(unlessNotFound));
  const [exact] = merged(answers.filter((session) => session !== undefined));
  const found = exact ?? (id.length < MIN_PREFIX_LENGTH ? undefined : withId(await listAll(gateways), id));
  if (!found) throw new Error(`There is no session '${printable(id)}'. \`workgate sessions\` lists them.`);
  return found;
}

async function listAll(gateways: readonly RunningGateway[]): Promise<SessionInfo[]> {
  const lists = await askEach(gateways, async (gateway) => {
    const all: SessionInfo[] = [];
    for (let query: string | undefined = ""; query !== undefined; ) {
      const page: { sessions: SessionInfo[]; nextCursor?: string } = await gateway.get(
        `/v1/sessions?limit=1000${query}`,
      );
      all.push(...page.sessions);
      query = page.nextCursor && `&cursor=${encodeURIComponent(page.nextCursor)}`;
    }
    return all;
  });
  return merged(lists.flat());
}

/** The latest used first. Every gateway lists a stored session, and the one that used it last knows what it is doing. */
function merged(all: readonly SessionInfo[]): SessionInfo[] {
  const oldestFirst = all.toSorted((a, b) => a.usedAt.localeCompare(b.usedAt));
  const latest = new Set(new Map(oldestFirst.map((each) => [JSON.stringify([each.id, each.profile]), each])).values());
  return oldestFirst.filter((session) => latest.has(session)).reverse();
}

function overviewOf(all: readonly SessionInfo[]): string {
  if (all.length === 0) return "There are no sessions.\n";
  const rows = all.map((session) => {
    const { id, agent, connected, branch, workingDir } = session;
    return [id, agent, connected ? "yes" : "no", runningIn(session), branch, workingDir];
  });
  return table([["SESSION", "AGENT", "CONNECTED", "RUNNING", "BRANCH", "DIRECTORY"], ...rows]);
}

function runningIn({ calls, processes, ports }: SessionInfo): string | undefined {
  const parts = [
    calls.length > 0 && `${calls.length} ${calls.length === 1 ? "call" : "calls"}`,
    processes.length > 0 && `${processes.length} ${processes.length === 1 ? "process" : "processes"}`,
    ...ports.map(({ port }) => `:${port}`),
  ];
  return parts.filter(Boolean).join(", ") || undefined;
}

function detailsOf(session: SessionInfo): string {
  const { id, agent, connected, pinned, stored, profile, workingDir, branch, usedAt, expiresAt } = session;
  return table([
    ["Session", id],
    ["Agent", `${agent ?? "unknown"}, ${connected ? "connected" : "not connected"}`],
    ["Kind", pinned ? "pinned" : stored ? "named" : "unnamed"],
    ["Profile", profile],
    ["Directory", workingDir],
    ["Branch", branch],
    ["Last used", usedAt],
    ["Expires", expiresAt],
    ...session.calls.map(({ tool, held, command, paths = [] }) => [
      held ? "Held call" : "Call",
      `${tool} ${command ?? paths.join(" ")}`,
    ]),
    ...session.processes.map(({ pid, command }) => ["Process", `${pid} ${command}`]),
    ...session.ports.map(({ port, url }) => ["Port", `${port} at ${url}`]),
  ]);
}
