import { z } from "zod";
import { Failure } from "../../errors.js";
import { loadModule } from "../../platform/headroom.js";
import { checkCommandLength, judgeCommand } from "../../policy/commands/index.js";
import { usableDirectory } from "../../policy/context.js";
import { checkPath, type PathUse } from "../../policy/paths.js";
import type { Policy } from "../../policy/policy.js";
import { directoryNamed } from "../../session/move.js";
import type { BuiltinHost } from "../host.js";
import type { ToolCall } from "../server.js";
import { type Answer, asFailure, defineTool, type Tool } from "../tool.js";
import { requireSession } from "./require-session.js";

const MAX_ADDITIONS = 256;

export function policyTools(host: BuiltinHost): Tool<ToolCall>[] {
  return [
    defineTool({
      name: "get_configuration",
      description: "Show the policy and limits that bind this session.",
      effect: "reads",
      input: {},
      run: (_input, call: ToolCall) => configuration(host, call),
    }),
    defineTool({
      name: "test_directory_access",
      description: "Tell whether file tools may use a path, and which rule decides.",
      effect: "reads",
      input: { path: z.string() },
      run: (input, call: ToolCall) => testPath(input.path, call),
    }),
    defineTool({
      name: "test_command",
      description: "Tell whether a shell command would be allowed, and which rule decides. It is not run.",
      effect: "reads",
      input: { command: z.string() },
      run: (input, call: ToolCall) => testCommand(input.command, host, call),
    }),
    defineTool({
      name: "add_blocked_command",
      description:
        "Refuse a command for the rest of this session. It cannot be undone, and ends it where it is running.",
      effect: "adds",
      input: { pattern: z.string().trim().min(1).max(1000).describe("Leading words, each a glob, such as: git push") },
      async run({ pattern }, call: ToolCall) {
        await addTo("blockedCommands", pattern, host, call);
        return { text: `'${pattern}' is now refused in this session.`, data: { pattern } };
      },
    }),
    defineTool({
      name: "add_allowed_directory",
      description: "Ask a person to open a directory outside the root to this session.",
      effect: "adds",
      input: { path: z.string() },
      async run(input, call: ToolCall) {
        requireSession(host.sessions.of(call.context));
        if (call.context.ancestors.length > 0)
          throw new Failure(
            "path_not_allowed",
            "A child session cannot be given more than its parent has. Ask the parent to do this work.",
          );
        const real = directoryNamed(call.context, input.path);
        // An approval by another rule did not show the real path.
        await call.approve(`reading and writing ${real}`, { always: true });
        await addTo("allowedDirectories", real, host, call);
        return { text: `${real} is now open to this session.`, data: { path: real } };
      },
    }),
  ];
}

function configuration(host: BuiltinHost, { context }: ToolCall): Answer {
  const { workspace, limits } = host.config;
  const data = {
    profile: host.sessions.of(context).state.profile ?? null,
    workspace,
    policy: {
      ...context.policy,
      layers: undefined,
      hasArgumentRules: undefined,
      arguments: argumentRulesOf(context.policy),
    },
    limits,
  };
  const clean = JSON.parse(
    JSON.stringify(data, (_key, value: unknown) => (typeof value === "string" ? host.redactor.redact(value) : value)),
  ) as typeof data;
  return { text: outline(clean, "").join("\n"), data: clean };
}

function argumentRulesOf({ layers, hasArgumentRules }: Policy): string[] | undefined {
  return hasArgumentRules
    ? layers.flatMap((layer) => layer.arguments ?? []).map((rule) => JSON.stringify(rule))
    : undefined;
}

function outline(value: unknown, name: string): string[] {
  if (Array.isArray(value)) {
    const lists = value.every(Array.isArray) ? value : [value];
    return lists.map((list: unknown[]) => `${name}: ${list.join(", ") || "(none)"}`);
  }
  if (typeof value !== "object" || value === null) return [`${name}: ${String(value)}`];
  return Object.entries(value).flatMap(([key, inner]) => outline(inner, name === "" ? key : `${name}.${key}`));
}

async function testPath(given: string, { context }: ToolCall): Promise<Answer> {
  const sandboxed = await (await loadModule(() => import("../../sandbox/index.js"))).isConfined(context.policy);
  const refusalOf = (use: PathUse): Failure | undefined => {
    try {
      checkPath(context, given, use, { sandboxed });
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

async function testCommand(command: string, host: BuiltinHost, { context }: ToolCall): Promise<Answer> {
  checkCommandLength(command, "The command", host.config.limits.commandBytes);
  const { confinesCommands } = await loadModule(() => import("../../sandbox/index.js"));
  const decision = await confinesCommands(context.policy).then(
    (sandboxed) => judgeCommand(command, context, { cwd: usableDirectory(context), sandboxed }),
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
  host: BuiltinHost,
  { context }: ToolCall,
): Promise<void> {
  requireSession(host.sessions.of(context));
  if ((host.sessions.of(context).state[list]?.length ?? 0) >= MAX_ADDITIONS)
    throw new Failure("too_large", `A session can add at most ${MAX_ADDITIONS} of these.`);
  await host.sessions.amend(host.sessions.of(context), (record) => ({
    ...record,
    [list]: [...new Set([...(record[list] ?? []), value])],
  }));
  host.leases.review(host.sessions.of(context), context.root);
}
