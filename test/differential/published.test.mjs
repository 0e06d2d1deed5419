import { once } from "node:events";
import http from "node:http";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { assertOffline } from "../agents/support/namespace.mjs";
import { world } from "../support/gateway.js";
import { expectedLists, expectedSteps } from "./rewrites.mjs";
import { PAGE, SERVERS } from "./servers.mjs";
import { APPS, transcript } from "./transcript.mjs";

const EVERYTHING = {
  sampling: {},
  elicitation: { form: {} },
  extensions: { [APPS]: { mimeTypes: ["text/html;profile=mcp-app"] } },
};
/** "2.x auto" takes the newest era on offer, so it is modern through workgate even where its server is not. */
const CLIENTS = [
  { generation: "1.x", can: "everything", declared: EVERYTHING },
  { generation: "2.x auto", can: "nothing", declared: {} },
  { generation: "1.x", can: "nothing", declared: {} },
  { generation: "2.x auto", can: "everything", declared: EVERYTHING },
  { generation: "2.x", can: "everything", declared: EVERYTHING },
];
const OWN_TOOLS = /^[gs]et_current_directory$/;

const site = http.createServer((request, response) =>
  response.writeHead(request.url === "/" ? 200 : 204, { "content-type": "text/html; charset=utf-8" }).end(PAGE),
);
beforeAll(async () => {
  assertOffline();
  await once(site.listen(0, "127.0.0.1"), "listening");
});
afterAll(() => site.close().closeAllConnections());

describe.each(Object.keys(SERVERS))("%s", (name) => {
  const server = SERVERS[name];
  const steady = (value) =>
    JSON.parse((server.varies ?? []).reduce((text, pattern) => text.replace(pattern, "…"), JSON.stringify(value)));

  test.each(server.triesEveryClient ? CLIENTS : CLIENTS.slice(0, 2))(
    "gives a $generation client that declares $can the same through wrap and stdio as directly",
    async (client) => {
      const w = world();
      const play = (way) => transcript(w, server, way, client, `http://127.0.0.1:${site.address().port}/`);
      const direct = await play("direct");
      // Equal failures would prove little.
      const failed = direct.steps.filter(({ result }) => !result || result.isError);
      expect(failed.length, JSON.stringify(failed)).toBeLessThan(direct.steps.length / 2);

      for (const way of ["wrap", "stdio"]) {
        const { instructions, lists, steps } = await play(way);
        const tools = lists.tools.filter((tool) => way === "wrap" || !OWN_TOOLS.test(tool.name));
        expect.soft({ ...lists, tools }, way).toEqual(expectedLists(direct.lists, way, client));
        expect.soft(steady(steps), way).toEqual(expectedSteps(steady(direct.steps), way, client));
        if (way === "wrap") expect.soft(instructions, way).toBe(direct.instructions);
      }
    },
  );
});
