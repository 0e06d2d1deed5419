import { userInfo } from "node:os";
import { UsageError } from "../../errors.js";
import { printable } from "../../telemetry/printable.js";
import { print } from "../output.js";
import type { Invocation } from "../usage.js";
import { askEach, requireGateways, withId } from "./client.js";
import { confirmationOf, describe, send, waitingIn } from "./inbox.js";
import { watch } from "./watch.js";

/** Each running gateway has an inbox of its own, so all are asked. */
export async function approvals(given: Invocation): Promise<number> {
  const [id] = given.operands;
  checkFlags(given, id);
  const by = given.text("by") ?? userName();
  if (given.has("watch")) return watch(given, by);
  const waiting = (await askEach(requireGateways(given), waitingIn)).flat();
  if (id === undefined) {
    if (given.has("json")) return print(`{"approvals":[${waiting.map(({ text }) => text).join(",")}]}\n`);
    if (waiting.length === 0) return print("No call is waiting.\n");
    const remedy = "Answer with `workgate approvals ID --approve` or `--deny`. The start of an ID will do.";
    return print(`${waiting.map(describe).join("\n")}\n${remedy}\n`);
  }
  const answer = { approve: given.has("approve"), remember: given.has("remember"), reason: given.text("reason"), by };
  const held = withId(waiting, id);
  const body = held && (await send(held, answer));
  if (body === undefined) {
    const causes = "It may have been answered, its time may have run out, or its agent may have gone.";
    throw new Error(`No call is waiting under '${printable(id)}'. ${causes}`);
  }
  return print(given.has("json") ? `${body}\n` : confirmationOf(answer));
}

function checkFlags({ has }: Invocation, id: string | undefined): void {
  if (["approve", "deny"].filter(has).length !== (id === undefined ? 0 : 1))
    throw new UsageError("give an ID together with either --approve or --deny, or neither to list what is waiting.");
  if (has("remember") && !has("approve")) throw new UsageError("--remember goes with --approve.");
  if (has("reason") && id === undefined) throw new UsageError("--reason goes with --approve or --deny.");
  if (has("watch") && (id !== undefined || has("json"))) throw new UsageError("--watch takes no ID, and no --json.");
}

/** In a container, the user may have no entry in the system's list. */
function userName(): string {
  try {
    return userInfo().username;
  } catch {
    return "owner";
  }
}
