// The keys of `policy` and of a profile. The descriptions become gateway.schema.json and docs/reference/configuration.md.
import { z } from "zod";
import { count, flag, type List, list, names, text } from "../value-schemas.js";
import { parseAllowEntry } from "./network.js";

const rules = (what: string, allow: string): z.ZodObject<Record<"allow" | "deny" | "ask", List>, z.core.$strict> =>
  z.strictObject({
    allow: names(`${allow} Absent means no restriction; empty means that nothing is allowed.`),
    deny: names(`${what} that are refused. Deny beats ask.`),
    ask: names(`${what} that wait for a person's approval. Ask beats allow.`),
  });

export const hostNames = (description: string): List =>
  z
    .array(text.regex(/^[^/\s]+$/, "give only the host's name, such as example.com, with no scheme or path."))
    .optional()
    .describe(description);

const allowEntry = text.refine(
  (entry) => parseAllowEntry(entry) !== undefined,
  "write a host (example.com), its subdomains (*.example.com), a host and a port (example.com:443), or *. Give no scheme, path or range of addresses.",
);

const networkRules = z.strictObject({
  allow: z
    .array(allowEntry)
    .optional()
    .describe(
      "Hosts that commands reach through the gateway's proxy: `host`, `*.domain` or `host:port`. `*` is any public address. A loopback, private or link-local address needs an entry that names its host exactly. Absent means none.",
    ),
  localPorts: z
    .array(z.int().min(1).max(65_535))
    .max(256)
    .optional()
    .describe("The machine's own ports, which appear at the same number on the session's loopback. Absent means none."),
});

const MAX_ARGUMENT_RULES = 256;

const argumentRule = z
  .strictObject({
    tools: z.array(text.trim()).min(1).describe("The tools that the rule is for, as globs over `PREFIX__name`."),
    argument: text.trim().describe("The argument's name, or a dotted path such as `issue.repo`."),
    allow: list("Globs, one of which each value must match. A missing argument or variable, or an object, is refused."),
    deny: list("Globs for values that are refused."),
    ask: list("Globs for values that wait for a person's approval."),
  })
  .refine(({ allow, deny, ask }) => allow ?? deny ?? ask, "a rule needs allow, deny or ask.");

export const policySchema = z.strictObject({
  tools: rules("Tools", "The only tools that are listed and can be called.")
    .optional()
    .describe("Rules over tool names. Each is a glob (`*`, `?`) over `PREFIX__name`."),
  commands: rules("Commands", "The only commands that may run.")
    .optional()
    .describe("Rules over shell commands. Each is a command's leading words, each word a glob: `npm run *`."),
  arguments: z
    .array(argumentRule)
    .max(MAX_ARGUMENT_RULES)
    .optional()
    .describe(
      "Rules over the values of arguments. In a glob, `${session:NAME}` is the session's variable, as literal text.",
    ),
  paths: z
    .strictObject({
      readable: list("Directories beyond the root that may be read."),
      writable: list("Directories beyond the root that may be read and written."),
    })
    .optional()
    .describe("Grants beyond a session's root. Absent means none."),
  exclude: z
    .strictObject({
      patterns: list(
        "Gitignore patterns. A list in `policy` replaces the default: `.env` and `.env.*`, less `.env.example`, `.env.sample` and `.env.template`.",
      ),
      paths: list("Literal paths, counted from the root and from each repository's top."),
      secrets: list("Gitignore patterns that are also masked inside the sandbox, so that no program reads them."),
    })
    .optional()
    .describe("Files that file tools and literal command arguments cannot reach."),
  readOnly: flag(
    "No writing tools, and of other servers only tools with `readOnlyHint`. Commands run on a read-only root, and not at all without a sandbox. Off by default.",
  ),
  hosts: hostNames("Hosts that `http_request` may reach. Absent means none."),
  sandbox: z
    .enum(["auto", "required", "off"])
    .optional()
    .describe(
      "Whether commands run in a sandbox. `auto`, the default, uses it where it works, and means `required` for a pinned session.",
    ),
  network: z
    .union([z.boolean(), networkRules])
    .optional()
    .describe(
      '`true` gives commands the machine\'s network, and `false` none. An object gives each session a loopback of its own, and only what it lists. Unless this is `true`, commands run only in a sandbox. The default is `true`, and `{ "allow": ["*"] }` for a pinned session unless `sandbox` is `off`.',
    ),
  limits: z
    .strictObject({
      memoryMb: count.optional().describe("The most memory that its commands hold together, in megabytes."),
      processes: count.optional().describe("The most processes that its commands run at once."),
      callsPerMinute: count
        .max(100_000)
        .optional()
        .describe("The most tool calls in any minute, with those of its children."),
      resultBytes: count
        .min(1000)
        .optional()
        .describe("The most text of another server's result that is passed on. `read_cut_result` gives the rest."),
    })
    .optional()
    .describe("Bounds on each session. Absent means no limit."),
  sshAgent: flag("Passes the SSH agent's socket into the sandbox, for `git push`. Off by default."),
});
