// A tool that runs only as a task is an ordinary call to the agent.
import { describe, expect, test } from "vitest";
import { inProcessWorld } from "../support/in-process.js";
import { published } from "../support/sdk-clients.js";
import { answerTo, event, json, scripted, stream } from "./remote/support.js";

const TASKS = "io.modelcontextprotocol/tasks";
const RELATED = { "io.modelcontextprotocol/related-task": { taskId: "t1" } };
const RESULT = { content: [{ type: "text", text: "done" }] };
const QUESTION = {
  method: "elicitation/create",
  params: { message: "Name?", requestedSchema: { type: "object", properties: {} } },
};
const ANSWER = { action: "accept", content: {} };

/** Its one task goes through `statuses`, one for each look, and stays in the last. It waits in `input_required`. */
function taskServer(era: string, statuses: string[], handle = (_got, _response): unknown => false) {
  const isModern = era === "modern";
  let resultWanted;
  const state = (status: string) => ({
    taskId: "t1",
    status,
    statusMessage: status,
    pollInterval: 50,
    pollIntervalMs: 50,
  });
  const tools = [
    { name: "work", inputSchema: { type: "object" }, ...(!isModern && { execution: { taskSupport: "required" } }) },
  ];
  const respond = (got, response) => {
    const reply = (result) => json(response, answerTo(got, result));
    const refuse = (error) => json(response, { jsonrpc: "2.0", id: got.id, error });
    const legacyResult = { ...RESULT, _meta: RELATED };
    switch (got.what) {
      case "server/discover":
        return (
          isModern &&
          reply({ supportedVersions: ["2026-07-28"], capabilities: { tools: {}, extensions: { [TASKS]: {} } } })
        );
      case "initialize": {
        const capabilities = { tools: {}, tasks: { cancel: {}, requests: { tools: { call: {} } } } };
        return isModern
          ? refuse({ code: -32022, message: "No." })
          : reply({ protocolVersion: "2025-11-25", capabilities });
      }
      case "tools/call":
        if (!isModern)
          return got.params.task ? reply({ task: state("working") }) : refuse({ code: -32601, message: "No." });
        return got.body.includes(TASKS)
          ? reply({ resultType: "task", ...state("working") })
          : refuse({ code: -32021, message: "No.", data: { requiredCapabilities: { extensions: { [TASKS]: {} } } } });
      case "tasks/get": {
        const status = statuses.length > 1 && statuses[0] !== "input_required" ? statuses.shift() : statuses[0];
        const error = { code: -32000, message: "It broke." };
        return reply({
          ...state(status),
          ...(isModern && { result: RESULT, error, inputRequests: { name: QUESTION } }),
        });
      }
      case "tasks/update":
        statuses.shift();
        return reply({});
      case "tasks/result":
        if (statuses[0] === "failed") return refuse({ code: -32000, message: "It broke." });
        if (statuses[0] !== "input_required") return reply(legacyResult);
        resultWanted = () => response.end(event(answerTo(got, legacyResult)));
        return stream(response, event({ id: "q", ...QUESTION, params: { ...QUESTION.params, _meta: RELATED } }));
      case "POST":
        resultWanted();
        return false;
      default:
        return false;
    }
  };
  return scripted(
    "modern",
    (got, response) =>
      got.what === "server/discover" && !isModern
        ? response.writeHead(400).end()
        : handle(got, response) || respond(got, response),
    { tools },
  );
}

describe.each(["legacy", "modern"])("a %s server's task", (era) => {
  async function started(statuses: string[], options = {}, handle?) {
    const w = inProcessWorld();
    const server = await taskServer(era, statuses, handle);
    const agent = await w.stdio(
      { mcpServers: { t: { url: server.url, idleSeconds: 0.1, timeoutSeconds: 5 } } },
      { cwd: w.a, ...options },
    );
    return { server, agent };
  }

  test("gives its result, with progress on the way, and outlasts idleSeconds", async () => {
    const { agent, server } = await started([...Array(6).fill("working"), "completed"]);
    const { result } = await agent.call("t__work", {}, { meta: { progressToken: "p" } });
    expect(result).toEqual(RESULT);
    const progress = agent.heardOf("notifications/progress");
    expect(progress).toHaveLength(7);
    expect(progress.map((each) => each.progress)).toEqual(
      [...new Set(progress.map((each) => each.progress))].sort((a, b) => a - b),
    );
    expect(server.all("tasks/cancel")).toEqual([]);
    if (era === "modern") expect(server.all("tasks/get")[0].headers["mcp-name"]).toBe("t1");
  });

  test.each([false, true])("has its question put once to an agent (modern: %s)", async (modern) => {
    const asked = [];
    const answer = ({ params }) => (asked.push(params), ANSWER);
    const { agent, server } = await started(["input_required", "completed"], { modern, answer });
    expect((await agent.call("t__work")).text).toBe("done");
    expect(asked).toEqual([QUESTION.params]);
    expect(server.all(era === "modern" ? "tasks/update" : "POST")[0].body).toContain('"action":"accept"');
  });

  test("passes on its error, and says when the server cancelled it", async () => {
    const statuses = ["failed"];
    const { agent } = await started(statuses);
    expect((await agent.call("t__work")).error).toEqual({ code: -32000, message: "It broke." });
    statuses[0] = "cancelled";
    expect((await agent.call("t__work")).code).toBe("server_unavailable");
  });

  test("is cancelled with its call", async () => {
    const { agent, server } = await started(["working"]);
    void agent.call("t__work", {}, { id: "c" });
    await expect.poll(() => server.all("tasks/get")).not.toEqual([]);
    await agent.notify("notifications/cancelled", { requestId: "c" });
    await expect.poll(() => server.all("tasks/cancel")).toMatchObject([{ params: { taskId: "t1" } }]);
    expect(server.all("notifications/cancelled")).toEqual([]);
  });

  test("outlasts a broken connection, and is never started twice", async () => {
    let looks = 0;
    const { agent, server } = await started(
      ["completed"],
      {},
      ({ what }, response) => what === "tasks/get" && looks++ === 0 && response.destroy(),
    );
    expect((await agent.call("t__work")).text).toBe("done");
    expect(server.all("tools/call").filter(({ body }) => /"task"|\/tasks/.test(body))).toHaveLength(1);
  });
});

test("the official server's task is listed as a plain tool, and asks its question", async () => {
  const w = inProcessWorld();
  const answer = () => ({ action: "accept", content: { interpretation: "programming" } });
  const agent = await w.stdio({ mcpServers: { e: published("everything") } }, { cwd: w.a, answer });
  const name = "e__simulate-research-query";
  expect((await agent.call(name, { topic: "python", ambiguous: true })).text).toContain("programming");
  const { tools } = (await agent.request("tools/list")).result;
  expect(tools.find((tool) => tool.name === name).execution).toEqual({ taskSupport: "forbidden" });
});
