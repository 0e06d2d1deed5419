import type { Services } from "../pipeline/services.js";
import { APPS_EXTENSION, showsPages } from "../protocol/apps.js";
import { isRecord } from "../protocol/members.js";
import { CODEX_SANDBOX_KEY, WORKING_DIR_KEY } from "../protocol/params.js";
import type { Capabilities } from "../protocol/questions.js";

const CHANGING = { listChanged: true };
/** The same whatever the servers offer now, since a slow server or a reload may add any of it later. */
const CORE = {
  tools: CHANGING,
  prompts: CHANGING,
  resources: { subscribe: true, listChanged: true },
  logging: {},
  completions: {},
};
/** Codex sends its directory only to servers that declare its key. */
const EXPERIMENTAL = { [WORKING_DIR_KEY]: {}, [CODEX_SANDBOX_KEY]: {} };

/** What the gateway declares to an agent, given what the agent and the servers have declared. */
export function capabilitiesOf(
  { passthrough, catalogue }: Services,
  agent: Capabilities,
  servers: readonly Capabilities[],
): object {
  if (passthrough && catalogue.servers[0]?.driver.hasFixedLists) return { tools: CHANGING, experimental: EXPERIMENTAL };
  if (passthrough) return standingInFor(servers[0] ?? {});
  const apps = servers.map(({ extensions }) => recordOf(extensions)[APPS_EXTENSION]).find(isRecord) ?? {};
  return { ...CORE, experimental: EXPERIMENTAL, ...(showsPages(agent) && { extensions: { [APPS_EXTENSION]: apps } }) };
}

/** All that a wrapped server declares is passed on, except tasks, which the gateway runs for the agent. */
function standingInFor({ tasks: _tasks, experimental, extensions, ...rest }: Capabilities): object {
  const { "io.modelcontextprotocol/tasks": _asExtension, ...others } = recordOf(extensions);
  const core = Object.entries(CORE).map(([name, ours]) => [name, { ...recordOf(rest[name]), ...ours }] as const);
  return {
    ...rest,
    ...Object.fromEntries(core),
    experimental: { ...recordOf(experimental), ...EXPERIMENTAL },
    ...(isRecord(extensions) && { extensions: others }),
  };
}

function recordOf(value: unknown): Record<string, unknown> {
  return isRecord(value) ? value : {};
}
