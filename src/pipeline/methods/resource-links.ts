// A tool's result may link to a resource that no list contains. Remembering who gave it says where to read it.
import { LruMap } from "toad-cache";
import type { Catalogue } from "../../catalogue/catalogue.js";
import type { Downstream } from "../../outbound/downstream.js";
import type { CallContext } from "../../policy/context.js";
import { withPagesRenamed } from "../../protocol/apps.js";
import { scan } from "../../protocol/json.js";
import { memberNamed, membersAt, membersOf, stringAt } from "../../protocol/members.js";
import { type Outcome, outcomeFrom } from "../../protocol/message.js";
import type { Session } from "../../session/session.js";

const MAX_LINKS = 256;
const MAX_URI_LENGTH = 2048;
const serversByLink = new WeakMap<Session, LruMap<string>>();

export function noteLinks(session: Session, context: CallContext, server: Downstream, { members }: Outcome): void {
  if (!server.listingFor(context)?.hello.capabilities.resources) return;
  const content = memberNamed(members, "content")?.text;
  if (!content?.includes('"uri"')) return;
  const links = serversByLink.get(session) ?? new LruMap<string>(MAX_LINKS);
  serversByLink.set(session, links);
  for (const block of (scan(content).elements ?? []).map(membersOf)) {
    const uri = stringAt(block, "uri") ?? stringAt(membersAt(block, "resource"), "uri");
    if (uri === undefined || uri.length > MAX_URI_LENGTH) continue;
    links.set(uri, server.config.name);
  }
}

/** The name of the server that last gave this session the URI. */
export function giverOf(session: Session, uri: string): string | undefined {
  return serversByLink.get(session)?.get(uri);
}

/** A result may name a page as its tool does. */
export function withExposedPages(
  catalogue: Catalogue,
  context: CallContext,
  server: Downstream,
  outcome: Outcome,
): Outcome {
  if (!memberNamed(outcome.members, "_meta")?.text.includes('"ui')) return outcome;
  const members = withPagesRenamed(outcome.members, (uri) => catalogue.tableFor(context).exposedUri(server, uri));
  return members === outcome.members ? outcome : outcomeFrom(outcome.kind, members);
}
