import { z } from "zod";
import { printable } from "../../../telemetry/printable.js";
import type { ToolCall, Toolset } from "../../server.js";
import { defineTool } from "../../tool.js";
import { endProcess, listProcesses } from "./session-processes.js";

const list = defineTool({
  name: "list_processes",
  description: "List the running processes that this session's commands started.",
  effect: "reads",
  input: {},
  async run(_input, call: ToolCall) {
    const { processes, unlisted } = await listProcesses(call.context.leaseId);
    const lines = processes.map(({ pid, command }) => `${pid} ${printable(command)}`);
    if (unlisted > 0) lines.push(`[${unlisted} more]`);
    return {
      text: lines.join("\n") || "This session has no running processes.",
      data: { processes, hasMore: unlisted > 0 },
    };
  },
});

const kill = defineTool({
  name: "kill_process",
  description: "End a process that this session started, with its children.",
  effect: "destroys",
  input: { pid: z.int().min(1), force: z.boolean().optional().describe("SIGKILL instead of SIGTERM") },
  async run({ pid, force }, call: ToolCall) {
    const signal = force ? "SIGKILL" : "SIGTERM";
    const running = !(await endProcess(call.context.leaseId, pid, signal));
    const outcome = running ? "It or a child is still running; force ends it at once." : "It has ended.";
    return { text: `Sent ${signal} to process ${pid}. ${outcome}`, data: { pid, signal, running } };
  },
});

export function createToolset(): Toolset {
  return { tools: [list, kill] };
}
