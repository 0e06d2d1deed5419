// What a host sends and is shown, over HTTP and through the library alike.
import { z } from "zod";
import { foldKey, isRecord } from "../protocol/members.js";
import { isSessionId, MAX_SESSION_ID_LENGTH } from "../protocol/params.js";
import { countUpTo } from "./input.js";

const MAX_TTL_SECONDS = 10 * 365 * 86_400;
const MAX_ENTRIES = 128;
const MAX_DEPTH = 32;
/** Linux starts no program that has a variable of 128 KiB. */
const MAX_TEXTS_BYTES = 96 << 10;
const MAX_SMALL_BYTES = 16 << 10;
const MAX_SETTINGS_BYTES = 256 << 10;
const NAME = /^[\w./-]{1,128}$/;
const NAME_RULE = "a name must be 1 to 128 letters, digits, '_', '.', '/' or '-'.";
/** Keys of `_meta` that the gateway, MCP or tracing gives a meaning. */
const RESERVED_KEY =
  /^(agent-(working-dir|session-id)|progresstoken|trace(parent|state)|baggage|workgate\/.*|codex\/sandbox-state.*|([\w-]+\.)?(modelcontextprotocol|mcp)(\.[\w.-]+)?\/.*)$/;

/** An object of bounded size. Names are checked first, since zod would drop `__proto__` without a word. */
function entries<Value>(
  value: z.ZodType<Value>,
  maxBytes: number,
  problemWith: (name: string, others: string[]) => string | false = () => false,
): z.ZodType<Record<string, Value>> {
  const checkNames = (given: unknown, context: z.RefinementCtx): unknown => {
    const names = isRecord(given) ? Object.keys(given) : [];
    if (names.length > MAX_ENTRIES) context.addIssue(`there may be ${MAX_ENTRIES} of these at most.`);
    else if (isDeeperThan(MAX_DEPTH, given)) context.addIssue(`this may be nested ${MAX_DEPTH} deep at most.`);
    else {
      const problems = names.map((name, index) =>
        name === "__proto__" ? "no name can be __proto__." : problemWith(name, names.slice(0, index)),
      );
      for (const problem of new Set(problems)) if (problem) context.addIssue(problem);
    }
    return given;
  };
  const sizeOf = (each: Value): number =>
    Buffer.byteLength(typeof each === "string" ? each : (JSON.stringify(each) ?? ""));
  const fits = (all: Record<string, Value>): boolean =>
    Object.values(all).reduce((sum, each) => sum + sizeOf(each), 0) <= maxBytes;
  return z.preprocess(
    checkNames,
    z.record(z.string(), value).refine(fits, `the values may have ${maxBytes} bytes in all.`),
  );
}

function isDeeperThan(levels: number, value: unknown): boolean {
  if (typeof value !== "object" || value === null) return false;
  return levels === 0 || Object.values(value).some((inner) => isDeeperThan(levels - 1, inner));
}

function problemWithMetaKey(name: string, others: string[]): string | false {
  if (!NAME.test(name)) return NAME_RULE;
  if (RESERVED_KEY.test(foldKey(name)))
    return `the key ${name} is reserved. Use a prefix of your own, such as example.com/user.`;
  return (
    others.some((other) => foldKey(other) === foldKey(name)) && `the key ${name} is there in another letter case too.`
  );
}

function problemWithVariable(name: string): string | false {
  if (!/^[A-Za-z_]\w{0,127}$/.test(name))
    return "a name must be 1 to 128 letters, digits or '_', and not begin with a digit.";
  return /^WORKGATE_/i.test(name) && "names that begin with WORKGATE_ are reserved.";
}

function hasRoundedNumber(value: unknown): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return typeof value === "object" && value !== null && Object.values(value).some(hasRoundedNumber);
}

const plainText = z.string().refine((value) => !value.includes("\0"), "this must not contain NUL.");
const metaValue = z
  .unknown()
  .refine((value) => z.json().safeParse(value).success, "this must be a JSON value.")
  .refine((value) => !hasRoundedNumber(value), "a number this large loses digits. Send it as text.");
const isVariableName = (name: string): boolean => NAME.test(name) && !name.includes("/");

const settings = {
  profile: z.string().describe("One of the configuration's profiles.").nullable(),
  policy: entries(z.unknown(), MAX_SETTINGS_BYTES).describe("The keys of a profile. It narrows the session's policy."),
  mcpServers: entries(z.unknown(), MAX_SETTINGS_BYTES).describe(
    "Servers that only this session has. They are never shown again.",
  ),
  vars: entries(plainText, MAX_TEXTS_BYTES, (name) => !isVariableName(name) && NAME_RULE.replace(", '/'", "")).describe(
    "Values for `${session:NAME}`, which are never shown again.",
  ),
  env: entries(plainText, MAX_TEXTS_BYTES, problemWithVariable).describe(
    "Variables for its commands, which are never shown again.",
  ),
  meta: entries(metaValue, MAX_SMALL_BYTES, problemWithMetaKey).describe(
    "Keys for every call's `_meta`, in place of the agent's copies.",
  ),
  labels: entries(plainText, MAX_SMALL_BYTES, (name) => !NAME.test(name) && NAME_RULE).describe(
    "For finding the session. Children do not inherit them.",
  ),
};
const workingDir = z.string().describe("The session's root: an absolute path, `~/…` or a `file:` URI.");
const ttlSeconds = z
  .number()
  .positive()
  .max(MAX_TTL_SECONDS)
  .nullable()
  .describe("The session is deleted this long from now. `null` means no time limit.");

export const sessionChanges = z.strictObject({ workingDir, ttlSeconds, ...settings }).partial();

export const newSession = sessionChanges.extend({
  workingDir,
  id: z
    .string()
    // A URL's path cannot hold `.` or `..`, however they are escaped.
    .refine(
      (id) => isSessionId(id) && id !== "." && id !== "..",
      `this must be 1 to ${MAX_SESSION_ID_LENGTH} characters without NUL, and not "." or "..".`,
    )
    .describe("The default is a random UUID.")
    .optional(),
  parent: z.string().describe("A host's session that this one lies within, inherits from, and ends with.").optional(),
});

export const paging = z.strictObject({
  limit: countUpTo(1000).describe("The most sessions to give. The default is 100.").optional(),
  cursor: z
    .string()
    .regex(/^([\da-f]{32}|u.+|)$/, "this must be the nextCursor of an earlier answer.")
    .describe("The `nextCursor` of the page before.")
    .optional(),
  sort: z
    .literal("used")
    .describe("The latest used first, in one page. It looks at every live session, and at the first 1,000 others.")
    .optional(),
  label: z
    .string()
    .regex(/^[^=]+=/, "write this as NAME=VALUE.")
    .describe("Only sessions with this label, as `NAME=VALUE`.")
    .optional(),
});

export const toolCall = z.strictObject({
  name: z.string().describe("The tool, as the session lists it."),
  arguments: z.looseObject({}).optional(),
});

export const bySession = z.strictObject({ session: z.string().describe("Only this session's.").optional() });

export const auditQuery = bySession.extend({
  count: countUpTo(10_000).describe("The most entries to give. The default is 100.").default(100),
  dir: z.string().describe("Only calls in this directory, or below it. Give its real path.").optional(),
});

export const decision = z.strictObject({
  approve: z.boolean(),
  reason: z.string().max(2000).describe("It is told to the model, and recorded.").optional(),
  by: z.string().min(1).max(200).describe("Who answered, for the audit. The default is `owner`.").default("owner"),
  remember: z
    .boolean()
    .describe("The call's rules hold no more calls of its session. It needs `approve`, and the call's `canRemember`.")
    .optional(),
});

export const time = z.string().meta({ format: "date-time" });

export const sessionInfo = z.object({
  id: z.string(),
  pinned: z.boolean().describe("Whether a host made it."),
  stored: z.boolean().describe("Whether it survives a restart, as pinned and named sessions do."),
  profile: z.string().nullable(),
  parent: z.string().nullable(),
  labels: z.record(z.string(), z.string()),
  meta: z.looseObject({}).describe("Its own keys, without those that it inherits."),
  policy: z.looseObject({}).nullable().describe("Its own, without what it inherits."),
  servers: z.array(z.string()).describe("The names of its own `mcpServers`."),
  root: z.string().nullable(),
  workingDir: z.string().nullable().describe("After reports and moves. `null` while it is not set."),
  createdAt: time,
  usedAt: time,
  expiresAt: time.nullable(),
  agent: z.string().nullable().describe("The name that its agent gives itself."),
  branch: z.string().nullable().describe("The git branch of `workingDir`."),
  connected: z.boolean().describe("Whether an agent has a stream open for it, or a request in flight."),
  calls: z
    .array(
      z.object({
        callId: z.string(),
        tool: z.string(),
        command: z.string().optional(),
        paths: z.array(z.string()).readonly().optional(),
        startedAt: time,
        held: z.boolean().describe("It waits for a person or for its turn, and has done nothing yet."),
      }),
    )
    .describe("The tool calls that have not ended, oldest first. At most 100."),
  processes: z
    .array(z.object({ pid: z.int(), parentPid: z.int().nullable(), command: z.string() }))
    .describe("What its commands have started that is still running."),
  ports: z
    .array(z.object({ port: z.int(), url: z.string() }))
    .describe("What it listens on in a loopback of its own, and where the machine that serves it reaches each port."),
});
