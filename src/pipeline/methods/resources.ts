import { isDeepStrictEqual } from "node:util";
import { within } from "../../async/time.js";
import { LIST_TIMEOUT_MS } from "../../catalogue/catalogue.js";
import { qualify, unqualify } from "../../catalogue/uris.js";
import { Failure } from "../../errors.js";
import type { Downstream } from "../../outbound/downstream.js";
import type { Entry, Resources } from "../../outbound/listing.js";
import { isShared } from "../../outbound/scope.js";
import type { Watcher } from "../../outbound/watchers.js";
import { type CallContext, directoryNotSet } from "../../policy/context.js";
import { matchesGlob } from "../../policy/glob.js";
import { PAGE_SCHEME } from "../../protocol/apps.js";
import { scan } from "../../protocol/json.js";
import { member, memberNamed, membersOf, objectText, rawMember, replacing, stringAt } from "../../protocol/members.js";
import { INVALID_PARAMS, type Outcome, outcomeFrom, RpcError } from "../../protocol/message.js";
import type { Session } from "../../session/session.js";
import { deliver } from "../deliver.js";
import type { AgentRequest } from "../request.js";
import { inSession, type NeedsRoots } from "../resolve.js";
import { assumeThread } from "../resolve/threads.js";
import { checkServerPath } from "../rules/path-arguments.js";
import type { Handler, Services } from "../services.js";
import { subscribe, type Watch } from "../subscriptions.js";
import { giverOf } from "./resource-links.js";

const RESOURCE_NOT_FOUND = -32002;
const PAGE = 1000;
const MAX_WATCHED_URI_LENGTH = 8192;

type ResourceKind = "resources" | "templates";

interface Published extends Resources {
  readonly server: Downstream;
}

interface ResourceRoute {
  readonly server: Downstream;
  /** The server's own spelling. */
  readonly uri: string;
}

export function listResources(kind: ResourceKind): Handler {
  return async (services, given) => {
    const cursor = stringAt(given.params.members, "cursor");
    if (cursor !== undefined && !/^\d{1,9}$/.test(cursor))
      throw new RpcError(INVALID_PARAMS, "This cursor is not one that the gateway gave.");
    const { request, isCertain } = await assumeThread(services, given);
    return inSession(
      services,
      request,
      () => true,
      (context) => pageOf(services, context, kind, cursor, isCertain),
    );
  };
}

async function pageOf(
  services: Services,
  context: CallContext,
  kind: ResourceKind,
  cursor: string | undefined,
  isCertain: (server: Downstream) => boolean,
): Promise<Outcome> {
  const began = Date.now();
  const servers = (await publishers(services, context)).filter(isCertain);
  const published = await publishedBy(services, context, servers, cursor === undefined, began);
  const counts = new Map<string, number>();
  for (const { name } of published.flatMap((each) => each[kind])) counts.set(name, (counts.get(name) ?? 0) + 1);
  const all = published.flatMap(({ server, [kind]: entries }) => entries.map((entry) => ({ server, entry })));
  const [start, end] = [Number(cursor ?? 0), Number(cursor ?? 0) + PAGE];
  const table = services.catalogue.tableFor(context);
  const exposed = (server: Downstream, uri: string): string => {
    const isAlone = counts.get(uri) === 1 || table.pages.namersOf(uri).includes(server);
    return isAlone ? table.exposedUri(server, uri) : qualify(server.config.name, uri);
  };
  const key = kind === "templates" ? "uriTemplate" : "uri";
  const texts = all
    .slice(start, end)
    .filter(({ server, entry }) => kind === "templates" || mayRead(context, server, entry.name))
    .map(({ server, entry }) => renamed(entry, key, exposed(server, entry.name)));
  const list = rawMember(kind === "templates" ? "resourceTemplates" : kind, `[${texts.join(",")}]`);
  return outcomeFrom("result", end < all.length ? [list, member("nextCursor", String(end))] : [list]);
}

export const readResource: Handler = async (services, given) => {
  const named = uriOf(given);
  const { request, isCertain } = await assumeThread(services, given);
  const needsRoots: NeedsRoots = async (tentative) =>
    !request.agent.modern || (await possiblePublishers(services, tentative)).some((server) => server.wantsDirectory);
  return inSession(services, request, needsRoots, async (context, session) => {
    const { server, uri } = await routeResource(services, context, session, named);
    if (!isCertain(server)) {
      throw new Failure(
        "session_required",
        `Several threads share this connection, each with its own instance of server '${server.config.name}', and the request does not say whose it is. Use the server's tools instead.`,
      );
    }
    checkResource(context, { server, uri });
    const params = replacing(request.params.members, member("uri", uri));
    const outcome = await deliver(services, request, context, { server, params });
    return named !== uri && named.startsWith(PAGE_SCHEME) ? withContentsRenamed(outcome, uri, named) : outcome;
  });
};

/** Gives a function that ends the subscription. */
export async function watchResource(
  services: Services,
  context: CallContext,
  session: Session,
  given: string,
  watcher: Watcher,
): Promise<() => void> {
  if (given.length > MAX_WATCHED_URI_LENGTH)
    throw new RpcError(INVALID_PARAMS, `A subscription's URI can have ${MAX_WATCHED_URI_LENGTH} characters.`);
  const tell: Watcher = (params) => session.freed || watcher(params);
  const watchAt = async (at: CallContext): Promise<Watch> => {
    const { server, uri } = await routeResource(services, at, session, given);
    if (server.awaitsRoots(at)) throw directoryNotSet(at);
    checkResource(at, { server, uri });
    // Nothing would stop an instance that is started for a session which has ended meanwhile.
    services.sessions.of(at);
    const instance = server.pool.instanceFor(at);
    instance.addUser(at);
    const end = await instance.watch(uri, (params) => {
      const updated = stringAt(params, "uri") ?? uri;
      const exposed = updated === uri ? given : given === uri ? updated : qualify(server.config.name, updated);
      if (mayRead(at, server, updated)) tell(replacing(params, member("uri", exposed)));
    });
    return { instance, end, isPlaceless: isShared(server.config) && server.config.pathArguments.length === 0 };
  };
  return subscribe(session, context, { watchAt, announce: () => tell([member("uri", given)]) });
}

export function uriOf({ params }: AgentRequest): string {
  const uri = stringAt(params.members, "uri");
  if (uri === undefined) throw new RpcError(INVALID_PARAMS, "uri must be the URI of a resource.");
  return uri;
}

/** The one server that a URI or template belongs to. */
export async function routeResource(
  services: Services,
  context: CallContext,
  session: Session,
  uri: string,
): Promise<ResourceRoute> {
  const began = Date.now();
  const servers = await publishers(services, context);
  for (const server of servers) {
    const own = unqualify(server.config.name, uri);
    if (own !== undefined) return { server, uri: own };
  }
  const table = services.catalogue.tableFor(context);
  const namers = table.pages.namersOf(uri);
  // A page's URI is the claim of the tools that name it, which no other server's list or link can take over.
  const candidates = namers.length > 0 ? servers.filter((server) => namers.includes(server)) : servers;
  const [only, another] = candidates;
  if (only && !another) return { server: only, uri };

  const giver = candidates.find(({ config }) => config.name === giverOf(session, uri));
  if (giver) return { server: giver, uri };
  let owners = namers.length > 0 ? candidates : [];
  for (const fresh of [false, true])
    if (owners.length === 0) owners = ownersOf(await publishedBy(services, context, candidates, fresh, began), uri);
  // A page may read further resources that nothing names.
  if (owners.length === 0 && uri.startsWith(PAGE_SCHEME))
    owners = candidates.filter((server) => table.pages.servers.has(server));
  const [owner, rival] = owners;
  if (owner && !rival) return { server: owner, uri };
  const choices = owners.map((server) => qualify(server.config.name, uri)).join(" or ");
  throw new RpcError(
    RESOURCE_NOT_FOUND,
    owners.length > 0 ? `Several servers have this resource. Use ${choices}.` : "Resource not found",
    { uri },
  );
}

/** By the list, else by a template, else by a scheme that only one server uses. */
function ownersOf(published: Published[], uri: string): Downstream[] {
  const scheme = uri.slice(0, uri.indexOf(":") + 1);
  const tests: ((each: Published) => boolean)[] = [
    ({ resources, templates }) => [...resources, ...templates].some(({ name }) => name === uri),
    ({ templates }) => templates.some(({ name }) => matchesGlob(name.replace(/\{[^}]*\}/g, "*"), uri)),
    ({ resources, templates }) =>
      scheme !== "" && [...resources, ...templates].some(({ name }) => name.startsWith(scheme)),
  ];
  return tests.map((test) => published.filter(test).map(({ server }) => server)).find(({ length }) => length > 0) ?? [];
}

/** Those that publish resources, and those that cannot say before they have a directory. */
async function possiblePublishers(services: Services, context: CallContext): Promise<Downstream[]> {
  const known = await publishers(services, context);
  return [...known, ...services.catalogue.serversFor(context).filter((server) => server.listsOnlyForSessions(context))];
}

async function publishers({ catalogue }: Services, context: CallContext): Promise<Downstream[]> {
  const table = await catalogue.fullTableFor(context);
  return table.servers.filter(
    (server, index) =>
      (table.listings[index]?.hello.capabilities.resources || table.pages.servers.has(server)) &&
      table.allowsServer(context.policy, server),
  );
}

/** Resources come only from the instance that serves this session. A slow one joins later, with `list_changed`. */
async function publishedBy(
  services: Services,
  context: CallContext,
  servers: Downstream[],
  fresh: boolean,
  began: number,
): Promise<Published[]> {
  const listsOf = async (server: Downstream): Promise<Published[]> => {
    if (!server.canRunAt(context) || server.awaitsRoots(context)) return [];
    const instance = server.pool.instanceFor(context);
    instance.addUser(context);
    const coming = instance.resources.get(fresh);
    const lists = await within(Math.max(500, began + LIST_TIMEOUT_MS - Date.now()), coming);
    if (lists) return [{ server, ...lists }];
    const earlier = instance.resources.last;
    void coming.then(
      (late) =>
        isDeepStrictEqual(late, earlier) || services.listeners.listChanged("resources", new Set([context.sessionKey])),
      () => {},
    );
    return earlier ? [{ server, ...earlier }] : [];
  };
  return (await Promise.all(servers.map((server) => listsOf(server).catch(() => [])))).flat();
}

function checkResource(context: CallContext, { server, uri }: ResourceRoute): void {
  const fault = server.faultOfDirectory(context);
  if (fault) throw fault;
  const { launch, pathArguments } = server.config;
  // URL parsers drop leading spaces and control characters, and tabs and line breaks anywhere.
  const tidied = uri.replace(/^[\0- ]+|[\t\r\n]/g, "");
  if (launch.kind === "stdio" && pathArguments.length > 0 && /^file:/i.test(tidied))
    checkServerPath(context, server.config, tidied, "read");
}

function mayRead(context: CallContext, server: Downstream, uri: string): boolean {
  try {
    if (server.config.pathArguments.length > 0) checkResource(context, { server, uri });
    return true;
  } catch {
    return false;
  }
}

function renamed({ name, text }: Entry, key: string, exposed: string): string {
  return exposed === name ? text : objectText(replacing(membersOf(text), member(key, exposed)));
}

/** An agent looks for a page among the contents by the URI that it asked for. */
function withContentsRenamed(outcome: Outcome, own: string, exposed: string): Outcome {
  const { elements } = scan(memberNamed(outcome.members, "contents")?.text ?? "null");
  if (!elements) return outcome;
  const contents = elements.map((text) =>
    stringAt(membersOf(text), "uri") === own ? renamed({ name: own, text }, "uri", exposed) : text,
  );
  return outcomeFrom(outcome.kind, replacing(outcome.members, rawMember("contents", `[${contents.join(",")}]`)));
}
