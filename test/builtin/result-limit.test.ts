import { expect, test } from "vitest";
import { mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";

const limited = { limits: { resultBytes: 1000 } };
const shaped = { name: "shaped", inputSchema: { type: "object" }, outputSchema: { type: "object" } };
const mcpServers = { m: mirror({ tools: [shaped] }) };
const idIn = (result) => /with id (\w+)/.exec(result.content.at(-1).text)?.[1];

async function readRest(agent, id: string) {
  let rest = "";
  for (let page = { hasMore: true, nextOffset: 0 }; page.hasMore; ) {
    page = (await agent.call("read_cut_result", { id, offset: page.nextOffset })).result.structuredContent;
    expect(Buffer.byteLength(page.content)).toBeLessThanOrEqual(1000);
    rest += page.content;
  }
  return rest;
}

test("is off by default, and a profile turns it on for its sessions alone", async () => {
  const gateway = await inProcessWorld().serve({ mcpServers, profiles: { limited } });
  const [free, bound, other] = [
    await gateway.agent(),
    await gateway.agent({ query: { profile: "limited", session: "one" } }),
    await gateway.agent({ query: { profile: "limited", session: "two" } }),
  ];
  const listed = async (agent) =>
    JSON.stringify((await agent.request("tools/list")).result).match(/outputSchema|read_cut_result/g);
  expect([await listed(free), await listed(bound)]).toEqual([["outputSchema"], ["read_cut_result"]]);
  const text = "é€\n".repeat(700);
  expect((await free.call("m__echo", { text })).result.content).toEqual([{ type: "text", text }]);
  const { result } = await bound.call("m__echo", { text });
  expect(Buffer.byteLength(result.content[0].text)).toBe(998);
  expect(result.content[0].text + (await readRest(bound, idIn(result)))).toBe(text);
  expect((await other.call("read_cut_result", { id: idIn(result) })).result.structuredContent.code).toBe("not_found");
});

test("cuts only text, loses none of it, and leaves a short result as it came", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio({ mcpServers, policy: limited, gateway: { toolsets: [] } }, { cwd: w.a });
  const relayed = async (result: object) =>
    (await agent.call("m__verbatim", { rest: `"result":${JSON.stringify(result)}` })).result;
  const [long, image] = ["x".repeat(1500), { type: "image", mimeType: "image/png", data: "A".repeat(4000) }];
  const short = { content: [image, { type: "text", text: "x".repeat(1000) }], structuredContent: { a: 1 } };
  expect(await relayed(short)).toMatchObject(short);

  const resource = (text: string) => ({ type: "resource", resource: { uri: "note:a", text } });
  const cut = await relayed({
    content: [resource(long), image, { type: "text", text: "end" }],
    structuredContent: { a: 1 },
    isError: true,
  });
  expect(cut).toMatchObject({
    content: [{ resource: { text: "x".repeat(1000) } }, image, { type: "text" }],
    isError: true,
  });
  expect(await readRest(agent, idIn(cut))).toBe(`${"x".repeat(500)}\nend\n[structuredContent]\n{"a":1}`);

  const twice = await relayed({ content: [{ type: "text", text: long }], structuredContent: { content: long } });
  expect([twice.structuredContent, await readRest(agent, idIn(twice))]).toEqual([undefined, "x".repeat(500)]);
});

test("does not offer a tool that the policy refuses", async () => {
  const w = inProcessWorld();
  const agent = await w.stdio({ mcpServers, policy: { ...limited, tools: { allow: ["m__*"] } } }, { cwd: w.a });
  expect((await agent.call("m__large", { length: 1200 })).result.content[1].text).toMatch(
    /^\[200 more bytes.*Ask for less/,
  );
});
