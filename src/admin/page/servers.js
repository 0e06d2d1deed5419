import { element, showRows } from "./dom.js";
import { number, plural } from "./format.js";

const TONES = { running: "good", starting: "warn", stopped: "quiet", failed: "bad", unavailable: "bad" };

export async function loadServers(api) {
  const { servers } = await api.json("v1/servers");
  if (servers.length === 0) showRows("#servers", [], "", "No servers are configured. Add one under mcpServers.");
  else showRows("#servers", servers.map(rowOf), number(servers.length), "");
}

function rowOf({ name, scope, state, instances, workingDirs, tools, lastError }) {
  const offer = tools === null ? "" : `${plural(tools, "tool")} · `;
  const atRest = state === "stopped" ? "Starts on first use" : "";
  return element(
    "tr",
    element("td", element("span.name", name), element("div.faint", offer + scope)),
    element(
      "td",
      instances > 0 ? element("div", `${number(instances)} running`) : element("div.faint", atRest),
      ...workingDirs.map((directory) => element("div.mono.faint", directory)),
      lastError && element("div.error", ...lastError.split("\n").map((line) => element("div", line))),
    ),
    element("td.end", element(`span.pill.${TONES[state]}`, state)),
  );
}
