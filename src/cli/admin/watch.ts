// `workgate approvals --watch`: asks about each held call as it comes.
import { createInterface, type Interface } from "node:readline/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../errors.js";
import type { Answer } from "../../policy/approvals.js";
import { membersOf, stringAt, valueAt } from "../../protocol/members.js";
import type { AuditEntry } from "../../telemetry/audit-entry.js";
import { print, printableLines } from "../output.js";
import type { Invocation } from "../usage.js";
import { gatewayFinder } from "./client.js";
import { confirmationOf, describe, send, type Waiting, waitingIn } from "./inbox.js";

const POLL_MS = 500;
/** After a call has gone from under its prompt, input is dropped for this long, so that it cannot answer the next one. */
const LATE_ANSWER_MS = 1500;
const REPLY = /^\s*(y|yes|n|no|r|remember|s|skip)\b[\s,:]*(.*)$/i;

/** It runs until its input ends. Gateways may come and go meanwhile, as `connect`'s do. */
export async function watch(given: Invocation, by: string): Promise<number> {
  const findGateways = gatewayFinder(given);
  const terminal = createInterface({ input: process.stdin, output: process.stdout });
  const closed = new AbortController();
  terminal.once("close", () => closed.abort());
  let skipped = new Set<string>();
  let lastProblem = "";
  print("Watching for calls that need approval. Ctrl-C ends this.\n");
  while (!closed.signal.aborted) {
    try {
      const lists = await Promise.allSettled(findGateways().map(waitingIn));
      const waiting = lists.flatMap((list) => (list.status === "fulfilled" ? list.value : []));
      skipped = new Set(waiting.map(({ id }) => id).filter((id) => skipped.has(id)));
      const next = waiting.find(({ id }) => !skipped.has(id));
      if (next && (await settle(next, by, terminal, closed.signal)) === "skipped") skipped.add(next.id);
      for (const list of lists) if (list.status === "rejected") throw list.reason;
      lastProblem = "";
    } catch (error) {
      if (messageOf(error) !== lastProblem) process.stderr.write(`workgate: ${(lastProblem = messageOf(error))}\n`);
    }
    await sleep(POLL_MS, undefined, { signal: closed.signal }).catch(() => {});
  }
  return 0;
}

async function settle(held: Waiting, by: string, terminal: Interface, closed: AbortSignal): Promise<"skipped" | void> {
  if (closed.aborted) return;
  print(`${process.stdout.isTTY ? "\x07" : ""}\n${describe(held)}`);
  const asking = new AbortController();
  const stop = (): void => asking.abort();
  closed.addEventListener("abort", stop);
  void untilGone(held, asking.signal).then(stop, () => {});
  const answer = await ask(held, by, terminal, asking.signal).catch(() => undefined);
  closed.removeEventListener("abort", stop);
  stop();
  if (answer === "skipped") return answer;
  if (answer && (await send(held, answer)) !== undefined) return void print(confirmationOf(answer));
  if (closed.aborted) return;
  await sleep(LATE_ANSWER_MS);
  print(printableLines(["", `That call no longer waits. ${await fateOf(held)}`]));
}

async function ask(held: Waiting, by: string, terminal: Interface, signal: AbortSignal): Promise<Answer | "skipped"> {
  const canRemember = valueAt(membersOf(held.text), "canRemember") === true;
  const choices = `y(es), n(o), ${canRemember ? "r(emember for this session), " : ""}s(kip)`;
  // Whatever was typed before the call was shown is no answer to it.
  if (terminal.terminal) terminal.write(null, { ctrl: true, name: "u" });
  for (;;) {
    const line = await terminal.question(`Approve? ${choices}, and then any reason: `, { signal });
    const [, word = "", reason] = REPLY.exec(line) ?? [];
    const letter = word.charAt(0).toLowerCase();
    if (letter === "s") return "skipped";
    if (letter !== "" && (letter !== "r" || canRemember))
      return { approve: letter !== "n", remember: letter === "r", reason: reason || undefined, by };
  }
}

async function untilGone({ id, gateway }: Waiting, signal: AbortSignal): Promise<void> {
  do await sleep(POLL_MS, undefined, { signal });
  while ((await waitingIn(gateway).catch(() => [])).some((each) => each.id === id));
}

/** The audit has a call only once it has ended, so one that is missing there was approved and still runs. */
async function fateOf({ text, gateway }: Waiting): Promise<string> {
  const [session = "", callId] = ["session", "callId"].map((key) => stringAt(membersOf(text), key));
  return gateway.get<{ entries: AuditEntry[] }>(`/v1/audit?session=${encodeURIComponent(session)}`).then(
    ({ entries }) => entries.find((entry) => entry.callId === callId)?.reason ?? "It was answered elsewhere.",
    () => "Its gateway has stopped.",
  );
}
