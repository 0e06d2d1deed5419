import { suggestion } from "../config/spelling.js";
import { UsageError } from "../errors.js";
import { VERSION } from "../version.js";
import { connect } from "./connect.js";
import { type Command, commandHelp, type Flags, parseInvocation, programHelp } from "./usage.js";

const PLACE: Flags = {
  dir: ["D", "The working directory, unless a call reports another"],
  profile: ["P", "A profile from the configuration, which narrows the policy"],
};
const AGENT: Flags = { ...PLACE, session: ["ID", "A name for the session, under which it survives restarts"] };
const JSON_OUTPUT: Flags = { json: [undefined, "Print JSON"] };
const OPERATOR: Flags = {
  url: ["URL", "The gateway to ask. Default: the one that the state directory knows of"],
  ...JSON_OUTPUT,
};

const COMMANDS: Readonly<Record<string, Command>> = {
  stdio: {
    summary: "Run a gateway for one agent, on stdin and stdout",
    flags: AGENT,
    run: async (given) => (await import("./stdio.js")).stdio(given),
  },
  serve: {
    summary: "Run a gateway for many agents, on HTTP",
    flags: {
      host: ["H", "The address to listen on. Default: 127.0.0.1"],
      port: ["N", "The port; 0 picks a free one. Default: 7733"],
      "no-auth": [undefined, "Open /mcp without a token. Only on loopback"],
    },
    run: async (given) => (await import("./serve.js")).serve(given),
  },
  connect: {
    summary: "Like stdio, but every agent shares one background gateway and its servers",
    flags: AGENT,
    run: connect,
  },
  stop: {
    summary: "End the configuration's background gateways",
    run: async (given) => (await import("./stop.js")).stop(given),
  },
  background: {
    summary: "The gateway that connect starts",
    internal: true,
    operands: "NAME",
    run: async (given) => (await import("./background.js")).background(given),
  },
  wrap: {
    summary: "Put one unmodified server in each call's directory, with no configuration",
    operands: "-- COMMAND…",
    flags: {
      scope: ["S", "One process for each directory (the default), for each session, or shared"],
      config: ["FILE", "A configuration to take the workspace, policy and limits from. Default: none"],
    },
    run: async (given) => (await import("./wrap.js")).wrap(given),
  },
  developer: {
    summary: "Run the bundled developer server alone, on stdin and stdout",
    run: async (given) => (await import("./bundled.js")).bundled("developer", given),
  },
  memory: {
    summary: "Run the bundled memory server alone, on stdin and stdout",
    run: async (given) => (await import("./bundled.js")).bundled("memory", given),
  },
  tools: {
    summary: "List the tools that an agent would see",
    flags: { ...PLACE, ...JSON_OUTPUT },
    run: async (given) => (await import("./try.js")).tools(given),
  },
  call: {
    summary: "Call one tool, as an agent would",
    operands: "TOOL [JSON]",
    flags: { ...PLACE, ...JSON_OUTPUT },
    run: async (given) => (await import("./try.js")).call(given),
  },
  init: {
    summary: "Write a configuration, or import another tool's",
    flags: {
      from: [
        "FILE",
        "The settings of Claude Code, Claude Desktop, Cursor, VS Code, Gemini CLI, Codex, opencode, Goose or CTX",
      ],
      out: ["FILE", "Where to write. It is never overwritten"],
    },
    run: async (given) =>
      (await import("./init.js")).init({
        from: given.text("from"),
        out: given.text("out"),
        config: given.text("config"),
      }),
  },
  check: {
    summary: "Validate the configuration, and start each server to see what it offers",
    run: async (given) => (await import("./check.js")).check(given),
  },
  status: {
    summary: "Show a running gateway's servers",
    flags: OPERATOR,
    run: async (given) => (await import("./operate.js")).status(given),
  },
  sessions: {
    summary: "List a running gateway's sessions and their directories",
    flags: OPERATOR,
    run: async (given) => (await import("./operate.js")).sessions(given),
  },
  approvals: {
    summary: "List the calls that wait for a person, or decide one",
    operands: "[ID]",
    flags: { approve: [undefined, "Let that call run, once"], deny: [undefined, "Refuse that call"], ...OPERATOR },
    run: async (given) => (await import("./operate.js")).approvals(given),
  },
  audit: {
    summary: "Show the latest tool calls and refusals",
    flags: OPERATOR,
    run: async (given) => (await import("./operate.js")).audit(given),
  },
  pin: {
    summary: "Show how a pinned server's tools have changed, and accept that",
    operands: "SERVER",
    run: async (given) => (await import("./pin.js")).pin(given),
  },
  login: {
    summary: "Log in to a remote server with OAuth",
    operands: "SERVER",
    run: async (given) =>
      (await import("./login.js")).login(given.operands[0] as string, { config: given.text("config") }),
  },
};

/** Gives the exit status. */
export async function run([name, ...args]: string[]): Promise<number> {
  if (name === "--version" || name === "-v") return print(`${VERSION}\n`);
  if (name === "help" && args[0] !== undefined) return run([args[0], "--help"]);
  if (name === "--help" || name === "-h" || name === "help") return print(programHelp(COMMANDS));
  if (name === undefined) throw new UsageError(`name a command.\n\n${programHelp(COMMANDS)}`);
  const command = Object.hasOwn(COMMANDS, name) ? COMMANDS[name] : undefined;
  if (!command) {
    const hint = name.startsWith("-")
      ? "Options go after the command."
      : suggestion(
          name,
          Object.keys(COMMANDS).filter((each) => !COMMANDS[each]?.internal),
        );
    throw new UsageError(`there is no command '${name}'. ${hint} See \`workgate --help\`.`);
  }
  const invocation = parseInvocation(name, command, args);
  return invocation.has("help") ? print(commandHelp(name, command)) : command.run(invocation);
}

function print(text: string): number {
  process.stdout.write(text);
  return 0;
}
