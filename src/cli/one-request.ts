// `tools` and `call`: a gateway for one request, from a terminal.
import { loadConfig } from "../config/load.js";
import { messageOf, UsageError } from "../errors.js";
import { requestLocally } from "../inbound/local.js";
import { checkOrigin } from "../inbound/stdio.js";
import { Gateway } from "../gateway.js";
import { scan } from "../protocol/json.js";
import { memberNamed, membersOf, stringAt } from "../protocol/members.js";
import { type Outcome, onOneLine, rpcErrorOf } from "../protocol/message.js";
import { ConnectionState } from "../session/origin.js";
import { printable } from "../telemetry/printable.js";
import { launchOrigin } from "./launch-origin.js";
import { print, table } from "./output.js";
import { stopSignal } from "./running.js";
import type { Invocation } from "./usage.js";

export async function tools(given: Invocation): Promise<number> {
  const outcome = await requestOnce(given, "tools/list", "{}");
  const rows = elementsOf(outcome, "tools").map((tool) => {
    const [firstSentence] = (stringAt(tool, "description") ?? "").trim().split(/(?<=\.)\s|\r?\n/);
    return [stringAt(tool, "name"), firstSentence];
  });
  return report(given, outcome, table(rows));
}

export async function call(given: Invocation): Promise<number> {
  const [name, input = "{}"] = given.operands;
  try {
    if (!scan(input).members) throw new Error("not an object");
  } catch (error) {
    throw new UsageError(
      `the arguments are ${messageOf(error)}. Give a JSON object in single quotes, such as '{"command":"pwd"}'.`,
    );
  }
  const outcome = await requestOnce(given, "tools/call", `{"name":${JSON.stringify(name)},"arguments":${input}}`);
  const blocks = elementsOf(outcome, "content").map(
    (block) => stringAt(block, "text") ?? `[${stringAt(block, "type")}; --json shows it]`,
  );
  const structured = memberNamed(outcome.members, "structuredContent")?.text;
  const texts = blocks.length === 0 && structured !== undefined ? [structured] : blocks;
  const forTerminal = (text: string): string => text.replace(/[^\n\t]+/g, printable);
  const shown = texts.map((text) => (process.stdout.isTTY ? forTerminal(text) : text).replace(/\n?$/, "\n"));
  return report(given, outcome, shown.join(""));
}

async function requestOnce(given: Invocation, method: string, params: string): Promise<Outcome> {
  const config = loadConfig(given.text("config"));
  const origin = launchOrigin(given);
  checkOrigin(origin, config);
  const gateway = new Gateway(config, { logLevel: "warn" });
  void stopSignal().then(() => gateway.close());
  try {
    return await requestLocally(gateway.services, origin, method, params, { connection: new ConnectionState() });
  } finally {
    await gateway.close();
  }
}

function elementsOf({ members }: Outcome, key: string): ReturnType<typeof membersOf>[] {
  return (scan(memberNamed(members, key)?.text ?? "[]").elements ?? []).map(membersOf);
}

function report(given: Invocation, outcome: Outcome, text: string): number {
  const isError = outcome.kind === "error";
  if (given.has("json")) print(`${onOneLine(isError ? `{"error":${outcome.text}}` : outcome.text)}\n`);
  else if (isError) {
    const message = printable(rpcErrorOf(outcome).message).replace("tools/list", "`workgate tools`");
    process.stderr.write(`workgate: ${message}\n`);
  } else print(text);
  return isError || memberNamed(outcome.members, "isError")?.text === "true" ? 1 : 0;
}
