import { digestOf } from "../digest.js";
import { isRecord } from "../protocol/members.js";
import type { Format } from "../store/store.js";

/** All that outlives a process of a named or pinned session. Other sessions keep the same in memory. */
export interface SessionRecord {
  readonly version: 1;
  readonly id: string;
  readonly profile?: string | undefined;
  /** Times are milliseconds since 1970. `usedAt` lags by up to an hour. */
  readonly createdAt: number;
  readonly usedAt: number;
  readonly expiresAt?: number | undefined;
  /** Present exactly when the session is pinned. */
  readonly host?: HostSettings | undefined;
  /** The last good directory that a call reported. */
  readonly reported?: string | undefined;
  readonly move?: Move | undefined;
  readonly blockedCommands?: readonly string[] | undefined;
  readonly allowedDirectories?: readonly string[] | undefined;
}

export interface HostSettings {
  readonly tokenHash: string;
  readonly root: string;
  readonly vars?: Readonly<Record<string, string>> | undefined;
}

export interface Move {
  readonly workingDir: string;
  readonly root: string;
  /** What was being reported when the move was made. The move holds until that changes. */
  readonly over: string | null;
}

export const UNUSED_MS = 30 * 86_400_000;

const isText = (value: unknown): boolean => typeof value === "string";
const isTime = (value: unknown): boolean => typeof value === "number" && !Number.isNaN(new Date(value).getTime());
const areTexts = (value: unknown): boolean => Array.isArray(value) && value.every(isText);
const absentOr = (value: unknown, holds: (value: unknown) => boolean): boolean => value === undefined || holds(value);

export const SESSIONS: Format<SessionRecord> = {
  shelf: "sessions",
  version: 1,
  accepts: (record) =>
    isText(record.id) &&
    [record.createdAt, record.usedAt].every(isTime) &&
    absentOr(record.expiresAt, isTime) &&
    [record.profile, record.reported].every((value) => absentOr(value, isText)) &&
    [record.blockedCommands, record.allowedDirectories].every((value) => absentOr(value, areTexts)) &&
    absentOr(record.move, (move) => isRecord(move) && areTexts([move.workingDir, move.root])) &&
    absentOr(
      record.host,
      (host) =>
        isRecord(host) &&
        areTexts([host.tokenHash, host.root]) &&
        absentOr(host.vars, (vars) => isRecord(vars) && areTexts(Object.values(vars))),
    ),
};

/** Pinned sessions, whatever their profile, share their addresses with names that have none, so the two cannot clash. */
export function addressOf(id: string, profile?: string): string {
  return digestOf(profile === undefined ? [id] : [id, profile]);
}

export function statelessAddress(profile: string | undefined, directory: string): string {
  return `stateless\0${profile ?? "\0"}\0${directory}`;
}

export function newRecord(id: string, profile: string | undefined): SessionRecord {
  const now = Date.now();
  return { version: 1, id, profile, createdAt: now, usedAt: now };
}

export function hasExpired({ expiresAt, usedAt }: SessionRecord): boolean {
  const now = Date.now();
  return now >= (expiresAt ?? Number.POSITIVE_INFINITY) || now - usedAt > UNUSED_MS;
}

/** False if one was deleted and the other made under the same id. */
export function isSameSession(one: SessionRecord, other: SessionRecord): boolean {
  return one.createdAt === other.createdAt && one.host?.tokenHash === other.host?.tokenHash;
}
