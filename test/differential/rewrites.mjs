// What an agent should get through workgate, given what it gets directly. Each rewrite is in docs/reference/.
import { expect } from "vitest";
import { APPS, PREFIX } from "./transcript.mjs";

const audienceOf = (tool) => tool._meta?.ui?.visibility ?? ["model", "app"];
const withAudience = (tool, visibility) => ({
  ...tool,
  _meta: { ...tool._meta, ui: { ...tool._meta?.ui, visibility } },
});
const prefixed = (entry) => ({ ...entry, name: PREFIX + entry.name });

const isModern = ({ generation }) => generation === "2.x auto";

/** workgate runs a task itself, so the agent is given an ordinary tool. A modern client drops `execution` altogether. */
function withoutTask({ execution, ...tool }, client) {
  if (!execution || isModern(client)) return tool;
  return { ...tool, execution: execution.taskSupport === "required" ? { taskSupport: "forbidden" } : execution };
}

export function expectedLists(given, way, client) {
  const { declared } = client;
  const direct = { ...given, tools: given.tools.map((tool) => withoutTask(tool, client)) };
  if (way === "wrap") return direct;
  const prompts = direct.prompts.map(prefixed);
  if (!declared.extensions?.[APPS])
    return {
      ...direct,
      prompts,
      tools: direct.tools.filter((tool) => audienceOf(tool).includes("model")).map(prefixed),
    };
  if (!direct.tools.some(({ _meta }) => _meta?.ui?.resourceUri))
    return { ...direct, prompts, tools: direct.tools.map((tool) => withAudience(prefixed(tool), ["model"])) };
  const forPages = direct.tools.filter((tool) => audienceOf(tool).includes("app"));
  const tools = [...direct.tools.map(prefixed), ...forPages.map((tool) => withAudience(tool, ["app"]))];
  return { ...direct, prompts, tools };
}

/** In the modern era, what is read is marked as one session's own. */
const markedPrivate = (step, client) =>
  isModern(client) && step.result?.contents
    ? { ...step, result: { ttlMs: 0, ...step.result, cacheScope: "private" } }
    : step;

/** Except under `wrap`, the filesystem server is held to the path policy, which refuses a path outside before the server can. */
function refusedByPolicy(step, way) {
  const path = /^Access denied - path outside allowed directories: (.*) not in /.exec(
    step.result?.content?.[0]?.text,
  )?.[1];
  if (way === "wrap" || path === undefined) return step;
  const content = [{ type: "text", text: expect.stringContaining(`Path '${path}' is outside the directories`) }];
  return { ...step, result: { ...step.result, content, _meta: { "workgate/error": { code: "path_not_allowed" } } } };
}

export function expectedSteps(direct, way, client) {
  return direct.map((step) => refusedByPolicy(markedPrivate(step, client), way));
}
