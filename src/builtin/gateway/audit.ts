import { z } from "zod";
import { printable } from "../../telemetry/printable.js";
import type { BuiltinHost } from "../host.js";
import type { ToolCall } from "../server.js";
import { defineTool, type Tool } from "../tool.js";

export function auditTools(host: BuiltinHost): Tool<ToolCall>[] {
  return [
    defineTool({
      name: "get_audit_log",
      description: "Show this session's latest tool calls and refusals, oldest first.",
      effect: "reads",
      input: { count: z.number().int().min(1).max(1000).default(20) },
      async run({ count }, { context }: ToolCall) {
        const whole = await host.audit.read(count, {
          session: context.sessionId,
          sessionStart: host.sessions.of(context).state.createdAt,
        });
        // These are for the owner: they name people, and tell a forbidden tool from one that does not exist.
        const entries = whole.map((entry) => ({ ...entry, reason: undefined, approvedBy: undefined }));
        const lines = entries.map(({ time, tool, decision, code, command, paths = [] }) =>
          printable([time, tool, decision, code, command, ...paths].filter(Boolean).join(" ")),
        );
        return { text: lines.join("\n") || "This session has made no calls yet.", data: { entries } };
      },
    }),
  ];
}
