// What the page knows of sessions, and what it calls them.
import { get } from "./api.js";

export const MAX_LISTED = 1000;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

/** By id, or nothing until they have been loaded. */
let listed;
let hasMore = false;
/** The latest call of each session that has made one, the latest last. */
const lastCalls = new Map();

export async function loadSessions() {
  const { sessions } = await get(`v1/sessions?sort=used&limit=${MAX_LISTED}`);
  listed = { sessions, byId: new Map(sessions.map((session) => [session.id, session])) };
  hasMore = sessions.length === MAX_LISTED;
}

export function noteUse(entry) {
  if (entry.session === null) return;
  lastCalls.delete(entry.session);
  lastCalls.set(entry.session, entry);
  if (lastCalls.size > MAX_LISTED) lastCalls.delete(lastCalls.keys().next().value);
}

/** The latest used first. With more sessions than one page holds, the busy ones are known from their calls. */
export function knownSessions() {
  if (!listed) return undefined;
  const unlisted = [...lastCalls.values()]
    .filter(({ session }) => hasMore && !listed.byId.has(session))
    .map((entry) => ({ ...sessionOf(entry), usedAt: entry.time }));
  const sessions = [...listed.sessions, ...unlisted]
    .map((session) => ({ ...session, usedAt: later(session.usedAt, lastCalls.get(session.id)?.time) }))
    .sort((a, b) => Date.parse(b.usedAt) - Date.parse(a.usedAt));
  return { sessions, hasMore };
}

const later = (one, other = "") => (one > other ? one : other);

/** The calls that have not ended, in the shape of the audit's lines, the longest running first. */
export function runningCalls(sessions = listed?.sessions ?? []) {
  return sessions
    .flatMap(({ id, agent, workingDir, calls }) => calls.map((call) => ({ session: id, agent, workingDir, ...call })))
    .sort((a, b) => Date.parse(a.startedAt) - Date.parse(b.startedAt));
}

/** The session of a call or an approval, as far as that tells if the session is not listed. */
export function sessionOf(call) {
  const { session: id, agent, workingDir } = call;
  const session = listed?.byId.get(id);
  return session && !isOfAnother(call, session) ? session : { id, agent, workingDir, root: workingDir };
}

/** An id can be used again once its session has ended, and under each profile. */
export const isOfAnother = ({ sessionStart }, { createdAt }) =>
  sessionStart !== undefined && sessionStart !== Date.parse(createdAt);

/** A name that somebody chose says something, and the start of a random one only tells two sessions apart. */
export const shortId = (id) => (UUID.test(id) ? id.slice(0, 8) : id);

export const folderOf = ({ root }) => root?.split(/[\\/]/).findLast(Boolean) ?? root;

export function nameOf(session) {
  if (session.id === null) return "No session";
  return [session.agent, folderOf(session) ?? shortId(session.id)].filter(Boolean).join(" · ");
}
