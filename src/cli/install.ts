import fs from "node:fs";
import path from "node:path";
import type { Agent } from "../agents/agent.js";
import { agentNamed } from "../agents/index.js";
import { importConfig } from "../agents/import-config.js";
import { MAIN_SCRIPT } from "../agents/import/server-draft.js";
import { configPlace } from "../config/locate.js";
import { messageOf, UsageError } from "../errors.js";
import { projectFilesOf } from "../install/entry.js";
import { type Plan, planInstall } from "../install/plan.js";
import type { Transaction } from "../install/transaction.js";
import { countTools, launchOf, type ServerState, probeServers } from "../install/test-launch.js";
import { expandHome } from "../platform/paths.js";
import { launchDirectory } from "./launch-origin.js";
import { print, printableLines, printParagraph, table } from "./output.js";
import type { Invocation } from "./usage.js";

export async function install(given: Invocation): Promise<number> {
  const agent = agentNamed(given.operands[0] as string);
  const isDryRun = given.has("dry-run");
  const plan = await planInstall(agent, {
    configFile: configPlace(given.text("config")).file,
    exclusive: given.has("exclusive"),
    dir: directoryOf(given.text("dir")),
    profile: given.text("profile"),
  });
  const { transaction, config, directory } = plan;

  if (!isDryRun) {
    await transaction.commit(config.stateDir);
    if (directory?.isChosen && path.isAbsolute(directory.path)) fs.mkdirSync(directory.path, { recursive: true });
  }
  showChanges(transaction, config.stateDir, isDryRun, `${agent.title} has workgate already, so nothing is changed.`);
  printParagraph(serverLines(agent, plan, isDryRun));
  printParagraph(adviceLines(agent, plan));
  return isDryRun ? 0 : tryEntry(agent, plan);
}

export function showChanges(transaction: Transaction, stateDir: string, isDryRun: boolean, ifNone: string): void {
  const { changed } = transaction;
  if (changed.length === 0) return printParagraph([ifNone]);
  if (isDryRun) {
    print(`${transaction.diff()}\n`);
    return printParagraph(["This is a dry run, so nothing was written."]);
  }
  printParagraph([
    ...changed.map(({ path: file, stats, bytes, becomesPrivate }) => {
      const isNarrowed = becomesPrivate && stats && (stats.mode & 0o077) !== 0;
      const verb = !stats ? "Made" : bytes ? "Changed" : "Deleted";
      return `${verb} ${file}.${isNarrowed ? " Only you can read it now, since servers' entries may hold credentials." : ""}`;
    }),
    changed.some(({ stats }) => stats) && `Copies of the earlier files are in ${transaction.copiesFolder(stateDir)}.`,
  ]);
}

function directoryOf(flag: string | undefined): string | undefined {
  if (flag === undefined) return undefined;
  const directory = path.resolve(expandHome(flag));
  if (flag !== "" && fs.statSync(directory, { throwIfNoEntry: false })?.isDirectory()) return directory;
  throw new UsageError(`--dir: '${flag}' is not a directory.`);
}

function serverLines(agent: Agent, { moved, left, notes, before }: Plan, isDryRun: boolean): (string | false)[] {
  const { draft, own } = before;
  const duplicate = "it is another way into workgate. Remove it if tools appear twice.";
  const others = draft.ownEntries.filter((entry) => entry !== own);
  const staying = [...left, ...others.map(({ sourceName }) => ({ sourceName, reason: duplicate }))];
  const reasons = [...new Set(staying.map(({ reason }) => reason))];
  const namesFor = (reason: string): string[] =>
    staying.filter((each) => each.reason === reason).map((each) => each.sourceName);
  const projectFiles = projectFilesOf(agent, before, launchDirectory()).filter(mayHoldServers);
  const names = moved.map(({ name, entry }) => (entry.disabled ? `${name} (off)` : name));
  return [
    moved.length > 0 && `${isDryRun ? "These would move" : "These moved"} into workgate: ${names.join(", ")}.`,
    ...[...moved.flatMap((server) => server.notes), ...(moved.length > 0 ? draft.notes : []), ...notes].map(
      (note) => `  - ${note}`,
    ),
    staying.length > 0 && `These stay in ${agent.title}, outside the policy:`,
    ...reasons.map((reason) => `  - ${namesFor(reason).join(", ")}: ${reason}`),
    projectFiles.length > 0 && "These project files are left as they are, so their servers are outside the policy:",
    ...projectFiles.map((file) => `  - ${file}`),
  ];
}

function mayHoldServers(file: string): boolean {
  try {
    const { draft } = importConfig(file);
    return draft.servers.length + draft.leftOut.length > 0;
  } catch {
    return true;
  }
}

function adviceLines(agent: Agent, { sharing, configFile, advice, directory }: Plan): (string | false | undefined)[] {
  const titles = sharing.map(({ title }) => title).join(", ");
  return [
    `All installed agents share the servers and the policy in ${configFile.path}. Installed: ${titles}.`,
    ...advice,
    directory?.isChosen &&
      path.isAbsolute(directory.path) &&
      `${agent.title} reports no directory, so it works in ${directory.path}. Name another with \`workgate install ${agent.id} --dir DIRECTORY\`.`,
    MAIN_SCRIPT.includes(`${path.sep}_npx${path.sep}`) &&
      "This workgate lies in npx's cache, which npm may clear. Install it with `npm install -g`, and run this again.",
  ];
}

async function tryEntry(agent: Agent, plan: Plan): Promise<number> {
  const remedy = `The files are written. \`workgate uninstall ${agent.id}\` undoes that.`;
  print(`Starting workgate and its servers as ${agent.title} would…\n`);
  try {
    const launch = launchOf(agent, launchDirectory());
    const states = await probeServers(launch, plan.configFile.path);
    const rows = states.map((state) => [state.name, ...verdictOn(state, plan)]);
    print(table(rows, "  "));
    const tools = await countTools(launch);
    const failed = rows.filter(([, verdict]) => verdict === "FAILED").map(([name]) => name);
    const outcome =
      failed.length > 0
        ? `These servers do not start: ${failed.join(", ")}. ${remedy}`
        : `Restart ${agent.title} to use them.`;
    print(printableLines(["", `workgate answers, with ${tools} tools. ${outcome}`]));
    return failed.length > 0 ? 1 : 0;
  } catch (error) {
    throw new Error(`The entry does not start as ${agent.title} would start it. ${remedy}\n${messageOf(error)}`, {
      cause: error,
    });
  }
}

function verdictOn({ tools, problem }: ServerState, { inputs }: Plan): [verdict: string, detail: string] {
  if (tools !== undefined) return ["ok", tools === 1 ? "1 tool" : `${tools} tools`];
  if (problem === undefined) return ["not tried", "It starts only for a host's sessions."];
  const [variable, holder] = [...inputs].find(([name]) => problem.includes(`variable ${name} is not set`)) ?? [];
  if (holder)
    return ["not tried", `Only ${holder.title} has the value of ${variable}. For other agents, set that variable.`];
  return [problem.includes("workgate login") ? "needs login" : "FAILED", problem.replace(/\s*\n\s*/g, " ")];
}
