import { existsSync } from "node:fs";
import { prefixed } from "../catalogue/names.js";
import type { Config } from "../config/config.js";
import { loadConfig } from "../config/load.js";
import type { Gateway } from "../gateway.js";
import { agentPaths, missingFromPath } from "../install/agent-paths.js";
import { readsDirectory } from "../outbound/listing.js";
import { definitionOf } from "../outbound/pins.js";
import type { ServerState } from "../install/test-launch.js";
import { matchesGlob } from "../policy/glob.js";
import { createPolicy, narrowPolicy, type Policy, type PolicySettings } from "../policy/policy.js";
import { foldKey, isRecord, membersAt, membersOf } from "../protocol/members.js";
import { confinesCommands, sandboxStatus } from "../sandbox/index.js";
import { launchDirectory } from "./launch-origin.js";
import { type ProbeResult, probeAll, withQuietGateway } from "./probe.js";
import { print, printableLines, table } from "./output.js";
import { adviceOnSize, costLine, offeredTools, sizeOf, sizeText } from "./tool-cost.js";
import type { Invocation } from "./usage.js";

export async function check(given: Invocation): Promise<number> {
  const config = loadConfig(given.text("config"));
  const look = async (gateway: Gateway): Promise<[ProbeResult[], string[], string[]]> => [
    await probeAll(gateway),
    gateway.services.catalogue.ownToolNames,
    await offeredTools(gateway),
  ];
  const [[probed, ownTools, listed], sandbox] = await Promise.all([
    withQuietGateway(config, look),
    sandboxStatus({ afresh: true }),
  ]);
  const paths = agentPaths(config, launchDirectory());
  const results = probed.map((result) => ({
    ...result,
    problem: result.problem ?? missingFromPath(result.server.config, paths),
  }));
  const broken = results.filter(({ problem }) => problem !== undefined);
  const blocked = await policiesThatRunNothing(config);
  const availability = sandbox.available ? "available" : `unavailable. ${sandbox.reason}`;
  const sandboxState = config.policy.sandbox === "off" ? "off, by policy.sandbox" : availability;
  const notes = [
    ...config.warnings,
    ...results.flatMap(notesOnServer),
    ...results.flatMap(notesOnDefinitions),
    ...unmatchedRules(config, results, ownTools),
    ...missingPaths(config),
    ...adviceOnSize(config, listed),
    ...blocked.map(([where]) => `${where} lets commands run only in the sandbox, so under it none will.`),
  ];
  // A read-only policy is still useful without commands, so it does not fail the check.
  const failed =
    broken.length > 0 || blocked.some(([, { sandbox, network }]) => sandbox === "required" || network !== true);
  const sections = [
    `Configuration: ${config.file ?? "none, so the built-in servers run under the default policy"}\nSandbox: ${sandboxState}\n`,
    sandbox.report && `${sandbox.report}\n`,
    results.length === 0
      ? "There are no servers.\n"
      : table([["SERVER", "STATE", "PROTOCOL", "VERSION", "TOOLS", "SIZE", "SCOPE", "START"], ...results.map(rowOf)]),
    costLine(listed),
    ...broken.map(({ server, problem = "" }) =>
      printableLines([`${server.config.name}:`, ...problem.split("\n").map((line) => `  ${line}`)]),
    ),
    printableLines(notes.map((note) => `Note: ${note}`)),
    failed
      ? `${broken.length > 0 ? `Servers that do not work: ${broken.length} of ${results.length}` : "The policy needs the sandbox, so commands will not run"}.\n`
      : "All is well.\n",
  ];
  print(sections.filter(Boolean).join("\n"));
  return failed ? 1 : 0;
}

/** Some agents list tools only once, so the lists must be there before they ask. Gives the servers that could not be listed. */
export async function fillListCache(config: Config): Promise<string[]> {
  const results = await withQuietGateway(config, probeAll);
  const paths = agentPaths(config, undefined);
  return results
    .filter(({ server, problem }) => problem ?? missingFromPath(server.config, paths))
    .map(({ server }) => server.config.name);
}

/** `install` runs this with an agent's environment. */
export async function printStates(given: Invocation): Promise<number> {
  const results = await withQuietGateway(loadConfig(given.text("config")), probeAll);
  const states = results.map(({ server, listing, problem }): ServerState => {
    return { name: server.config.name, tools: listing?.tools.length, problem };
  });
  return print(`${JSON.stringify(states)}\n`);
}

function rowOf({ server: { config }, listing, problem, startMs }: ProbeResult): (string | number | undefined)[] {
  const { era, version, serverInfo } = listing?.hello ?? {};
  const own = isRecord(serverInfo) && typeof serverInfo.version === "string" ? serverInfo.version : undefined;
  const state = problem !== undefined ? "FAILED" : listing ? "ok" : "not started";
  const start = startMs === undefined ? undefined : `${Math.round(startMs)} ms`;
  return [
    config.name,
    state,
    era && `${era} ${version}`,
    own,
    listing?.tools.length,
    listing && sizeText(sizeOf(listing.tools.map(({ text }) => text))),
    config.scope,
    start,
  ];
}

function notesOnServer({ server: { config, driver, pins, pool }, listing, problem, onlyIn }: ProbeResult): string[] {
  const { name, scope } = config;
  const pinned = pins?.current();
  const changed =
    pinned && listing?.tools.filter((tool) => pinned === "damaged" || pinned.get(tool.name) !== definitionOf(tool));
  const parameters = listing?.tools.flatMap(({ text }) =>
    membersAt(membersAt(membersOf(text), "inputSchema"), "properties").map(({ key }) => foldKey(key)),
  );
  const unknown = parameters?.length
    ? [...config.pathArguments, ...config.commandArguments].filter(
        (argument) => !parameters.includes(foldKey(argument)),
      )
    : [];
  const readsMeta = readsDirectory(listing) && !driver.enforcesPolicy;
  return [
    !listing &&
      problem === undefined &&
      `${name} needs session variables (${pool.variables.join(", ")}), so it starts only for a host's sessions.`,
    onlyIn &&
      `${name} does not start in an empty directory, so its tools are listed only once a session has one. It was tried in ${onlyIn}.`,
    readsMeta &&
      scope !== "shared" &&
      !config.sandbox &&
      pool.variables.length === 0 &&
      `${name} reads its directory from each call, so "scope": "shared" would serve every session with one instance.`,
    config.sandbox &&
      `${name} starts in a folder that the model can write, where npx or uv run would pick up planted code. Give it an installed program's absolute path.`,
    !!changed?.length &&
      `${name} has tools that differ from their pins, and are withheld: ${changed.map((tool) => tool.name).join(", ")}. Review them with \`workgate pin ${name}\`.`,
    unknown.length > 0 &&
      `${name} has no tool with an argument named ${unknown.join(" or ")}, so that check matches nothing.`,
  ].filter((note) => typeof note === "string");
}

function notesOnDefinitions({ server, listing, resourceFaults = [] }: ProbeResult): string[] {
  return [...(listing?.faults ?? []), ...resourceFaults].map(
    ({ kind, name, outcome, reason }) =>
      `${server.config.name}'s ${kind} ${name} is invalid, and is ${outcome}: ${reason}.`,
  );
}

function policiesOf({ policy, profiles }: Config): (readonly [string, PolicySettings])[] {
  return [["policy", policy], ...[...profiles].map(([name, profile]) => [`profiles.${name}`, profile] as const)];
}

async function policiesThatRunNothing(config: Config): Promise<(readonly [string, Policy])[]> {
  const base = createPolicy(config.policy);
  const blocked: (readonly [string, Policy])[] = [];
  for (const [where, settings] of policiesOf(config)) {
    const policy = settings === config.policy ? base : narrowPolicy(base, settings);
    await confinesCommands(policy).catch(() => blocked.push([where, policy]));
  }
  return blocked;
}

function unmatchedRules(config: Config, results: ProbeResult[], ownTools: string[]): string[] {
  const served = results.flatMap(
    ({ server, listing }) => listing?.tools.map(({ name }) => prefixed(server.config.prefix, name)) ?? [],
  );
  const names = [...served, ...ownTools];
  const unlisted = results.filter(({ listing }) => !listing).map(({ server }) => prefixed(server.config.prefix, ""));
  const isUnmatched = (rule: string): boolean =>
    !names.some((name) => matchesGlob(rule, name)) && !unlisted.some((start) => rule.startsWith(start));
  return policiesOf(config).flatMap(([where, { tools }]) =>
    (["allow", "deny", "ask"] as const).flatMap((list) =>
      (tools?.[list] ?? []).filter(isUnmatched).map((rule) => `${where}.tools.${list}: "${rule}" matches no tool.`),
    ),
  );
}

function missingPaths(config: Config): string[] {
  const { allowedPaths = [], defaultDir } = config.workspace;
  const settings = [
    ["workspace.allowedPaths", allowedPaths],
    ["workspace.defaultDir", defaultDir === undefined ? [] : [defaultDir]],
    ...policiesOf(config).map(
      ([where, { paths }]) => [`${where}.paths`, [...(paths?.readable ?? []), ...(paths?.writable ?? [])]] as const,
    ),
  ] as const;
  return settings.flatMap(([where, paths]) =>
    paths.filter((path) => !existsSync(path)).map((path) => `${where}: ${path} does not exist.`),
  );
}
