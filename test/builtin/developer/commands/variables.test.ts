import path from "node:path";
import { rgPath } from "@vscode/ripgrep";
import { expect, test } from "vitest";
import { shellSession } from "../../../support/commands.js";

const base = { PATH: process.env.PATH, LANG: "C", HTTPS_PROXY: "http://me:pw@127.0.0.1:1" };
const ordinary = {
  JAVA_HOME: "/jdk",
  NODE_ENV: "test",
  GIT_AUTHOR_NAME: "n",
  GOPRIVATE: "example.com",
  TOKENIZERS_PARALLELISM: "false",
  XKB_KEYBOARD: "us",
  API_URL: "https://me@example.com:8443/a@b",
};
const secret = {
  TRACKER_ID: "used by the configuration",
  SMTP_PASS: "x",
  MYSQL_PWD: "x",
  PGPASSWORD: "x",
  GH_PAT: "x",
  STRIPE_SK: "x",
  SENTRY_DSN: "x",
  OPENAI_APIKEY: "x",
  npm_config__auth: "x",
  DATABASE_URL: "postgres://u:pw@db/x",
  MONGO: "mongodb://u:pw@one:1,two:2/x",
  JDBC: "jdbc:postgresql://db/x?user=u&password=pw",
};
const grant = {
  environment: { ...base, ...ordinary, ...secret, LISTED_TOKEN: "x" },
  configVariables: ["TRACKER_ID", "LANG"],
};

test.each([
  ["the owner's commands lose only secrets", false, { ...base, ...ordinary }],
  ["a pinned session's commands get only the base set", true, base],
])("%s, and what inheritEnv lists", async (_name, pinned, kept) => {
  const { run, confinement } = shellSession({ sandbox: "off" }, { inheritEnv: ["LISTED_*"] });
  const { stdout } = await run("compgen -e", {}, { ...grant, confinement: { ...confinement, pinned } });
  const names = stdout.split("\n").filter((name: string) => name in grant.environment);
  expect(names.sort()).toEqual([...Object.keys(kept), "LISTED_TOKEN"].sort());
});

test("git still starts when one of its settings in the environment held a secret", async () => {
  const settings = {
    KEY_0: "http.extraHeader",
    VALUE_0: "Authorization: Bearer x",
    KEY_1: "a.b",
    VALUE_1: "kept",
    COUNT: "2",
  };
  const named = Object.entries(settings).map(([name, value]) => [`GIT_CONFIG_${name}`, value]);
  const { stdout } = await shellSession({ sandbox: "off" }).run(
    "git config -l",
    {},
    { environment: { ...base, ...Object.fromEntries(named) } },
  );
  expect([stdout.includes("a.b=kept"), stdout.includes("Bearer")]).toEqual([true, false]);
});

test("a command that misses a withheld variable is told which, and the setting", async () => {
  const { run, call, write } = shellSession({ sandbox: "off" });
  write("root/migrate", 'echo "DATABASE_URL is not set" >&2; exit 1');
  const hintOf = async (command: string) => (await run(command, {}, grant)).hint;
  expect(await hintOf("sh migrate")).toMatch(/withholds DATABASE_URL .*inheritEnv/);
  expect(await hintOf('echo "${SMTP_PASS}"')).toMatch(/withholds SMTP_PASS /);
  expect(await hintOf("echo 401 Unauthorized; false")).toMatch(/named like secrets.*inheritEnv/);
  for (const unrelated of ["false", "echo DATABASE_URL", "echo $JAVA_HOME; false", "GH_PAT=mine; echo $GH_PAT"])
    expect(await hintOf(unrelated)).toBeUndefined();
  const { terminalId } = await run("read go; sh migrate", { background: true }, grant);
  await call("send_input", { terminalId, input: "\n" }, grant);
  await expect.poll(async () => (await call("read_output", { id: terminalId })).text).toMatch(/withholds DATABASE_URL/);
});

test("a terminal's new shell has the new variables, with what its commands changed", async () => {
  const { run } = shellSession({ sandbox: "off" });
  const t = { terminalId: "t" };
  const environment = (age: string) => ({ PATH: `/${age}:${base.PATH}`, PROXY: age, MINE: age, GONE: age, LATER: "x" });
  await run("PATH=/venv:$PATH; MINE=mine; unset GONE; declare -i count=3", t, { environment: environment("old") });
  const line = 'count+=1; echo "$PATH $PROXY $MINE ${GONE-unset} ${LATER-withheld} $count"';
  const { stdout } = await run(line, t, { environment: environment("new"), configVariables: ["LATER"] });
  expect(stdout).toBe(`/venv:/new:${base.PATH}:${path.dirname(rgPath)} new mine unset withheld 4\n`);
});
