import { expect, test, vi } from "vitest";
import { loadConfig } from "../../src/config/load.js";
import { fingerprintConfig, locateConfig } from "../../src/config/locate.js";
import { UsageError } from "../../src/errors.js";
import { scratchHome } from "../support/home.js";

test("the flag comes first, then the variable, then the user's configuration directory", () => {
  const { write, at } = scratchHome();
  expect(locateConfig(undefined)).toBeUndefined();
  const inHome = write("home/.config/workgate/gateway.config.json", "{}");
  expect(locateConfig(undefined)).toBe(inHome);
  vi.stubEnv("XDG_CONFIG_HOME", at("xdg"));
  const inXdg = write("xdg/workgate/gateway.config.json", "{}");
  expect(locateConfig(undefined)).toBe(inXdg);
  vi.stubEnv("WORKGATE_CONFIG", write("variable.json", "{}"));
  expect(locateConfig(undefined)).toBe(at("variable.json"));
  write("home/flag.json", "{}");
  expect(locateConfig("~/flag.json")).toBe(at("home/flag.json"));
});

test("a named file must be there", () => {
  const { at, base } = scratchHome();
  expect(() => locateConfig(at("missing/x.json"))).toThrow(/named by --config, does not exist/);
  expect(() => locateConfig("")).toThrow(UsageError);
  expect(() => loadConfig(base)).toThrow(/it is a directory/);
  vi.stubEnv("WORKGATE_CONFIG", at("missing.json"));
  expect(() => locateConfig(undefined)).toThrow(/WORKGATE_CONFIG/);
});

test.each(["workgate/gateway.config.json", "workgate"])("a broken link at %s does not mean no policy", (name) => {
  const { link, at } = scratchHome();
  link(`home/.config/${name}`, at("unmounted"));
  expect(() => loadConfig(undefined)).toThrow(/Cannot read/);
});

test("the state directory is the one that loading gives", () => {
  const { write, at } = scratchHome({ NAME: "mine" });
  const both = (file) => [fingerprintConfig(file).stateDir, loadConfig(file).stateDir];
  vi.stubEnv("XDG_STATE_HOME", at("xdg"));
  expect(both(undefined)).toEqual([at("xdg/workgate"), at("xdg/workgate")]);
  const file = write(
    "conf/c.json",
    '{"$schema": "//", "http": {"port": 1}, "stateDir": /* "x" */ "../${NAME}", "profiles": {"stateDir": {}}}',
  );
  expect(both(file)).toEqual([at("mine"), at("mine")]);
  vi.stubEnv("WORKGATE_STATE_DIR", at("named"));
  expect(both(file)).toEqual([at("named"), at("named")]);
});

test("the fingerprint follows the path and the variables in use, and nothing else", () => {
  const { write, at } = scratchHome({ TOKEN: "a" });
  const text = (rule) => `{"mcpServers": {"s": {"command": "\${NO_SUCH:-\${TOKEN}}"}}, "policy": ${rule}}`;
  const file = write("c.json", text("{}"));
  const now = () => fingerprintConfig(file).fingerprint;
  const first = now();

  write("c.json", `// \${OTHER}\n${text('{"readOnly": true}')}`);
  vi.stubEnv("OTHER", "x");
  expect(now()).toBe(first);

  const seen = [first, fingerprintConfig(write("d.json", text("{}"))).fingerprint];
  for (const [name, value] of [
    ["TOKEN", "b"],
    ["TOKEN", ""],
    ["TOKEN"],
    ["WORKGATE_STATE_DIR", at("s")],
    ["HOME", at("h")],
  ]) {
    vi.stubEnv(name, value);
    seen.push(now());
  }
  expect(new Set(seen).size).toBe(seen.length);
});
