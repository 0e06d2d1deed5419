import type { Gateway } from "../gateway/gateway.js";
import { CODEX_SANDBOX_KEY, WORKING_DIR_KEY } from "../protocol/params.js";

/** The same whatever the servers offer now, since a slow server or a reload may add any of it later. */
export function capabilitiesOf({ standsIn, config }: Gateway): object {
  // Codex sends its directory only to servers that declare its key.
  const experimental = { [WORKING_DIR_KEY]: {}, [CODEX_SANDBOX_KEY]: {} };
  const tools = { listChanged: true };
  if (standsIn && config.servers[0]?.launch.kind === "builtin") return { tools, experimental };
  return {
    tools,
    prompts: tools,
    resources: { subscribe: true, listChanged: true },
    logging: {},
    completions: {},
    experimental,
  };
}
