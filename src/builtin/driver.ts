// The one kind of built-in server: developer, memory, and the gateway's own tools.
import { prefixed } from "../catalogue/names.js";
import type { BuiltinLaunch, ServerConfig } from "../config/config.js";
import type { Driver } from "../outbound/driver.js";
import type { Hello, Link } from "../outbound/link.js";
import { entryOf, type Listing, listingOf } from "../outbound/listing.js";
import { loadModule } from "../platform/headroom.js";
import type { CallContext } from "../policy/context.js";
import { allowsToolName, askRulesFor } from "../policy/tools.js";
import { WORKING_DIR_KEY } from "../protocol/params.js";
import { MODERN_VERSION } from "../protocol/versions.js";
import { VERSION } from "../version.js";
import { understoodParams } from "./arguments.js";
import { gatewayTools } from "./gateway/index.js";
import type { BuiltinHost } from "./host.js";
import { BuiltinLink } from "./link.js";
import { type BuiltinServer, combineToolsets, type ToolCall } from "./server.js";
import type { Tool } from "./tool.js";

/** What is known of a built-in server before its code is loaded. */
interface Builtin {
  open(server: ServerConfig, toolsets: readonly string[] | undefined, host: BuiltinHost): Promise<BuiltinServer>;
  /** For one that is always loaded: its tools, so that they need no cache. */
  tools?(toolsets: readonly string[], host: BuiltinHost): readonly Tool<ToolCall>[];
  keepsReadOnly(tool: string): boolean;
  sessionInstructions?(
    server: ServerConfig,
    context: CallContext,
    maxChars: number,
    signal: AbortSignal,
  ): Promise<string | undefined>;
}

/** These run in the sandbox, on a root that is then read-only, or only end what the session started. */
const COMMAND_TOOLS = ["execute_command", "send_input", "close_terminal", "kill_process"];
const RETRIEVE_MEMORIES = "retrieve_memories";

const BUILTINS: Readonly<Record<BuiltinLaunch["builtin"], Builtin>> = {
  developer: {
    open: async ({ inheritEnv }, toolsets, { log }) =>
      (await loadModule(() => import("./developer/index.js"))).createServer({ log, inheritEnv, toolsets }),
    keepsReadOnly: (tool) => COMMAND_TOOLS.includes(tool),
  },
  memory: {
    open: async () => (await loadModule(() => import("./memory/index.js"))).createServer(),
    keepsReadOnly: () => false,
    /** The user's global memories, for a session that could retrieve them unasked. */
    async sessionInstructions({ prefix, onlyTools }, context, maxChars, signal) {
      const name = prefixed(prefix, RETRIEVE_MEMORIES);
      const mayRetrieve = allowsToolName(context.policy, name) && askRulesFor(context.policy, name).length === 0;
      if (context.pinned || !mayRetrieve || onlyTools?.includes(RETRIEVE_MEMORIES) === false) return undefined;
      return (await loadModule(() => import("./memory/text.js"))).globalMemoriesText(context, maxChars, signal);
    },
  },
  gateway: {
    open: async (_server, toolsets = [], host) => combineToolsets(undefined, [{ tools: gatewayTools(toolsets, host) }]),
    tools: gatewayTools,
    keepsReadOnly: () => true,
  },
};

export class BuiltinDriver implements Driver {
  readonly pathArguments = ["path", "paths", "sourcePath", "destinationPath", "otherPath", "workingDir"];
  readonly commandArguments = ["command"];
  readonly enforcesPolicy = true;
  readonly answersInOurFormat = true;
  readonly hasFixedLists = true;
  readonly listing: Listing | undefined;
  readonly #builtin: Builtin;

  constructor(
    private readonly server: ServerConfig,
    private readonly launch: BuiltinLaunch,
    private readonly host: BuiltinHost,
  ) {
    this.#builtin = BUILTINS[launch.builtin];
    const tools = this.#builtin.tools?.(launch.toolsets ?? [], host);
    const entries = tools?.map((tool) => entryOf(tool.name, JSON.stringify(tool.describe())));
    this.listing = entries && listingOf(helloOf(launch.builtin, undefined), entries, []);
  }

  async start(): Promise<Link> {
    const { server, launch, host } = this;
    const opened = await this.#builtin.open(server, launch.toolsets, host);
    return new BuiltinLink(server, helloOf(launch.builtin, opened.instructions), opened, host);
  }

  readonly understand = understoodParams;

  keepsReadOnly(tool: string): boolean {
    return this.#builtin.keepsReadOnly(tool);
  }

  async sessionInstructions(context: CallContext, maxChars: number, signal: AbortSignal): Promise<string | undefined> {
    return this.#builtin.sessionInstructions?.(this.server, context, maxChars, signal);
  }
}

function helloOf(builtin: string, instructions: string | undefined): Hello {
  return {
    era: "modern",
    version: MODERN_VERSION,
    capabilities: { tools: {}, experimental: { [WORKING_DIR_KEY]: {} } },
    serverInfo: { name: `workgate-${builtin}`, version: VERSION },
    instructions,
  };
}
