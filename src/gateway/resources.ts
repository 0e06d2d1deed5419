import { isDeepStrictEqual } from "node:util";
import type { Downstream } from "../downstream/downstream.js";
import type { Entry, Resources } from "../downstream/listing.js";
import type { Watcher } from "../downstream/watchers.js";
import { matchesGlob } from "../policy/glob.js";
import { member, membersOf, objectText, rawMember, replacing, stringAt } from "../protocol/members.js";
import { INVALID_PARAMS, type Outcome, outcomeFrom, RpcError } from "../protocol/message.js";
import { within } from "../time.js";
import { checkServerPath } from "./arguments.js";
import type { Call } from "./call.js";
import { LIST_PATIENCE_MS } from "./catalogue.js";
import { checkSeat, deliver } from "./delivery.js";
import type { Gateway } from "./gateway.js";
import { giverOf } from "./links.js";
import { isPremature, wantsDirectory } from "./routing.js";
import type { Seat } from "./seat.js";
import { seatCall, settleSeat } from "./seating.js";

const RESOURCE_NOT_FOUND = -32002;
const PAGE = 1000;
const LONGEST_WATCHED_URI = 8192;
/** A URI that two servers publish is exposed as `workgate:SERVER/URI`, which keeps a template a template. */
const QUALIFIED = /^workgate:([^/]+)\/(.*)$/s;

interface Published extends Resources {
  readonly server: Downstream;
}

interface Located {
  readonly server: Downstream;
  /** The server's own spelling. */
  readonly uri: string;
}

export async function listResources(gateway: Gateway, call: Call, kind: keyof Resources): Promise<Outcome> {
  const cursor = stringAt(call.params.members, "cursor");
  if (cursor !== undefined && !/^\d{1,9}$/.test(cursor))
    throw new RpcError(INVALID_PARAMS, "This cursor is not one that the gateway gave.");
  const began = Date.now();
  const seat = await seatCall(gateway, call);
  const published = await publishedBy(gateway, seat, await publishers(gateway, seat), cursor === undefined, began);
  const counts = new Map<string, number>();
  for (const { name } of published.flatMap((each) => each[kind])) counts.set(name, (counts.get(name) ?? 0) + 1);
  const all = published.flatMap(({ server, [kind]: entries }) => entries.map((entry) => ({ server, entry })));
  const [start, end] = [Number(cursor ?? 0), Number(cursor ?? 0) + PAGE];
  const texts = all
    .slice(start, end)
    .filter(({ server, entry }) => kind === "templates" || mayRead(seat, server, entry.name))
    .map(({ server, entry }) => (counts.get(entry.name) === 1 ? entry.text : qualified(server, entry, kind)));
  const list = rawMember(kind === "templates" ? "resourceTemplates" : kind, `[${texts.join(",")}]`);
  return outcomeFrom("result", end < all.length ? [list, member("nextCursor", String(end))] : [list]);
}

export async function readResource(gateway: Gateway, call: Call): Promise<Outcome> {
  const given = uriOf(call);
  await seatCall(gateway, call);
  const { server, uri } = await locateResource(gateway, call, given);
  if (wantsDirectory(server)) await settleSeat(gateway, call);
  checkResource(call.seat as Seat, { server, uri });
  return deliver(gateway, call, server, replacing(call.params.members, member("uri", uri)));
}

/** For a seated call. Gives a function that ends the subscription. */
export async function watchResource(
  gateway: Gateway,
  call: Call,
  given: string,
  watcher: Watcher,
): Promise<() => void> {
  if (given.length > LONGEST_WATCHED_URI)
    throw new RpcError(INVALID_PARAMS, `A subscription's URI can have ${LONGEST_WATCHED_URI} characters.`);
  const seat = call.seat as Seat;
  const { server, uri } = await locateResource(gateway, call, given);
  if (isPremature(seat, server)) throw seat.notSet();
  checkResource(seat, { server, uri });
  const instance = server.pool.instanceFor(seat);
  instance.addUser(seat.sessionKey);
  const qualifier = given.slice(0, given.length - uri.length);
  return instance.watch(uri, (params) => {
    const updated = stringAt(params, "uri") ?? uri;
    if (mayRead(seat, server, updated)) watcher(replacing(params, member("uri", qualifier + updated)));
  });
}

export function uriOf({ params }: Call): string {
  const uri = stringAt(params.members, "uri");
  if (uri === undefined) throw new RpcError(INVALID_PARAMS, "uri must be the URI of a resource.");
  return uri;
}

/** For a seated call: the one server that a URI or template belongs to. */
export async function locateResource(gateway: Gateway, call: Call, uri: string): Promise<Located> {
  const began = Date.now();
  const servers = await publishers(gateway, call.seat as Seat);
  const [, name, inner = ""] = QUALIFIED.exec(uri) ?? [];
  const named = servers.find(({ config }) => encodeURIComponent(config.name) === name);
  if (named) return { server: named, uri: inner };
  if (servers.length === 1) return { server: servers[0] as Downstream, uri };

  const seat = servers.some(wantsDirectory) ? await settleSeat(gateway, call) : (call.seat as Seat);
  const giver = servers.find(({ config }) => config.name === giverOf(seat.session, uri));
  if (giver) return { server: giver, uri };
  let owners = ownersOf(await publishedBy(gateway, seat, servers, false, began), uri);
  if (owners.length === 0) owners = ownersOf(await publishedBy(gateway, seat, servers, true, began), uri);
  if (owners.length === 1) return { server: owners[0] as Downstream, uri };
  const choices = owners.map((server) => qualify(server, uri)).join(" or ");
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

async function publishers({ catalogue }: Gateway, seat: Seat): Promise<Downstream[]> {
  const view = await catalogue.fullViewFor(seat);
  return view.servers.filter(
    (server, index) => view.listings[index]?.hello.capabilities.resources && view.allowsServer(seat.policy, server),
  );
}

/** Resources come only from the instance that serves this session. A slow one joins later, with `list_changed`. */
async function publishedBy(
  gateway: Gateway,
  seat: Seat,
  servers: Downstream[],
  fresh: boolean,
  began: number,
): Promise<Published[]> {
  const listsOf = async (server: Downstream): Promise<Published[]> => {
    if (!server.canRunAt(seat) || isPremature(seat, server)) return [];
    const instance = server.pool.instanceFor(seat);
    instance.addUser(seat.sessionKey);
    const coming = instance.resources(fresh);
    const lists = await within(Math.max(500, began + LIST_PATIENCE_MS - Date.now()), coming);
    if (lists) return [{ server, ...lists }];
    const earlier = instance.lastResources;
    void coming.then(
      (late) =>
        isDeepStrictEqual(late, earlier) || gateway.listeners.listChanged("resources", new Set([seat.sessionKey])),
      () => {},
    );
    return earlier ? [{ server, ...earlier }] : [];
  };
  return (await Promise.all(servers.map((server) => listsOf(server).catch(() => [])))).flat();
}

function checkResource(seat: Seat, { server, uri }: Located): void {
  checkSeat(seat, server);
  const { launch, pathArguments } = server.config;
  // URL parsers drop leading spaces and control characters, and tabs and line breaks anywhere.
  const tidied = uri.replace(/^[\0- ]+|[\t\r\n]/g, "");
  if (launch.kind === "stdio" && pathArguments.length > 0 && /^file:/i.test(tidied))
    checkServerPath(seat, server.config, tidied, "read");
}

function mayRead(seat: Seat, server: Downstream, uri: string): boolean {
  try {
    if (server.config.pathArguments.length > 0) checkResource(seat, { server, uri });
    return true;
  } catch {
    return false;
  }
}

function qualify({ config }: Downstream, uri: string): string {
  return `workgate:${encodeURIComponent(config.name)}/${uri}`;
}

function qualified(server: Downstream, { name, text }: Entry, kind: keyof Resources): string {
  return objectText(
    replacing(membersOf(text), member(kind === "templates" ? "uriTemplate" : "uri", qualify(server, name))),
  );
}
