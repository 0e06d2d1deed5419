// Routes are only decided here, from a made-up resolver. Nothing is looked up or dialled.
import { expect, test } from "vitest";
import { isPublicAddress } from "../../src/network/addresses.js";
import { findRoute, HostRefused } from "../../src/network/route.js";
import { upstreamFor } from "../../src/network/upstream.js";
import { withProxy } from "../../src/network/variables.js";
import { parseTarget } from "../../src/policy/network.js";

const NAMES = {
  "www.a.test": ["1.2.3.4"],
  "inside.a.test": ["10.0.0.5"],
  "mixed.a.test": ["127.0.0.1", "1.2.3.4"],
  "me.a.test": ["5.6.7.8"],
  localhost: ["127.0.0.1"],
};
const BEHIND_PROXY = { HTTPS_PROXY: "proxy.test:3128" };
const rulesOf = (allow: string[], localPorts: number[] = []) => ({ allow: [allow], localPorts });

function router(allow: string[], env = {}, localPorts: number[] = []) {
  const lookups: string[] = [];
  const machine = {
    env,
    ownAddresses: () => ["5.6.7.8"],
    async resolve(name: string) {
      lookups.push(name);
      if (!(name in NAMES)) throw new Error("ENOTFOUND");
      return NAMES[name];
    },
  };
  const asker = {
    rules: rulesOf(allow, localPorts),
    machinePortOf: async (port) => (port === 3000 ? 41234 : undefined),
  };
  return { lookups, route: (authority: string) => findRoute(asker, parseTarget(authority, 443), "https", machine) };
}

test.each([
  "0.0.0.0",
  "127.9.9.9",
  "10.1.1.1",
  "172.31.255.255",
  "192.168.0.1",
  "169.254.0.1",
  "100.64.0.1",
  "224.0.0.1",
  "255.255.255.255",
  "::",
  "::1",
  "fe80::1",
  "fd00::1",
  "ff02::1",
  "::ffff:127.0.0.1",
  "::ffff:a00:1",
  "64:ff9b::a00:1",
  "2002:7f00:1::",
  "2001::1",
  "5.6.7.8",
  "2a00::5",
  "not an address",
])("%s is not public", (address) => expect(isPublicAddress(address, ["5.6.7.8", "2a00::5"])).toBe(false));

test.each(["1.2.3.4", "172.32.0.1", "100.128.0.1", "223.255.255.1", "2a00::6", "64:ff9b::102:304"])(
  "%s is public",
  (address) => expect(isPublicAddress(address, ["5.6.7.8", "2a00::5"])).toBe(true),
);

test.each([["*"], ["*.a.test"]])("%s gives only a name's public addresses, from one lookup", async (entry) => {
  const { route, lookups } = router([entry]);
  expect(await route("mixed.a.test")).toMatchObject({ addresses: ["1.2.3.4"], port: 443 });
  expect(lookups).toEqual(["mixed.a.test"]);
  for (const host of ["inside.a.test", "me.a.test"]) await expect(route(host)).rejects.toThrow(/name it exactly/);
  for (const host of ["10.0.0.5", "0x7f.2", "[::ffff:7f00:1]", "localhost", "a.localhost", "db"])
    await expect(route(host)).rejects.toBeInstanceOf(HostRefused);
});

test("an exact entry gives any address, on its port only", async () => {
  const { route } = router(["*", "inside.a.test:443", "10.0.0.6"]);
  expect(await route("inside.a.test")).toMatchObject({ addresses: ["10.0.0.5"] });
  expect(await route("10.0.0.6:22")).toMatchObject({ addresses: ["10.0.0.6"], port: 22 });
  for (const host of ["inside.a.test:22", "10.0.0.5"]) await expect(route(host)).rejects.toBeInstanceOf(HostRefused);
});

test("a name that is not listed is not looked up", async () => {
  const { route, lookups } = router(["www.a.test"]);
  await expect(route("data.www.a.test")).rejects.toThrow(/data\.www\.a\.test:443.*policy\.network\.allow/);
  expect(lookups).toEqual([]);
});

test("localhost is the session's own first, and the machine's only where that is granted", async () => {
  const { route } = router(["localhost:3000", "localhost:8080"], BEHIND_PROXY, [5432]);
  expect(await route("localhost:3000")).toMatchObject({ addresses: ["127.0.0.1"], port: 41234 });
  expect(await route("[::1]:5432")).toMatchObject({ addresses: ["127.0.0.1", "::1"], port: 5432 });
  expect(await route("localhost:8080")).toMatchObject({ addresses: ["127.0.0.1"], port: 8080 });
  await expect(route("localhost:6379")).rejects.toThrow(/localPorts/);
});

test("a company's proxy is given names that may be public, and no others", async () => {
  const { route } = router(["*"], BEHIND_PROXY);
  for (const host of ["www.a.test", "unknown-here.test"])
    expect(await route(host)).toMatchObject({ upstream: { host: "proxy.test", port: 3128 } });
  for (const host of ["inside.a.test", "mixed.a.test", "10.0.0.5", "wiki", "wiki.internal"])
    await expect(route(host)).rejects.toBeInstanceOf(HostRefused);
});

test("a route to a private address lasts only while its host is named exactly", async () => {
  const { route } = router(["www.a.test", "inside.a.test"]);
  const routes = [await route("www.a.test"), await route("inside.a.test")];
  expect(routes.map((each) => each.isAllowedBy(rulesOf(["*"])))).toEqual([true, false]);
  expect(routes.map((each) => each.isAllowedBy(rulesOf(["inside.a.test"])))).toEqual([false, true]);
});

test.each([
  ["a.test", "www.a.test:443", true],
  [".a.test, b.test", "a.test:443", true],
  ["*.a.test", "www.a.test:443", true],
  ["a.test", "not-a.test:443", false],
  ["a.test:22", "a.test:443", false],
  ["10.0.0.0/8", "10.1.2.3:443", true],
  ["10.0.0.0/99,<local>", "10.1.2.3:443", false],
  ["*", "a.test:443", true],
])("with NO_PROXY=%s, whether %s goes direct is %s", (NO_PROXY, authority, isDirect) => {
  expect(upstreamFor(parseTarget(authority), "https", { ...BEHIND_PROXY, NO_PROXY }) === undefined).toBe(isDirect);
});

test("a proxy that cannot be used is named without its credentials", () => {
  const use = () => upstreamFor(parseTarget("a.test:443"), "https", { ALL_PROXY: "socks5://me:s3cret@proxy.test" });
  expect(use).toThrow(/^the gateway's ALL_PROXY is not an http:\/\/ or https:\/\/ URL$/);
});

test("a session's variables keep nothing of the gateway's proxy, and keep other settings", () => {
  const names = ["HTTPS_PROXY", "Http_Proxy", "ftp_proxy", "NPM_CONFIG_PROXY", "npm_config_https-proxy", "PIP_PROXY"];
  const given = Object.fromEntries(names.map((name) => [name, "http://me:s3cret@proxy.test"]));
  const env = withProxy({ ...given, GOPROXY: "off", MAVEN_OPTS: "-Xmx1g", GIT_CONFIG_COUNT: "2" }, 4000);
  expect(JSON.stringify(env)).not.toContain("proxy.test");
  expect(env).toMatchObject({
    GOPROXY: "off",
    MAVEN_OPTS: expect.stringMatching(/^-Xmx1g -D/),
    GIT_CONFIG_COUNT: "3",
    GIT_CONFIG_KEY_2: "http.proxy",
    NO_PROXY: "localhost,127.0.0.1,::1",
    no_proxy: "localhost,127.0.0.1,::1",
  });
});
