// A pinned session's `Mcp-Session-Id` holds what its agent said in `initialize`. Any process can then open the connection
// again from the id alone, and nothing is stored. The id is no secret, and gives nothing without the session's token.
import { randomUUID } from "node:crypto";
import { digestOf } from "../../digest.js";
import { clientNameOf } from "../../protocol/agent-habits.js";
import type { Member } from "../../protocol/json.js";
import { member, membersOf, objectText, replacing, stringAt } from "../../protocol/members.js";
import { type LegacySettings, settingsOf } from "../legacy.js";

const KEPT_KEYS = ["protocolVersion", "capabilities", "clientInfo"];
/** Proxies allow about 4 KiB for all the headers of a response. */
const MAX_SAVED_BYTES = 1536;

/** Gives nothing if the agent has said too much for a header. */
export function resumableId(holder: string, hello: readonly Member[], dir: string | undefined): string | undefined {
  const whole = [...hello.filter(({ key }) => KEPT_KEYS.includes(key)), member("dir", dir ?? null)];
  // An icon can make `clientInfo` long, and only the name decides anything.
  const brief = replacing(
    whole,
    member("clientInfo", { name: clientNameOf(settingsOf(hello).clientInfo), version: "" }),
  );
  const saved = [whole, brief]
    .map((each) => Buffer.from(objectText(each)))
    .find(({ length }) => length <= MAX_SAVED_BYTES);
  const body = saved && `${randomUUID()}.${saved.toString("base64url")}`;
  return body && `${body}.${digestOf([holder, body])}`;
}

/** Gives nothing unless the id was made for this holder. */
export function readResumableId(
  id: string,
  holder: string | undefined,
): { settings: LegacySettings; dir: string | undefined } | undefined {
  const [, body, saved = "", digest] = /^([\da-f-]{36}\.([\w-]{1,2048}))\.(\w+)$/.exec(id) ?? [];
  if (holder === undefined || digest !== digestOf([holder, body])) return undefined;
  const members = membersOf(Buffer.from(saved, "base64url").toString());
  return { settings: settingsOf(members), dir: stringAt(members, "dir") };
}
