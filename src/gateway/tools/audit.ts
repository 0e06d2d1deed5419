import { z } from "zod";
import { defineTool } from "../../servers/tool.js";
import { printable } from "../../telemetry/printable.js";
import type { OwnContext, OwnTool } from "./context.js";

export function auditTools(): OwnTool[] {
  return [
    defineTool({
      name: "get_audit_log",
      description: "Show this session's latest tool calls and refusals, oldest first.",
      effect: "reads",
      input: { count: z.number().int().min(1).max(1000).default(20) },
      async run({ count }, { gateway, seat }: OwnContext) {
        const entries = await gateway.audit.read(count, {
          session: seat.sessionId,
          sessionStart: seat.session.state.createdAt,
        });
        const lines = entries.map(({ time, tool, decision, code, command, paths = [] }) =>
          printable([time, tool, decision, code, command, ...paths].filter(Boolean).join(" ")),
        );
        return { text: lines.join("\n") || "This session has made no calls yet.", data: { entries } };
      },
    }),
  ];
}
