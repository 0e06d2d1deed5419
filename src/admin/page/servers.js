// The list of servers, with a button to try or restart each.
import { attempt, get } from "./api.js";
import { button, element, keyed, linesOf, showRows } from "./dom.js";
import { number, plural } from "./format.js";

const TONES = { running: "good", starting: "warn", stopped: "quiet" };
/** A start has a limit of its own, `startTimeoutSeconds`. This only frees the button if the answer is lost. */
const START_MS = 600_000;

let servers = [];
/** How the last press of each server's button went, until the server's state changes. */
const tries = new Map();

export async function loadServers() {
  ({ servers } = await get("v1/servers"));
  for (const [name, { isPending, state }] of tries)
    if (!isPending && servers.find((server) => server.name === name)?.state !== state) tries.delete(name);
  drawServers();
}

function drawServers() {
  if (servers.length === 0) showRows("#servers", [], "", "No servers are configured. Add one under mcpServers.");
  else showRows("#servers", servers.map(rowOf), number(servers.length), "");
}

async function start(name, how) {
  if (tries.get(name)?.isPending) return;
  tries.set(name, { isPending: true });
  drawServers();
  const route = `v1/servers/${encodeURIComponent(name)}/${how}`;
  const error = await attempt("POST", route, { signal: AbortSignal.timeout(START_MS) });
  await loadServers().catch(() => {});
  tries.set(name, { error: error?.message, state: servers.find((server) => server.name === name)?.state });
  drawServers();
}

function rowOf({ name, builtin, scope, state, instances, workingDirs, tools, lastError }) {
  const tried = tries.get(name);
  const error = lastError ?? tried?.error;
  const offer = tools === null ? "" : `${plural(tools, "tool")} · `;
  const label = instances > 0 ? "Restart" : "Try";
  const action = button("button.small", label, () => void start(name, label.toLowerCase()));
  action.setAttribute("aria-label", `${label} ${name}`);
  const row = element(
    "tr",
    element("td", element("span.name", name), element("div.faint", offer + scope)),
    element(
      "td",
      instances > 0 && element("div", `${number(instances)} running`),
      state === "stopped" && element("div.faint", "Starts on first use"),
      ...workingDirs.map((directory) => element("div.mono.faint", directory)),
      tried?.isPending && element("div.faint", "Starting…"),
      tried && !tried.isPending && !error && element("div.good", "It started and answered."),
      error && element("div.error", ...linesOf(error)),
    ),
    keyed("state", element("td.end", element(`span.pill.${TONES[state] ?? "bad"}`, state), !builtin && action)),
  );
  return keyed(name, row);
}
