import { z } from "zod";
import { Failure } from "../../errors.js";
import { checkCommandLength, judgeCommand } from "../../policy/commands/index.js";
import { checkPath, type PathUse } from "../../policy/paths.js";
import { type Answer, asFailure, defineTool } from "../../servers/tool.js";
import { directoryNamed } from "../../session/move.js";
import { approve } from "../approval.js";
import { type OwnContext, type OwnTool, requireSession } from "./context.js";

const MOST_ADDITIONS = 256;

export function policyTools(): OwnTool[] {
  return [
    defineTool({
      name: "get_configuration",
      description: "Show the policy and limits that bind this session.",
      effect: "reads",
      input: {},
      run: (_input, context: OwnContext) => configuration(context),
    }),
    defineTool({
      name: "test_directory_access",
      description: "Tell whether file tools may use a path, and which rule decides.",
      effect: "reads",
      input: { path: z.string() },
      run: (input, context: OwnContext) => testPath(input.path, context),
    }),
    defineTool({
      name: "test_command",
      description: "Tell whether a shell command would be allowed, and which rule decides. It is not run.",
      effect: "reads",
      input: { command: z.string() },
      run: (input, context: OwnContext) => testCommand(input.command, context),
    }),
    defineTool({
      name: "add_blocked_command",
      description:
        "Refuse a command for the rest of this session. It cannot be undone, and closes the session's terminals.",
      effect: "adds",
      input: { pattern: z.string().trim().min(1).max(1000).describe("Leading words, each a glob, such as: git push") },
      async run({ pattern }, context: OwnContext) {
        await addTo("blockedCommands", pattern, context);
        return { text: `'${pattern}' is now refused in this session.`, data: { pattern } };
      },
    }),
    defineTool({
      name: "add_allowed_directory",
      description:
        "Ask a person to open a directory outside the root to this session. It closes the session's terminals.",
      effect: "adds",
      input: { path: z.string() },
      async run(input, context: OwnContext) {
        requireSession(context.seat);
        const real = directoryNamed(context.seat.confinement, input.path);
        // An approval by another rule did not show the real path.
        context.call.approved = false;
        await approve(context.gateway, context.call, `reading and writing ${real}`);
        await addTo("allowedDirectories", real, context);
        return { text: `${real} is now open to this session.`, data: { path: real } };
      },
    }),
  ];
}

function configuration({ gateway, seat }: OwnContext): Answer {
  const { workspace, limits } = gateway.config;
  const data = { profile: seat.session.state.profile ?? null, workspace, policy: seat.policy, limits };
  const clean = JSON.parse(
    JSON.stringify(data, (_key, value: unknown) =>
      typeof value === "string" ? gateway.redactor.redact(value) : value,
    ),
  ) as typeof data;
  return { text: outline(clean, "").join("\n"), data: clean };
}

function outline(value: unknown, name: string): string[] {
  if (Array.isArray(value)) {
    const lists = value.every(Array.isArray) ? value : [value];
    return lists.map((list: unknown[]) => `${name}: ${list.join(", ") || "(none)"}`);
  }
  if (typeof value !== "object" || value === null) return [`${name}: ${String(value)}`];
  return Object.entries(value).flatMap(([key, inner]) => outline(inner, name === "" ? key : `${name}.${key}`));
}

function testPath(given: string, { seat }: OwnContext): Answer {
  const refusalOf = (use: PathUse): Failure | undefined => {
    try {
      checkPath(seat.confinement, given, use);
      return undefined;
    } catch (error) {
      if (!(error instanceof Failure) || error.code === "invalid_arguments") throw error;
      return error;
    }
  };
  const [reading, writing] = [refusalOf("read"), refusalOf("write")];
  const refusal = reading ?? writing;
  const reason = refusal?.message ?? "It lies in a directory that is open to this session.";
  const verdict = reading ? "Not allowed" : writing ? "Allowed for reading only" : "Allowed";
  return {
    text: `${verdict}. ${reason}`,
    data: { allowed: !reading, writable: !writing, rule: ruleOf(reading), reason },
  };
}

async function testCommand(command: string, { gateway, seat }: OwnContext): Promise<Answer> {
  checkCommandLength(command, "The command", gateway.config.limits.commandBytes);
  const { confinesCommands } = await import("../../sandbox/index.js");
  const decision = await confinesCommands(seat.policy).then(
    (sandboxed) => judgeCommand(command, seat.confinement, { cwd: seat.workingDir, sandboxed }),
    (error: unknown) => ({ verdict: "deny" as const, failure: asFailure(error) }),
  );
  if (decision.verdict === "allow")
    return { text: "Allowed.", data: { allowed: true, needsApproval: false, rule: null } };
  if (decision.verdict === "ask") {
    return {
      text: `Allowed if a person approves, by the rule '${decision.rule}'.`,
      data: { allowed: true, needsApproval: true, rule: decision.rule },
    };
  }
  const reason = decision.failure.message;
  return {
    text: `Not allowed. ${reason}`,
    data: { allowed: false, needsApproval: false, rule: ruleOf(decision.failure), reason },
  };
}

function ruleOf(refusal: Failure | undefined): unknown {
  return refusal ? (refusal.details.matchedPattern ?? refusal.code) : null;
}

async function addTo(
  list: "blockedCommands" | "allowedDirectories",
  value: string,
  { gateway, seat }: OwnContext,
): Promise<void> {
  requireSession(seat);
  if ((seat.session.state[list]?.length ?? 0) >= MOST_ADDITIONS)
    throw new Failure("too_large", `A session can add at most ${MOST_ADDITIONS} of these.`);
  await gateway.sessions.amend(seat.session, (record) => ({
    ...record,
    [list]: [...new Set([...(record[list] ?? []), value])],
  }));
  gateway.reviewTenure(seat.session, seat.root);
}
