import { z } from "zod";
import type { CallContext, Toolset, ToolsetOptions } from "../../server.js";
import { defineTool } from "../../tool.js";
import type { Commands } from "./commands.js";

const terminalId = z.string().min(1).max(100);

export function createToolset(options: ToolsetOptions): Toolset {
  // Listing the tools needs none of what runs them.
  let loading: Promise<Commands> | undefined;
  const commands = (): Promise<Commands> =>
    (loading ??= import("./commands.js").then(({ Commands }) => new Commands(options)));
  const tools = [
    defineTool({
      name: "execute_command",
      description:
        "Run a bash command in the working directory, in a fresh shell with stdin closed. " +
        "Output past 50 KB is cut, and read_output has the rest. Use background for servers and watchers.",
      effect: "destroys",
      input: {
        command: z.string().min(1),
        workingDir: z.string().min(1).optional().describe("Another directory, for this command only"),
        timeoutMs: z.int().min(1).optional().describe("Default 120000; none in the background"),
        terminalId: terminalId.optional().describe("Any name: a shell that keeps its directory and variables"),
        background: z.boolean().optional().describe("Return at once with a terminalId; stdin stays open"),
      },
      run: async (input, context: CallContext) => (await commands()).execute(input, context),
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
      },
      run: async (input, { grant }: CallContext) => (await commands()).readOutput(input, grant.owner),
    }),
    defineTool({
      name: "send_input",
      description:
        "Type into a terminal: to its running command, else its shell. End lines with \\n. " +
        "\\u0003 is Ctrl-C and \\u0004 ends the input.",
      effect: "destroys",
      input: { terminalId, input: z.string() },
      run: async (input, context: CallContext) => (await commands()).sendInput(input, context),
    }),
    defineTool({
      name: "list_terminals",
      description: "List this session's terminals.",
      effect: "reads",
      input: {},
      run: async (_input, { grant }: CallContext) => (await commands()).listTerminals(grant.owner),
    }),
    defineTool({
      name: "close_terminal",
      description: "End a terminal with all its processes, and drop its output.",
      effect: "destroys",
      input: { terminalId },
      run: async (input, { grant }: CallContext) => (await commands()).closeTerminal(input.terminalId, grant.owner),
    }),
  ];
  return {
    tools,
    release: async (owner) => (await loading)?.release(owner),
    close: async () => (await loading)?.close(),
  };
}
