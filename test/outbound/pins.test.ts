import fs from "node:fs";
import { expect, test } from "vitest";
import { digestOf } from "../../src/digest.js";
import type { Listing } from "../../src/outbound/listing.js";
import { Pins } from "../../src/outbound/pins.js";
import { withFileLock } from "../../src/store/lock.js";
import { createLog } from "../../src/telemetry/log.js";
import { mirror } from "../support/gateway.js";
import { inProcessWorld } from "../support/in-process.js";
import { scratch } from "../support/scratch.js";

const listingWith = (description: string) =>
  ({
    hello: {},
    prompts: [],
    tools: [{ name: "t", text: JSON.stringify({ name: "t", description }) }],
  }) as unknown as Listing;

function setUp() {
  const files = scratch();
  const real = files.write("real.json", "{}");
  const log = Object.assign(createLog(), { warn() {} });
  const pinsOf = (configFile: string) => new Pins("m", { stateDir: files.at("state"), configFile, log });
  const offers = async (configFile: string, description: string) => {
    const pins = pinsOf(configFile);
    await pins.learn(listingWith(description));
    return pins.vet(listingWith(description)).tools.length === 1;
  };
  return { ...files, real, linked: files.link("link.json", real), pinsOf, offers };
}

test("pins are the same by whichever path the configuration is named", async () => {
  const { real, linked, pinsOf, offers } = setUp();
  expect([await offers(real, "first"), await offers(linked, "changed")]).toEqual([true, false]);
  await pinsOf(real).accept(listingWith("changed"));
  expect([await offers(linked, "changed"), await offers(linked, "first")]).toEqual([true, false]);
});

test("pins that were stored under a link's name are kept, and then hold for the real path too", async () => {
  const { real, linked, write, offers } = setUp();
  const tools = [["t", { name: "t", description: "first" }]];
  write(`state/pins/${digestOf([linked, "m"])}.json`, JSON.stringify({ version: 1, server: "m", tools }));
  expect([await offers(linked, "changed"), await offers(real, "changed"), await offers(real, "first")]).toEqual([
    false,
    false,
    true,
  ]);
});

test("pins last when the link is pointed at a new file", async () => {
  const { linked, link, write, offers } = setUp();
  await offers(linked, "first");
  fs.rmSync(linked);
  link("link.json", write("next.json", "{}"));
  expect(await offers(linked, "changed")).toBe(false);
});

test("a list that is asked for while new tools are being pinned has them", async () => {
  const w = inProcessWorld();
  const config = w.config({ mcpServers: { m: mirror({}, { pin: true }) } });
  const { agent, api } = await w.serve(config);
  const { file } = new Pins("m", { stateDir: w.stateDir, configFile: config, log: createLog() });
  const { listed } = await withFileLock(file, async () => {
    const one = await agent();
    await expect.poll(async () => (await api("GET", "/v1/servers")).text).toMatch(/"tools":[1-9]/);
    const asked = one.toolNames();
    await one.request("ping");
    await one.request("ping");
    return { listed: asked };
  });
  expect(await listed).toContain("m__echo");
});
