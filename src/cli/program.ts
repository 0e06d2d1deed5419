import path from "node:path";
import { suggestion } from "../config/spelling.js";
import { UsageError } from "../errors.js";
import { VERSION } from "../version.js";
import { connect } from "./connect.js";
import { print } from "./output.js";
import { type Command, commandHelp, type Flags, parseInvocation, programHelp } from "./usage.js";

const DIRECTORY_FLAGS: Flags = {
  dir: ["D", "The working directory, unless a call reports another"],
  profile: ["P", "A profile from the configuration, which narrows the policy"],
};
const AGENT: Flags = {
  ...DIRECTORY_FLAGS,
  session: ["ID", "A name for the session, under which it survives restarts"],
};
const AGENT_NAMES = "AGENT is claude, codex, gemini, goose, opencode, cursor, vscode or claude-desktop.";
const DRY_RUN: Flags = { "dry-run": [undefined, "Show the changes as a diff, and write nothing"] };
const JSON_OUTPUT: Flags = { json: [undefined, "Print JSON"] };
const GATEWAY_URL: Flags = { url: ["URL", "The gateway to ask. Default: those that the state directory knows of"] };
const OPERATOR: Flags = { ...GATEWAY_URL, ...JSON_OUTPUT };

const COMMANDS: Readonly<Record<string, Command>> = {
  install: {
    summary: "Move an agent's servers into workgate, and put workgate in their place",
    operands: "AGENT",
    details: AGENT_NAMES,
    flags: {
      ...DRY_RUN,
      exclusive: [undefined, "Turn the agent's own shell and edit tools off, where it allows that"],
      dir: ["D", "The working directory, for an agent that reports none"],
      profile: ["P", "A profile from the configuration, which narrows this agent's policy"],
    },
    run: async (given) => (await import("./install.js")).install(given),
  },
  uninstall: {
    summary: "Take workgate out of an agent, and give the agent its servers back",
    operands: "AGENT",
    details: AGENT_NAMES,
    flags: DRY_RUN,
    run: async (given) => (await import("./uninstall.js")).uninstall(given),
  },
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
    flags: { ...AGENT, url: ["URL", "Use the gateway at this address, with the token in WORKGATE_TOKEN"] },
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
    run: async (given) => (await import("./daemon.js")).background(given),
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
    summary: "Run the built-in developer server alone, on stdin and stdout",
    run: async (given) => (await import("./builtin.js")).serveBuiltin("developer", given),
  },
  memory: {
    summary: "Run the built-in memory server alone, on stdin and stdout",
    run: async (given) => (await import("./builtin.js")).serveBuiltin("memory", given),
  },
  tools: {
    summary: "List the tools that an agent would see",
    flags: { ...DIRECTORY_FLAGS, ...JSON_OUTPUT },
    run: async (given) => (await import("./one-request.js")).tools(given),
  },
  call: {
    summary: "Call one tool, as an agent would",
    operands: "TOOL [JSON]",
    flags: { ...DIRECTORY_FLAGS, ...JSON_OUTPUT },
    run: async (given) => (await import("./one-request.js")).call(given),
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
    run: async (given) => (await import("./init.js")).init(given),
  },
  check: {
    summary: "Validate the configuration, and start each server to see what it offers",
    run: async (given) => (await import("./check.js")).check(given),
  },
  probe: {
    summary: "Start each server, and print its state as JSON for install",
    internal: true,
    run: async (given) => (await import("./check.js")).printStates(given),
  },
  open: {
    summary: "Open the status page in a browser, signed in",
    flags: GATEWAY_URL,
    run: async (given) => (await import("./admin/open.js")).open(given),
  },
  status: {
    summary: "Show a running gateway's servers, and a configuration that it could not apply",
    flags: OPERATOR,
    run: async (given) => (await import("./admin/status.js")).status(given),
  },
  sessions: {
    summary: "List the sessions and what they are running, or show or end one",
    operands: "[ID]",
    flags: { end: [undefined, "End that session, with its calls, terminals and processes"], ...OPERATOR },
    run: async (given) => (await import("./admin/sessions.js")).sessions(given),
  },
  approvals: {
    summary: "List the calls that wait for a person, or decide one",
    operands: "[ID]",
    flags: {
      approve: [undefined, "Let that call run. The start of its ID will do"],
      deny: [undefined, "Refuse that call"],
      remember: [undefined, "With --approve: its rule holds no more calls of that session"],
      reason: ["TEXT", "What to tell the model"],
      by: ["NAME", "Who answers, for the audit. Default: your user name"],
      watch: [undefined, "Ask about each call as it comes"],
      ...OPERATOR,
    },
    run: async (given) => (await import("./admin/approvals.js")).approvals(given),
  },
  audit: {
    summary: "Show the latest tool calls and refusals",
    flags: {
      session: ["ID", "Only this session's"],
      dir: ["D", "Only those in this directory, or below it"],
      count: ["N", "How many. Default: 100"],
      follow: [undefined, "Go on to show each call as it ends"],
      ...OPERATOR,
    },
    run: async (given) => (await import("./admin/audit.js")).audit(given),
  },
  pin: {
    summary: "Show how a pinned server's tools have changed, and accept that",
    operands: "SERVER",
    run: async (given) => (await import("./pin.js")).pin(given),
  },
  login: {
    summary: "Log in to a remote server with OAuth",
    operands: "SERVER",
    run: async (given) => (await import("./login.js")).login(given),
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
    const names = Object.keys(COMMANDS).filter((each) => !COMMANDS[each]?.internal);
    const hint = name.startsWith("-") ? "Options go after the command." : suggestion(name, names);
    throw new UsageError(`there is no command '${name}'. ${hint} See \`workgate --help\`.`);
  }
  addFallbackPath();
  const invocation = parseInvocation(name, command, args);
  return invocation.has("help") ? print(commandHelp(name, command)) : command.run(invocation);
}

/** `install` and `init` record the user's PATH in this variable, for an agent that was started with a shorter one. */
function addFallbackPath(): void {
  const { PATH, WORKGATE_FALLBACK_PATH: fallback } = process.env;
  if (!fallback) return;
  const folders = [PATH, fallback].flatMap((list) => (list ? list.split(path.delimiter) : []));
  process.env.PATH = [...new Set(folders)].join(path.delimiter);
}
