import { z } from "zod";
import { digestOf } from "../digest.js";
import type { PolicySettings } from "../policy/policy.js";
import { policySchema } from "../policy/schema.js";
import type { Format } from "../store/store.js";
import { type OpenTerminal, openTerminalsSchema } from "./terminals.js";

/** All that outlives a process of a named or pinned session. Other sessions keep the same in memory. */
export interface SessionRecord {
  /** See `versionFor`. */
  readonly version: 1 | 2;
  readonly id: string;
  readonly profile?: string | undefined;
  /** Times are milliseconds since 1970. `usedAt` lags by up to an hour. */
  readonly createdAt: number;
  readonly usedAt: number;
  readonly expiresAt?: number | undefined;
  /** Present exactly when the session is pinned. */
  readonly host?: HostSettings | undefined;
  /** The name of the agent that used it, when it was last stored. */
  readonly agent?: string | undefined;
  /** The last good directory that a call reported. */
  readonly reported?: string | undefined;
  readonly move?: Move | undefined;
  readonly blockedCommands?: readonly string[] | undefined;
  readonly allowedDirectories?: readonly string[] | undefined;
  readonly terminals?: readonly OpenTerminal[] | undefined;
  /** The addresses of the sessions that were made with this one as their parent. Some may have gone since. */
  readonly children?: readonly string[] | undefined;
}

type Texts = Readonly<Record<string, string>>;
type JsonObject = Readonly<Record<string, unknown>>;

export interface HostSettings {
  readonly tokenHash: string;
  /** Present once the token has been replaced. */
  readonly firstTokenHash?: string | undefined;
  readonly root: string;
  readonly vars?: Texts | undefined;
  readonly env?: Texts | undefined;
  readonly labels?: Texts | undefined;
  readonly meta?: JsonObject | undefined;
  /** Its paths are real and absolute. */
  readonly policy?: PolicySettings | undefined;
  /** As the host wrote them. */
  readonly mcpServers?: JsonObject | undefined;
  /** The time tells the parent from a later session with its id. */
  readonly parent?: { readonly id: string; readonly createdAt: number } | undefined;
}

export interface Move {
  readonly workingDir: string;
  readonly root: string;
  /** What was being reported when the move was made. The move holds until that changes. */
  readonly over: string | null;
  /** Where Claude Code itself was working then, if its hook said so. The move also ends when that changes. */
  readonly callerDir?: string | undefined;
}

export const MAX_GENERATIONS = 8;
export const UNUSED_MS = 30 * 86_400_000;

const MAX_DATE_MS = 8.64e15;

export const SESSIONS: Format<SessionRecord> = {
  collection: "sessions",
  isVital: true,
  version: 2,
  schema: z.lazy(() => {
    const time = z.number().min(-MAX_DATE_MS).max(MAX_DATE_MS);
    const list = z.array(z.string()).optional();
    const texts = z.record(z.string(), z.string()).optional();
    const host = z.object({
      tokenHash: z.string(),
      firstTokenHash: z.string().optional(),
      root: z.string(),
      vars: texts,
      env: texts,
      labels: texts,
      meta: z.looseObject({}).optional(),
      policy: policySchema.optional(),
      mcpServers: z.looseObject({}).optional(),
      parent: z.object({ id: z.string(), createdAt: time }).optional(),
    });
    return z.object({
      version: z.literal([1, 2]),
      id: z.string(),
      profile: z.string().optional(),
      createdAt: time,
      usedAt: time,
      expiresAt: time.optional(),
      host: host.optional(),
      agent: z.string().optional(),
      reported: z.string().optional(),
      move: z.object({ workingDir: z.string(), root: z.string(), over: z.string().nullable() }).optional(),
      blockedCommands: list,
      allowedDirectories: list,
      terminals: openTerminalsSchema.optional(),
      children: list,
    });
  }),
};

/** A release that knows only version 1 would serve a session without these settings, so it must leave such a one alone. */
export function versionFor({ policy, mcpServers, env, meta, parent }: HostSettings): 1 | 2 {
  return (policy ?? mcpServers ?? env ?? meta ?? parent) ? 2 : 1;
}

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
  return one.createdAt === other.createdAt && firstTokenHashOf(one) === firstTokenHashOf(other);
}

/** Stands for a pinned session for its whole life, whatever its token is now. */
export function firstTokenHashOf({ host }: SessionRecord): string | undefined {
  return host?.firstTokenHash ?? host?.tokenHash;
}
