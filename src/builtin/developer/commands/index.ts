import { z } from "zod";
import { loadModule } from "../../../platform/headroom.js";
import type { ToolCall, Toolset, ToolsetOptions } from "../../server.js";
import { defineTool } from "../../tool.js";
import type { Commands } from "./commands.js";

const terminalId = z.string().min(1).max(100);
const until = z.string().min(1).max(500).optional();
const waiting = {
  waitMs: z.int().min(1).optional().describe("Wait this long for new output or the end"),
  until: until.describe("Wait for this text instead; 30 s by default"),
};

export function createToolset(options: ToolsetOptions): Toolset {
  // Listing the tools needs none of what runs them.
  let made: Commands | undefined;
  const commands = async (): Promise<Commands> => {
    const module = await loadModule(() => import("./commands.js"));
    return (made ??= new module.Commands(options));
  };
  const tools = [
    defineTool({
      name: "execute_command",
      asksItself: true,
      description:
        "Run a bash command in the working directory, in a fresh shell with stdin closed. " +
        "Long output is cut, and read_output has the rest. Use background for servers and watchers.",
      effect: "destroys",
      input: {
        command: z.string().min(1),
        workingDir: z.string().min(1).optional().describe("Another directory, for this command only"),
        timeoutMs: z.int().min(1).optional().describe("Default 120000; none in the background"),
        terminalId: terminalId.optional().describe("Any name: a shell that keeps its directory and variables"),
        background: z.boolean().optional().describe("Return at once with a terminalId; stdin stays open"),
        until: until.describe("As background, but first wait for this text"),
        tty: z.boolean().optional().describe("A real terminal; with background, for REPLs and prompts"),
        outsideSandbox: z.boolean().optional().describe("Only if the sandbox refused it; asks the user"),
      },
      run: async (input, call: ToolCall) => (await commands()).execute(input, call),
    }),
    defineTool({
      name: "read_output",
      description: "Read a page of a terminal's output, or of output that was cut.",
      effect: "reads",
      input: {
        id: z.string().describe("A terminalId or outputId"),
        offset: z
          .int()
          .optional()
          .describe("In bytes, usually the last nextOffset. Default 0; negative is from the end"),
        search: z.string().min(1).max(500).optional().describe("Give only lines with this text, each after its offset"),
        ...waiting,
      },
      run: async (input, call: ToolCall) => (await commands()).readOutput(input, call),
    }),
    defineTool({
      name: "send_input",
      asksItself: true,
      description:
        "Type into a terminal: to its running command, else its shell. End lines with \\n. " +
        "\\u0003 is Ctrl-C and \\u0004 ends the input.",
      effect: "destroys",
      input: { terminalId, input: z.string(), ...waiting },
      run: async (input, call: ToolCall) => (await commands()).sendInput(input, call),
    }),
    defineTool({
      name: "list_terminals",
      description: "List this session's terminals.",
      effect: "reads",
      input: {},
      run: async (_input, call: ToolCall) => (await commands()).listTerminals(call.context.leaseId),
    }),
    defineTool({
      name: "close_terminal",
      description: "End a terminal with all its processes, and drop its output.",
      effect: "destroys",
      input: { terminalId },
      run: async (input, call: ToolCall) => (await commands()).closeTerminal(input.terminalId, call),
    }),
  ];
  return {
    tools,
    release: async (leaseId) => made?.release(leaseId),
    applyPolicy: async (leaseId, terms) => made?.applyPolicy(leaseId, terms),
    close: async () => made?.close(),
  };
}
