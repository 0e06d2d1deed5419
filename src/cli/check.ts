import { existsSync } from "node:fs";
import PQueue from "p-queue";
import type { Config } from "../config/config.js";
import { loadConfig } from "../config/load.js";
import { readsDirectory } from "../downstream/listing.js";
import { definitionOf } from "../downstream/pins.js";
import type { Gateway } from "../gateway/gateway.js";
import { prefixed } from "../gateway/names.js";
import { ownToolsOf } from "../gateway/tools/index.js";
import { matchesGlob } from "../policy/glob.js";
import { createPolicy, narrowPolicy, type Policy, type PolicySettings } from "../policy/policy.js";
import { foldKey, isRecord, membersAt, membersOf } from "../protocol/members.js";
import { confinesCommands, sandboxStatus } from "../sandbox/index.js";
import { printable } from "../telemetry/printable.js";
import { type Finding, survey, withQuietGateway } from "./survey.js";
import { table } from "./table.js";
import type { Invocation } from "./usage.js";

const AT_ONCE = 4;

export async function check(given: Invocation): Promise<number> {
  const config = loadConfig(given.text("config"));
  const [findings, sandbox] = await Promise.all([withQuietGateway(config, surveyAll), sandboxStatus()]);
  const broken = findings.filter(({ problem }) => problem !== undefined);
  const stranded = await policiesThatRunNothing(config);
  const sandboxState =
    config.policy.sandbox === "off"
      ? "off, by policy.sandbox"
      : sandbox.available
        ? "available"
        : `unavailable. ${sandbox.reason}`;
  const notes = [
    ...config.warnings,
    ...findings.flatMap(notesOnServer),
    ...idleRules(config, findings),
    ...missingPaths(config),
    ...stranded.map(([where]) => `${where} lets commands run only in the sandbox, so under it none will.`),
  ];
  // A read-only session is of use without commands.
  const failed = broken.length > 0 || stranded.some(([, { sandbox, network }]) => sandbox === "required" || !network);
  const sections = [
    `Configuration: ${config.file ?? "none, so the bundled servers run under the default policy"}\nSandbox: ${sandboxState}\n`,
    findings.length === 0
      ? "There are no servers.\n"
      : table([["SERVER", "STATE", "PROTOCOL", "VERSION", "TOOLS", "SCOPE", "START"], ...findings.map(rowOf)]),
    ...broken.map(
      ({ server, problem = "" }) =>
        `${printable(server.config.name)}:\n${problem
          .split("\n")
          .map((line) => `  ${printable(line)}\n`)
          .join("")}`,
    ),
    notes.map((note) => `Note: ${printable(note)}\n`).join(""),
    failed
      ? `${broken.length > 0 ? `${broken.length} of ${findings.length} servers do not work` : "The policy needs the sandbox, so commands will not run"}.\n`
      : "All is well.\n",
  ];
  process.stdout.write(sections.filter(Boolean).join("\n"));
  return failed ? 1 : 0;
}

/** Some agents list tools only once, so the lists must be there before they ask. Gives the servers that could not be listed. */
export async function fillListCache(config: Config): Promise<string[]> {
  const findings = await withQuietGateway(config, surveyAll);
  return findings.filter(({ problem }) => problem !== undefined).map(({ server }) => server.config.name);
}

async function surveyAll(gateway: Gateway): Promise<Finding[]> {
  const { servers } = gateway.catalogue;
  const waiting = new Set(servers.map(({ config }) => config.name));
  const showProgress = (): void => {
    const line =
      waiting.size === 0
        ? ""
        : printable(`${servers.length - waiting.size}/${servers.length} servers. Starting ${[...waiting].join(", ")}…`);
    if (process.stderr.isTTY) process.stderr.write(`\r\x1b[K${line.slice(0, (process.stderr.columns || 80) - 1)}`);
  };
  showProgress();
  return new PQueue({ concurrency: AT_ONCE }).addAll(
    servers.map((server) => async () => {
      const finding = await survey(gateway, server);
      waiting.delete(server.config.name);
      showProgress();
      return finding;
    }),
  );
}

function rowOf({ server: { config }, listing, problem, startMs }: Finding): (string | number | undefined)[] {
  const { era, version, serverInfo } = listing?.hello ?? {};
  const own = isRecord(serverInfo) && typeof serverInfo.version === "string" ? serverInfo.version : undefined;
  const state = listing ? "ok" : problem === undefined ? "not started" : "FAILED";
  return [
    config.name,
    state,
    era && `${era} ${version}`,
    own,
    listing?.tools.length,
    config.scope,
    startMs === undefined ? undefined : `${Math.round(startMs)} ms`,
  ];
}

function notesOnServer({ server: { config, pins, pool }, listing, problem, onlyIn }: Finding): string[] {
  const { name, scope, launch } = config;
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
  const readsMeta = readsDirectory(listing) && launch.kind !== "builtin";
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

function policiesOf({ policy, profiles }: Config): (readonly [string, PolicySettings])[] {
  return [["policy", policy], ...[...profiles].map(([name, profile]) => [`profiles.${name}`, profile] as const)];
}

async function policiesThatRunNothing(config: Config): Promise<(readonly [string, Policy])[]> {
  const base = createPolicy(config.policy);
  const stranded: (readonly [string, Policy])[] = [];
  for (const [where, settings] of policiesOf(config)) {
    const policy = settings === config.policy ? base : narrowPolicy(base, settings);
    await confinesCommands(policy).catch(() => stranded.push([where, policy]));
  }
  return stranded;
}

function idleRules(config: Config, findings: Finding[]): string[] {
  const served = findings.flatMap(
    ({ server, listing }) => listing?.tools.map(({ name }) => prefixed(server.config.prefix, name)) ?? [],
  );
  const names = [...served, ...ownToolsOf(config).map(({ name }) => name)];
  const unlisted = findings.filter(({ listing }) => !listing).map(({ server }) => prefixed(server.config.prefix, ""));
  const isIdle = (rule: string): boolean =>
    !names.some((name) => matchesGlob(rule, name)) && !unlisted.some((start) => rule.startsWith(start));
  return policiesOf(config).flatMap(([where, { tools }]) =>
    (["allow", "deny", "ask"] as const).flatMap((list) =>
      (tools?.[list] ?? []).filter(isIdle).map((rule) => `${where}.tools.${list}: "${rule}" matches no tool.`),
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
