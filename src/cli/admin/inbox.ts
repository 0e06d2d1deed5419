// Reads and answers a running gateway's held calls.
import type { Answer } from "../../policy/approvals.js";
import { scan } from "../../protocol/json.js";
import { memberNamed, membersOf, stringAt, valueAt } from "../../protocol/members.js";
import { printable } from "../../telemetry/printable.js";
import { table } from "../output.js";
import { type RunningGateway, unlessNotFound } from "./client.js";

/** A held call. It is kept as JSON text, so that the person sees the arguments exactly as the server would get them. */
export interface Waiting {
  readonly id: string;
  readonly text: string;
  readonly gateway: RunningGateway;
}

export async function waitingIn(gateway: RunningGateway): Promise<Waiting[]> {
  const list = memberNamed(membersOf(await gateway.request("GET", "/v1/approvals")), "approvals");
  const texts = scan(list?.text ?? "[]").elements ?? [];
  return texts.map((text) => ({ id: stringAt(membersOf(text), "id") ?? "", text, gateway }));
}

/** Gives the reply's text, or nothing if the call no longer waits. */
export function send({ id, gateway }: Waiting, answer: Answer): Promise<string | undefined> {
  return gateway.request("POST", `/v1/approvals/${encodeURIComponent(id)}`, answer).catch(unlessNotFound);
}

export function confirmationOf({ approve, remember }: Answer): string {
  return !approve ? "Denied.\n" : remember ? "Approved, and remembered for that session.\n" : "Approved.\n";
}

export function describe({ id, text }: Waiting): string {
  const members = membersOf(text);
  const labels = { agent: "Agent", session: "Session", workingDir: "Directory", rule: "Rule", tool: "Tool" };
  const deadline = new Date(stringAt(members, "expiresAt") ?? "");
  const seconds = Math.max(0, Math.round((deadline.getTime() - Date.now()) / 1000));
  const rows = [
    ...Object.entries(labels).map(([key, label]) => [label, stringAt(members, key)]),
    ["Arguments", memberNamed(members, "arguments")?.text],
    ["Answer by", `${deadline.toTimeString().slice(0, 8)}, in ${seconds} s`],
    ...(valueAt(members, "agentGone") ? [["Note", "The agent has gone, so nobody would get the result."]] : []),
  ];
  return `${printable(id)}\n${table(rows, "  ")}`;
}
