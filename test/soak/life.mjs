// One session from its start to its end, in a directory that no other has.
import assert from "node:assert/strict";
import { randomInt, randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Client, PipeClient } from "./client.mjs";
import { IDLE_SECONDS } from "./subject.mjs";

export const pick = (choices) => choices[randomInt(choices.length)];
const oneIn = (count) => randomInt(count) === 0;
export const KINDS = [
  ["pinned", "pinned legacy", "named", "named legacy", "connection legacy", "stateless"],
  ["named, by connect", "connection legacy, by connect", "pinned, by connect --url", "pinned legacy, by connect --url"],
  process.platform === "linux" ? ["pinned, with a dev server", "pinned legacy, with a dev server"] : [],
].flat();
const DEV_PORT = 3000;
/** For each remote session, the one session that has used it. */
const remoteSessions = new Map();

/** Each gives a tool, its arguments, and a check of its result. */
const inspect = (server) => (life, nonce) => [
  `${server}__inspect`,
  { nonce, padding: oneIn(20) ? "é".repeat(200_000) : "" },
  ({ content }) => {
    const { params, cwd, env } = JSON.parse(content[0].text);
    const { "agent-working-dir": directory, "agent-session-id": session } = params._meta;
    assert.deepEqual([params.arguments.nonce, directory, session], [nonce, life.directory, (life.id ??= session)]);
    if (server !== "shared") assert.deepEqual([cwd, env.GOOSE_WORKING_DIR], [life.directory, life.directory]);
    assert.equal(env.AGENT_SESSION_ID, server === "session" ? session : undefined);
  },
];
const remote = (server) => (life, nonce) => [
  `${server}__inspect`,
  { nonce },
  ({ content }) => {
    const { params, session } = JSON.parse(content[0].text);
    const { "agent-working-dir": directory, "agent-session-id": id } = params._meta;
    assert.deepEqual([params.arguments.nonce, directory, id], [nonce, life.directory, (life.id ??= id)]);
    if (session !== undefined && !remoteSessions.has(session)) remoteSessions.set(session, id);
    assert.equal(remoteSessions.get(session), server === "remote-session" ? id : undefined);
  },
];
const progress = () => [
  "shared__notify",
  { method: "notifications/progress", times: 3, everyMs: 10 },
  ({ content }) => assert.equal(content[0].text, "notified"),
];
/** The file shows that the command ran once. A long comment has the line judged in the other thread. */
const command = ({ directory }, nonce) => [
  "developer__execute_command",
  { command: `pwd -P >> ${nonce}; cat ${nonce} # ${oneIn(10) ? "x".repeat(5000) : ""}` },
  ({ content }) => assert.deepEqual(content[0].text.match(/^\/.*/gm), [directory]),
];
const terminal = ({ subject: { sleeper } }) => [
  "developer__execute_command",
  { command: sleeper, background: true },
  ({ structuredContent }) => assert.ok(structuredContent),
];
/** It asks the session's own dev server, the remote server as a local port and through the proxy, and a port that is refused. */
const browse = ({ directory, subject: { remote, url } }, nonce) => {
  const page = `http://127.0.0.1:${remote.port}/${nonce}`;
  const refused = `-o /dev/null -w '%{http_code}' ${url}`;
  return [
    "developer__execute_command",
    {
      command: `curl -sS http://127.0.0.1:${DEV_PORT} ${page}; curl -sS --noproxy '' ${page}; curl --noproxy '' ${refused}`,
    },
    ({ content, structuredContent: { stdout } }) =>
      assert.equal(stdout, `${directory}\n${nonce}\n${nonce}\n403`, content[0].text),
  ];
};
const SPECIALITIES = [
  [],
  [inspect("directory")],
  [inspect("session")],
  [remote("remote-shared"), remote("remote-session")],
  [command],
  [command, command, terminal],
];

/** A `thorough` one begins with a call of every sort, so that the gateway has loaded all that it will need. */
export async function liveOnce(subject, kind, { pauseMs, count, isOver, thorough }) {
  const life = {
    directory: fs.mkdtempSync(path.join(subject.projects, "é ")),
    subject,
    kind,
    deleted: false,
  };
  const host = new Client(subject.url, subject.token, true);
  const { client, meta } = await enter(kind, life, subject, host);
  const hasDevServer = kind.endsWith("dev server");
  // An open stream keeps the session from going idle, which would end its dev server.
  if (hasDevServer || oneIn(3)) client.listen(meta);
  if (hasDevServer) await startDevServer(client, life, host);
  const calls = [inspect("shared"), inspect("shared"), progress, ...(hasDevServer ? [browse] : pick(SPECIALITIES))];
  count(`sessions: ${kind}`);

  const burst = (most) =>
    Array.from({ length: randomInt(1, most + 1) }, () => callOnce(client, life, meta, pick(calls)));
  const settle = async (outcomes) => (await Promise.all(outcomes)).forEach((outcome) => count(`calls: ${outcome}`));
  if (thorough) await settle([...calls, ...SPECIALITIES.flat()].map((plan) => callOnce(client, life, meta, plan)));
  for (let rounds = randomInt(1, 20); rounds > 0 && !isOver(); rounds--) {
    await settle(burst(4));
    await sleep(randomInt(2 * pauseMs + 1));
  }
  const last = settle(burst(4));
  if (oneIn(4)) {
    await Promise.race([last, sleep(randomInt(10))]);
    life.deleted = true;
    count("directories deleted under a session");
    remove(life);
    await last;
    assert.match(await callOnce(client, life, meta, inspect("directory")), /directory_invalid|dropped/);
  } else await last;

  // The others are abandoned.
  if (kind.startsWith("pinned") && oneIn(2))
    assert.equal((await host.exchange("DELETE", `/v1/sessions/${life.id}`)).status, 204);
  await Promise.all([client.leave(oneIn(2)), host.leave()]);
  remove(life);
}

/** A command that is still running may write there meanwhile, and Node's own retries do not list the folder again. */
function remove(life, tries = 10) {
  try {
    fs.rmSync(life.directory, { recursive: true, force: true });
  } catch (error) {
    if (error.code !== "ENOTEMPTY" || tries === 1) throw error;
    remove(life, tries - 1);
  }
}

async function enter(kind, life, { url, token, config, launch }, host) {
  const modern = !kind.includes("legacy");
  let [address, secret, meta] = [url, token, { "agent-working-dir": life.directory }];
  if (kind.startsWith("pinned")) {
    const wanted = { workingDir: life.directory, profile: kind.endsWith("dev server") ? "private" : undefined };
    const { status, text } = await host.exchange("POST", "/v1/sessions", wanted);
    assert.equal(status, 201, text);
    const session = JSON.parse(text);
    [life.id, secret, meta] = [session.id, session.token, {}];
  } else if (kind.startsWith("named")) meta["agent-session-id"] = life.id = randomUUID();
  else if (!modern) [address, meta] = [`${url}?dir=${encodeURIComponent(life.directory)}`, {}];

  const piped = (args, options) => new PipeClient(launch(["connect", ...args], options), modern);
  let client = new Client(address, secret, modern);
  if (kind.endsWith("connect")) client = piped(["--config", config], { cwd: life.directory });
  if (kind.endsWith("--url")) client = piped(["--url", url], { WORKGATE_TOKEN: secret });
  await client.connect();
  return { client, meta };
}

/** Every such session listens on the same port, and the host must reach this one's at the address that it is given. */
async function startDevServer(client, { directory, id }, host) {
  const script = `const page = process.argv[2] + "\\n";
    require("http").createServer((_, response) => response.end(page)).listen(${DEV_PORT}, "127.0.0.1");`;
  fs.writeFileSync(path.join(directory, "dev.cjs"), script);
  const input = { command: `node dev.cjs '${directory}'`, background: true };
  const { result } = await client.request("tools/call", { name: "developer__execute_command", arguments: input });
  assert.ok(!result.isError, JSON.stringify(result));
  let published;
  for (const end = Date.now() + 60_000; !published; await sleep(100)) {
    assert.ok(Date.now() < end, "A dev server's port was not published.");
    published = JSON.parse((await host.exchange("GET", `/v1/sessions/${id}`)).text).ports?.[0];
  }
  assert.equal(await (await fetch(published.url)).text(), `${directory}\n`);
}

/** Gives what became of the call, and throws if that is nothing that the run's mischief explains. */
async function callOnce(client, life, meta, plan) {
  const [name, input, check] = plan(life, randomUUID());
  const signal = oneIn(25) ? AbortSignal.timeout(randomInt(20)) : undefined;
  const began = Date.now();
  let answer;
  try {
    answer = await client.request(
      "tools/call",
      { name, arguments: input, _meta: { ...meta, progressToken: 1 } },
      signal,
    );
  } catch (error) {
    if (signal?.aborted && !(error instanceof assert.AssertionError)) return "dropped by the agent";
    throw error;
  }
  const { result } = answer;
  if (result && !result.isError) {
    // On a busy machine a session with no name may go idle between two calls, and the next has another id.
    if (life.kind === "stateless" && Date.now() - life.askedAt > IDLE_SECONDS * 1000) life.id = undefined;
    life.askedAt = began;
    // A command that was running when its directory went may have seen anything.
    if (!(life.deleted && name.startsWith("developer"))) {
      try {
        check(result);
      } catch (cause) {
        throw new Error(`${name} gave a wrong answer in a session of the kind "${life.kind}".`, { cause });
      }
    }
    return "right answer";
  }
  const code = result?._meta?.["workgate/error"]?.code;
  const text = code === "server_unavailable" ? result.content[0].text : "";
  if (text.includes("stopped before the call was sent")) return "not sent, after a reload";
  // A busy gateway may take a moment to notice that a connection has broken.
  const isExplained = name.startsWith("remote")
    ? text !== "" && life.subject.remote.restartedSince(began - 1000)
    : /SIGKILL|closed its output/.test(text);
  assert.ok(
    isExplained || (life.deleted && code !== undefined),
    `${name} failed: ${JSON.stringify(answer).slice(0, 1000)}`,
  );
  return `${code}, after a ${life.deleted ? "deletion" : "kill or a restart"}`;
}
