// A tool's result may link to a resource that no list contains. Remembering who gave it says where to read it.
import type { Downstream } from "../downstream/downstream.js";
import { scan } from "../protocol/json.js";
import { memberNamed, membersAt, membersOf, stringAt } from "../protocol/members.js";
import type { Outcome } from "../protocol/message.js";
import type { Session } from "../session/session.js";
import type { Call } from "./call.js";

const MOST_LINKS = 256;
const LONGEST_URI = 2048;
const givers = new WeakMap<Session, Map<string, string>>();

export function noteLinks({ seat }: Call, server: Downstream, { members }: Outcome): void {
  if (!seat || !server.listingFor(seat)?.hello.capabilities.resources) return;
  const content = memberNamed(members, "content")?.text;
  if (!content?.includes('"uri"')) return;
  const links = givers.get(seat.session) ?? new Map<string, string>();
  givers.set(seat.session, links);
  for (const block of (scan(content).elements ?? []).map(membersOf)) {
    const uri = stringAt(block, "uri") ?? stringAt(membersAt(block, "resource"), "uri");
    if (uri === undefined || uri.length > LONGEST_URI) continue;
    links.delete(uri);
    links.set(uri, server.config.name);
    if (links.size > MOST_LINKS) links.delete(links.keys().next().value as string);
  }
}

/** The name of the server that last gave this session the URI. */
export function giverOf(session: Session, uri: string): string | undefined {
  return givers.get(session)?.get(uri);
}
