// What a host sends and is shown, over HTTP and through the library alike.
import { z } from "zod";
import { isRecord } from "../protocol/members.js";
import { isSessionId, LONGEST_SESSION_ID } from "../protocol/params.js";
import { countUpTo } from "./input.js";

const LONGEST_TTL_SECONDS = 10 * 365 * 86_400;
const MOST_VARS = 128;
/** Linux starts no program that has a variable of 128 KiB. */
const VARS_BYTES = 96 << 10;
const VAR_NAME = /^(?!__proto__$)[\w.-]{1,128}$/;

/** Names are checked first, since zod would drop `__proto__` without a word. */
function withGoodNames(value: unknown, context: z.RefinementCtx): unknown {
  const names = isRecord(value) ? Object.keys(value) : [];
  if (names.length > MOST_VARS) context.addIssue(`there may be ${MOST_VARS} variables at most.`);
  else if (!names.every((name) => VAR_NAME.test(name)))
    context.addIssue("a name must be 1 to 128 letters, digits, '_', '.' or '-', and not __proto__.");
  return value;
}

const vars = z.preprocess(
  withGoodNames,
  z
    .record(
      z.string(),
      z.string().refine((value) => !value.includes("\0"), "this must not contain NUL."),
    )
    .refine(
      (all) => Buffer.byteLength(Object.values(all).join("")) <= VARS_BYTES,
      `the values may have ${VARS_BYTES} bytes in all.`,
    )
    .describe("Values for `${session:NAME}`, which are never shown again. They replace all earlier ones."),
);
const workingDir = z.string().describe("The session's root: an absolute path, `~/…` or a `file:` URI.");
const ttlSeconds = z
  .number()
  .positive()
  .max(LONGEST_TTL_SECONDS)
  .nullable()
  .describe("The session is deleted this long from now. `null` means no time limit.");

export const newSession = z.strictObject({
  workingDir,
  id: z
    .string()
    // A URL's path cannot hold `.` or `..`, however they are escaped.
    .refine(
      (id) => isSessionId(id) && id !== "." && id !== "..",
      `this must be 1 to ${LONGEST_SESSION_ID} characters without NUL, and not "." or "..".`,
    )
    .describe("The default is a random UUID.")
    .optional(),
  profile: z.string().describe("One of the configuration's profiles.").nullish(),
  ttlSeconds: ttlSeconds.optional(),
  vars: vars.optional(),
});

export const sessionChanges = z.strictObject({ workingDir, ttlSeconds, vars }).partial();

export const paging = z.strictObject({
  limit: countUpTo(1000).describe("The most sessions to give. The default is 100.").optional(),
  cursor: z
    .string()
    .regex(/^([\da-f]{32}|u.+|)$/, "this must be the nextCursor of an earlier answer.")
    .describe("The `nextCursor` of the page before.")
    .optional(),
});

export const decision = z.strictObject({ approve: z.boolean() });

export const time = z.string().meta({ format: "date-time" });

export const sessionInfo = z.object({
  id: z.string(),
  pinned: z.boolean().describe("Whether a host made it."),
  stored: z.boolean().describe("Whether it survives a restart, as pinned and named sessions do."),
  profile: z.string().nullable(),
  root: z.string().nullable(),
  workingDir: z.string().nullable().describe("After reports and moves. `null` while it is not set."),
  createdAt: time,
  usedAt: time,
  expiresAt: time.nullable(),
});
