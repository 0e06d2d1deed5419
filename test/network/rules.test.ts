import fc from "fast-check";
import { expect, test } from "vitest";
import { parseConfig } from "../../src/config/load.js";
import { Policies } from "../../src/session/policies.js";
import { checkHost } from "../../src/policy/hosts.js";
import { grantFor, type NetworkRules, narrowNetwork, parseAllowEntry, parseTarget } from "../../src/policy/network.js";
import { createPolicy, narrowPolicy } from "../../src/policy/policy.js";
import { scratchHome } from "../support/home.js";

const SEEDED = { seed: 14, numRuns: 2000 };
const RANK = { none: 0, public: 1, any: 2 };

const grant = (allow: string[], authority: string) =>
  grantFor({ allow: [allow], localPorts: [] }, parseTarget(authority));

// Labels that end in each other, so that a match on text and a match on labels differ.
const labels = fc.array(fc.constantFrom("a", "b", "ab", "a-b", "test"), { minLength: 1, maxLength: 3 });
const port = fc.constantFrom(22, 80, 443);
const entry = fc.record({
  kind: fc.constantFrom("exact", "exact", "below", "all"),
  labels,
  port: fc.option(port, { nil: undefined }),
});
const written = ({ kind, labels, port }) =>
  ({ exact: labels.join("."), below: `*.${labels.join(".")}`, all: "*" })[kind] + (port ? `:${port}` : "");

test("a host is matched label by label, however it is spelt", () => {
  const spelling = fc.tuple(fc.boolean(), fc.constantFrom("", "."));
  const property = fc.property(fc.array(entry), labels, port, spelling, (entries, host, used, [shouts, dot]) => {
    const endsIn = (tail: string[]) => tail.every((label, at) => host.at(at - tail.length) === label);
    const onPort = entries.filter((each) => (each.port ?? used) === used);
    const isNamed = onPort.some(
      (each) => each.kind === "exact" && each.labels.length === host.length && endsIn(each.labels),
    );
    const isCovered = onPort.some(
      (each) =>
        each.kind === "all" || (each.kind === "below" && each.labels.length < host.length && endsIn(each.labels)),
    );
    const name = shouts ? host.join(".").toUpperCase() : host.join(".");
    expect(grant(entries.map(written), `${name}${dot}:${used}`)).toBe(isNamed ? "any" : isCovered ? "public" : "none");
  });
  fc.assert(property, SEEDED);
});

test("a profile gets what both it and the policy grant", () => {
  const settings = fc.record(
    { allow: fc.array(entry.map(written), { maxLength: 4 }), localPorts: fc.array(port) },
    { requiredKeys: [] },
  );
  const property = fc.property(settings, settings, labels, port, (policy, profile, host, used) => {
    const both = narrowNetwork(narrowNetwork(true, policy), profile) as NetworkRules;
    const authority = `${host.join(".")}:${used}`;
    const alone = [policy, profile].map(({ allow = [] }) => RANK[grant(allow, authority)]);
    expect(RANK[grantFor(both, parseTarget(authority))]).toBe(Math.min(...alone));
    expect(both.localPorts.includes(used)).toBe(
      [policy, profile].every(({ localPorts = [] }) => localPorts.includes(used)),
    );
    expect([narrowNetwork(both, true), narrowNetwork(both, false), narrowNetwork(false, profile)]).toEqual([
      both,
      false,
      false,
    ]);
  });
  fc.assert(property, SEEDED);
});

test("whatever a program sends is refused, or read as a host that reads the same again", () => {
  const text = fc.string({ unit: fc.constantFrom(..."a0179xf.:[]@/\\%#?*- \t\r\n\0ü。".split("")), maxLength: 12 });
  const property = fc.property(text, (sent) => {
    const target = parseTarget(sent, 80);
    if (!target) return;
    expect(target.host).toMatch(/^[a-z\d.:_-]+$/);
    expect(parseAllowEntry(target.host)).toEqual({ host: target.host, port: undefined });
  });
  fc.assert(property, { ...SEEDED, numRuns: 20_000 });
});

test.each([
  ["127.0.0.1", "0x7f.1:80"],
  ["127.0.0.1", "2130706433:80"],
  ["::1", "[0:0::1]:80"],
  ["[::1]:80", "[::0001]:80"],
  ["bücher.test", "xn--bcher-kva.test:80"],
])("the entry %s names %s", (allow, authority) => expect(grant([allow], authority)).toBe("any"));

test.each([
  "https://a.test",
  "a.test/path",
  "10.0.0.0/8",
  "10.0.*",
  "*.10.0.0.1",
  "a*.test",
  "*a.test",
  "*.",
  "a..test",
  "a.test:0",
  "a.test:65536",
  "a.test:*",
  "me@a.test",
  "a.test b.test",
  "",
])("the entry '%s' stops the start, with its line", (bad) => {
  const text = `{ "policy": { "network": { "allow": [\n"good.test",\n${JSON.stringify(bad)}\n] } } }`;
  expect(() => parseConfig(text, scratchHome().at("gateway.config.json"))).toThrow(/:3\b.*policy\.network\.allow/);
});

test.each([{ localPorts: [0] }, { localPorts: ["5432"] }, { alow: [] }, ["a.test"], "on"])(
  "%j is no network",
  (network) => {
    const text = JSON.stringify({ policy: { network } });
    expect(() => parseConfig(text, scratchHome().at("gateway.config.json"))).toThrow(/policy\.network/);
  },
);

test("a profile lowers limits, and cannot raise them", () => {
  const policy = createPolicy({ limits: { memoryMb: 200 } });
  expect(narrowPolicy(policy, { limits: { memoryMb: 900, processes: 5 } }).limits).toEqual({
    memoryMb: 200,
    processes: 5,
  });
  expect(narrowPolicy(policy, { limits: { memoryMb: 100 } }).limits).toEqual({ memoryMb: 100 });
});

test("a profile that turns an allowlist into false does not free http_request", () => {
  const policy = narrowPolicy(createPolicy({ hosts: ["*"], network: { allow: ["a.test"] } }), { network: false });
  expect(() => checkHost(policy, new URL("http://b.test"))).toThrow(/not allowed/);
});

const PUBLIC = { allow: [["*"]], localPorts: [] };
test.each([
  [{}, {}, "required", PUBLIC],
  [{ sandbox: "auto" }, { readOnly: true }, "required", PUBLIC],
  [{ sandbox: "off" }, {}, "off", true],
  [{ sandbox: "off" }, { sandbox: "auto" }, "required", PUBLIC],
  [{ network: true }, {}, "required", true],
  [{}, { network: false }, "required", false],
  [{}, { network: { localPorts: [5432] } }, "required", { allow: [[]], localPorts: [5432] }],
])("under %j and the profile %j, only a pinned session's defaults differ", (policy, p, sandbox, network) => {
  const config = parseConfig(JSON.stringify({ policy, profiles: { p } }), scratchHome().at("gateway.config.json"));
  const policies = new Policies(config);
  const of = (kind: string) =>
    policies.of({ kind, ancestors: [], state: { profile: "p" } } as never, {} as never).policy;
  expect(of("named")).toEqual(narrowPolicy(createPolicy(config.policy), config.profiles.get("p")));
  expect(of("pinned")).toEqual({ ...of("named"), sandbox, network, layers: expect.any(Array) });
  const before = of("pinned");
  policies.configure(config);
  expect(of("pinned")).toBe(before);
});
