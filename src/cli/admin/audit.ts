import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { UsageError } from "../../errors.js";
import { expandHome } from "../../platform/paths.js";
import { realPathOrSame } from "../../platform/real-path.js";
import { Audit, type AuditFilter, passes } from "../../store/audit.js";
import type { AuditEntry } from "../../telemetry/audit-entry.js";
import { createLog } from "../../telemetry/log.js";
import { print, table } from "../output.js";
import type { Invocation } from "../usage.js";
import { newestGateway, type RunningGateway, stateDirOf, withId } from "./client.js";

const USUAL_COUNT = 100;
const MAX_COUNT = 10_000;
const POLL_MS = 200;
const MAX_SHOWN_LENGTH = 200;
const HEADINGS = ["TIME", "SESSION", "TOOL", "DECISION", "CODE", "DIRECTORY", "COMMAND OR PATHS, AND REASON"];

/** Where entries come from. `follow` gives those that are written after `ready` has been called. */
interface Source {
  read(count: number, filter: AuditFilter): Promise<AuditEntry[]>;
  follow(ready: () => void, show: (entries: AuditEntry[]) => void): Promise<void>;
}

export async function audit(given: Invocation): Promise<number> {
  const count = countOf(given.text("count"));
  const source = given.has("url") ? overHttp(newestGateway(given)) : onDisk(stateDirOf(given));
  const typed = given.text("session");
  const id = await wholeIdOf(source, typed);
  const filter = { session: id ?? typed, dir: directoryOf(given) };
  // A session whose first call has not ended has no line yet, so its whole id cannot be known.
  const isWanted = (entry: AuditEntry): boolean =>
    typed !== undefined && id === undefined
      ? entry.session?.startsWith(typed) === true && passes(entry, { dir: filter.dir })
      : passes(entry, filter);
  if (given.has("follow")) return follow(source, () => source.read(count, filter), isWanted, given.has("json"));
  const entries = await source.read(count, filter);
  if (given.has("json")) return print(`${JSON.stringify({ entries })}\n`);
  if (entries.length > 0) return print(table([HEADINGS, ...entries.map(rowOf)]));
  return print((filter.session ?? filter.dir) ? "No call matches.\n" : "No calls have been made.\n");
}

/** The status page shows only the start of a random id, so that will do for a session that has made a call lately. */
async function wholeIdOf(source: Source, session: string | undefined): Promise<string | undefined> {
  if (session === undefined || (await source.read(1, { session })).length > 0) return session;
  const ids = new Set((await source.read(MAX_COUNT, {})).flatMap((entry) => entry.session ?? []));
  const known = Array.from(ids, (id) => ({ id }));
  return withId(known, session)?.id;
}

/** It listens before it reads, so that no entry falls between the two. */
async function follow(
  source: Source,
  readEarlier: () => Promise<AuditEntry[]>,
  isWanted: (entry: AuditEntry) => boolean,
  asJson: boolean,
): Promise<number> {
  // A reader that has gone, as with `| head`, ends it.
  process.stdout.once("error", () => process.exit(0));
  const widths: number[] = [];
  const show = (entries: AuditEntry[]): void => {
    if (asJson) print(entries.map((entry) => `${JSON.stringify(entry)}\n`).join(""));
    else if (entries.length > 0)
      print(table([...(widths.length > 0 ? [] : [HEADINGS]), ...entries.map(rowOf)], "", widths));
  };
  let earlier = Promise.resolve(new Set<string>());
  const showEarlier = async (): Promise<Set<string>> => {
    const entries = await readEarlier();
    if (entries.length === 0) process.stderr.write("Waiting for calls. Ctrl-C ends this.\n");
    show(entries);
    return new Set(entries.map((entry) => JSON.stringify(entry)));
  };
  await source.follow(
    () => void (earlier = showEarlier()),
    (entries) =>
      void earlier.then((shown) =>
        show(entries.filter((entry) => isWanted(entry) && !shown.has(JSON.stringify(entry)))),
      ),
  );
  throw new Error("The gateway has stopped.");
}

/** The audit is in the state directory, so it can be read with no gateway running. */
function onDisk(stateDir: string): Source {
  const files = new Audit(stateDir, createLog());
  return {
    read: (count, filter) => files.read(count, filter),
    async follow(ready, show) {
      const news = files.tail();
      for (ready(); ; await sleep(POLL_MS)) show(news());
    },
  };
}

function overHttp(gateway: RunningGateway): Source {
  return {
    async read(count, { session, dir }) {
      const query = new URLSearchParams({ count: String(count), ...(session && { session }), ...(dir && { dir }) });
      return (await gateway.get<{ entries: AuditEntry[] }>(`/v1/audit?${query.toString()}`)).entries;
    },
    follow: (ready, show) =>
      gateway.follow((event, data) => {
        if (event === "hello") ready();
        if (event === "call") show([JSON.parse(data) as AuditEntry]);
        if (event === "dropped") process.stderr.write("workgate: some calls came too fast to be shown.\n");
      }),
  };
}

function countOf(text = String(USUAL_COUNT)): number {
  if (/^[1-9]\d*$/.test(text) && Number(text) <= MAX_COUNT) return Number(text);
  throw new UsageError(`--count is '${text}'. Give a number from 1 to ${MAX_COUNT}.`);
}

/** The audit has real paths. A directory that has been deleted can still be asked for. */
function directoryOf(given: Invocation): string | undefined {
  const dir = given.text("dir");
  return dir === undefined ? undefined : realPathOrSame(path.resolve(expandHome(dir)));
}

function rowOf({
  time,
  session,
  tool,
  decision,
  code,
  workingDir,
  command,
  paths = [],
  reason,
}: AuditEntry): (string | null)[] {
  const whole = command?.trim().replaceAll("\n", " ↵ ") ?? paths.join(" ");
  const subject = whole.length > MAX_SHOWN_LENGTH ? `${whole.slice(0, MAX_SHOWN_LENGTH)}…` : whole;
  return [time, session, tool, decision, code, workingDir, [subject, reason].filter(Boolean).join("  # ")];
}
